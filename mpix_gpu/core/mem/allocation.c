#include "core/mem/allocation.h"

#include <search.h>
#include <stdlib.h>

#include "backend/heap.h"
#include "core/p2p/request_check.h"
#include "mpix_gpu.h"

/* Regions that overlap are equal. */
static int by_address(const void *left, const void *right)
{
    const mg_region *a = left, *b = right;
    const uintptr_t first = (uintptr_t)a->address, second = (uintptr_t)b->address;
    return (first >= second + b->name.bytes) - (second >= first + a->name.bytes);
}

static mg_region *find(const mg_queue *queue, const void *address)
{
    const mg_region byte = {.address = (char *)address, .name.bytes = 1};
    mg_region *const *node = tfind(&byte, &queue->allocations, by_address);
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
        *region ? device->ops->create(device, MG_MEMORY_DEVICE, bytes, *region) : MG_NO_MEMORY();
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

int mg_allocation_create(mg_queue *queue, uint64_t bytes, void **address)
{
    mg_region *region;
    MG_TRY(create_region(queue->device, mg_max(bytes, 1), &region));
    if (!tsearch(region, &queue->allocations, by_address)) {
        destroy_region(queue->device, region);
        return MG_NO_MEMORY();
    }
    *address = region->address;
    return MPI_SUCCESS;
}

static void destroy(mg_queue *queue, mg_region *region)
{
    tdelete(region, &queue->allocations, by_address);
    destroy_region(queue->device, region);
}

int mg_allocation_destroy(mg_queue *queue, const void *address)
{
    mg_region *region = find(queue, address);
    if (!region || region->address != address)
        return MG_FAIL(MPI_ERR_BASE, "%p did not come from MPIX_GpuAlloc_mem on this queue",
                       address);
    if (queue->peers.config.checks)
        MG_TRY(mg_request_check_unused(queue, region->address, region->name.bytes));
    destroy(queue, region);
    mg_ipc_cache_review(queue);
    queue->device->ops->collect(queue->device);
    return MPI_SUCCESS;
}

void mg_allocations_destroy(mg_queue *queue)
{
    while (queue->allocations)
        destroy(queue, *(mg_region **)queue->allocations);
}

bool mg_allocation_find(const mg_queue *queue, const char *address, uint64_t bytes,
                        mg_remote *remote)
{
    const mg_region *region = find(queue, address);
    const uint64_t offset = region ? (uint64_t)(address - region->address) : 0;
    if (!region || bytes > region->name.bytes - offset)
        return false;
    *remote = (mg_remote){region->name, offset};
    return true;
}

bool mg_buffer_name(const mg_queue *queue, const char *address, uint64_t bytes, enum mg_reach reach,
                    mg_remote *remote)
{
    mg_device *device = queue->device;
    return reach == MG_REACH_PEERS
               ? device->ops->export_buffer(device, address, bytes, remote) == MPI_SUCCESS
               : mg_allocation_find(queue, address, bytes, remote);
}
