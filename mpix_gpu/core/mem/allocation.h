/* The memory of MPIX_GpuAlloc_mem. */
#pragma once

#include "core/mem/operand.h"

typedef struct mg_allocations {
    mg_device *device;
    void *tree; /* of regions */
} mg_allocations;

int mg_allocation_create(mg_allocations *all, uint64_t bytes, void **address);
/* The allocation that holds this byte, or null. */
mg_region *mg_allocation_find(const mg_allocations *all, const void *address);
void mg_allocation_destroy(mg_allocations *all, mg_region *region);
void mg_allocations_destroy(mg_allocations *all);

/* Names a contiguous buffer for peers to map, if it lies in an allocation or the device can export
 * it. */
bool mg_buffer_name(const mg_allocations *all, const mg_operand *buffer, mg_remote *remote);
