#include "core/allocation.h"

#include <stdlib.h>

#include "mpix_gpu.h"

typedef struct mg_allocation {
    LIST_ENTRY(mg_allocation) link;
    mg_region region;
} mg_allocation;

int mg_allocation_create(mg_queue *queue, uint64_t bytes, void **address)
{
    mg_device *device = queue->device;
    mg_allocation *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    const bool host = device->identity.kind == MPIX_GPU_STREAM_HOST;
    const int status = device->ops->create(device, host ? MG_MEMORY_SHARED : MG_MEMORY_DEVICE,
                                           mg_max(bytes, 1), &self->region);
    if (status != MPI_SUCCESS) {
        free(self);
        return status;
    }
    LIST_INSERT_HEAD(&queue->allocations, self, link);
    *address = self->region.address;
    return MPI_SUCCESS;
}

static void destroy(mg_queue *queue, mg_allocation *self)
{
    LIST_REMOVE(self, link);
    queue->device->ops->release(queue->device, &self->region);
    free(self);
}

int mg_allocation_destroy(mg_queue *queue, const void *address)
{
    mg_allocation *each;
    LIST_FOREACH (each, &queue->allocations, link) {
        if (each->region.address != address)
            continue;
        destroy(queue, each);
        queue->device->ops->collect(queue->device);
        return MPI_SUCCESS;
    }
    return MG_FAIL(MPI_ERR_BASE, "%p did not come from MPIX_GpuAlloc_mem on this queue", address);
}

void mg_allocations_destroy(mg_queue *queue)
{
    for (mg_allocation *each = LIST_FIRST(&queue->allocations), *next; each; each = next) {
        next = LIST_NEXT(each, link);
        destroy(queue, each);
    }
}

bool mg_allocation_find(const mg_queue *queue, const char *address, uint64_t bytes,
                        mg_remote *remote)
{
    const mg_allocation *each;
    LIST_FOREACH (each, &queue->allocations, link) {
        const uint64_t offset = (uintptr_t)address - (uintptr_t)each->region.address;
        if (offset < each->region.name.bytes && bytes <= each->region.name.bytes - offset) {
            *remote = (mg_remote){each->region.name, offset};
            return true;
        }
    }
    return false;
}
