/* Keeps the allocations in a search tree. Those of a host queue come from the shared heap. */
#include "core/mem/allocation.h"

#include <search.h>
#include <stdlib.h>

#include "backend/heap.h"
#include "mpix_gpu.h"

/* Regions that overlap are equal. */
static int by_address(const void *left, const void *right)
{
    const mg_region *a = left, *b = right;
    const uintptr_t first = (uintptr_t)a->address, second = (uintptr_t)b->address;
    return (first >= second + b->name.bytes) - (second >= first + a->name.bytes);
}

mg_region *mg_allocation_find(const mg_allocations *all, const void *address)
{
    const mg_region byte = {.address = (char *)address, .name.bytes = 1};
    mg_region *const *node = tfind(&byte, &all->tree, by_address);
    return node ? *node : NULL;
}

static bool uses_heap(const mg_device *device)
{
    return device->identity.kind == MPIX_GPU_STREAM_HOST;
}

static int create_region(mg_device *device, uint64_t bytes, mg_region **region)
{
    if (uses_heap(device))
        return mg_heap_allocate(bytes, region);
    *region = calloc(1, sizeof **region);
    const int status =
        *region ? device->ops->create(device, MG_MEMORY_PLAIN, bytes, *region) : MG_NO_MEMORY();
    if (status != MPI_SUCCESS)
        free(*region);
    return status;
}

static void destroy_region(mg_device *device, mg_region *region)
{
    if (uses_heap(device)) {
        mg_heap_free(region);
        return;
    }
    device->ops->release(device, region);
    free(region);
}

int mg_allocation_create(mg_allocations *all, uint64_t bytes, void **address)
{
    mg_region *region;
    MG_TRY(create_region(all->device, mg_max(bytes, 1), &region));
    if (!tsearch(region, &all->tree, by_address)) {
        destroy_region(all->device, region);
        return MG_NO_MEMORY();
    }
    *address = region->address;
    return MPI_SUCCESS;
}

void mg_allocation_destroy(mg_allocations *all, mg_region *region)
{
    tdelete(region, &all->tree, by_address);
    destroy_region(all->device, region);
}

void mg_allocations_destroy(mg_allocations *all)
{
    while (all->tree)

        mg_allocation_destroy(all, *(mg_region **)all->tree);
}

bool mg_buffer_name(const mg_allocations *all, const mg_operand *buffer, mg_remote *remote)
{
    const char *address = buffer->view.base;
    if (buffer->reach == MG_REACH_PEERS)
        return all->device->ops->export_buffer(all->device, address, buffer->span.bytes, remote) ==
               MPI_SUCCESS;
    const mg_region *region = mg_allocation_find(all, address);
    const uint64_t offset = region ? (uint64_t)(address - region->address) : 0;
    if (!region || buffer->span.bytes > region->name.bytes - offset)
        return false;
    *remote = (mg_remote){region->name, offset};
    return true;
}
