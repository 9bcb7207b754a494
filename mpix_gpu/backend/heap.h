/* Allocates the memory of MPIX_GpuAlloc_mem on host queues, which peers can map.
 * The blocks share one file, since a process has few descriptors. A fork copies them, so that the
 * child inherits them like other memory. Any thread may call these functions. */
#pragma once

#include "backend/region.h"

/* The block holds zeros. The heap owns the region. */
int mg_heap_allocate(uint64_t bytes, mg_region **block);
/* The pages go back to the system at once, even if a peer still has them mapped. */
void mg_heap_free(mg_region *block);
