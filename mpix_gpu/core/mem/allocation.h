/* The memory of MPIX_GpuAlloc_mem. */
#ifndef MG_CORE_MEM_ALLOCATION_H
#define MG_CORE_MEM_ALLOCATION_H

#include "core/queue/queue.h"

int mg_allocation_create(mg_queue *queue, uint64_t bytes, void **address);
int mg_allocation_destroy(mg_queue *queue, const void *address);
void mg_allocations_destroy(mg_queue *queue);

/* Whether the bytes lie in one allocation, and if so where, for a peer. */
bool mg_allocation_find(const mg_queue *queue, const char *address, uint64_t bytes,
                        mg_remote *remote);
/* The same for those, and for any other memory that the device can export. */
bool mg_buffer_name(const mg_queue *queue, const char *address, uint64_t bytes, enum mg_reach reach,
                    mg_remote *remote);

#endif
