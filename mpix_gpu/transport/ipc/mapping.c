/* Counts the users of each mapping, and keeps the mappings within their limits. */
#include "transport/ipc/mapping.h"

#include <inttypes.h>
#include <stdlib.h>

enum { ID_BITS = 48 };

struct mg_mapping {
    mg_region region;
    uint64_t key, users;
    bool buffer;
};

static int import(mg_mappings *mappings, uint64_t key, const mg_region_name *name, bool buffer,
                  mg_mapping **mapping)
{
    mg_device *device = mappings->device;
    const mg_deferred_releases deferred = device->ops->count_deferred_releases(device);
    if (buffer && deferred.bytes > mappings->most_deferred_bytes)
        return MG_FAIL(MPI_ERR_NO_MEM,
                       "%" PRIu64 " MiB that peers may have freed are still mapped, which is past "
                       "MPIX_GPU_MAX_LENT; MPIX_GpuQueue_wait unmaps them",
                       deferred.bytes >> 20);
    if (buffer && mappings->buffers + deferred.regions >= mappings->most)
        return MG_FAIL(
            MPI_ERR_NO_MEM,
            "%" PRIu64
            " allocations of peers are mapped, which is the most (MPIX_GPU_MAX_MAPPINGS)",
            mappings->most);
    mg_mapping *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    self->key = key;
    self->buffer = buffer;
    int status = device->ops->import(device, name, &self->region);
    MG_THEN(status, mg_map_add(&mappings->table, key, (mg_value){.pointer = self}));
    if (status != MPI_SUCCESS) {
        device->ops->release(device, &self->region);
        free(self);
        return status;
    }
    mappings->buffers += buffer;
    *mapping = self;
    return MPI_SUCCESS;
}

int mg_mapping_acquire(mg_mappings *mappings, int peer, const mg_remote *remote, bool buffer,
                       mg_mapping **mapping, char **address)
{
    /* By the allocation's number and not its address, which a later one may have again. */
    const uint64_t key = (uint64_t)(peer + 1) << ID_BITS ^ remote->region.id;
    const mg_value *known = mg_map_find(&mappings->table, key);
    if (known)
        *mapping = known->pointer;
    else
        MG_TRY(import(mappings, key, &remote->region, buffer, mapping));
    (*mapping)->users++;
    *address = (*mapping)->region.address + remote->offset;
    return MPI_SUCCESS;
}

void mg_mappings_make_room(const mg_mappings *mappings)
{
    mg_device *device = mappings->device;
    const mg_deferred_releases deferred = device->ops->count_deferred_releases(device);
    if (2 * deferred.bytes > mappings->most_deferred_bytes ||
        (deferred.regions && 2 * (mappings->buffers + deferred.regions) > mappings->most))
        device->ops->collect(device);
}

void mg_mapping_release(mg_mappings *mappings, mg_mapping **mapping)
{
    mg_mapping *self = *mapping;
    *mapping = NULL;
    if (!self || --self->users)
        return;
    mappings->buffers -= self->buffer;
    mg_map_remove(&mappings->table, self->key);
    mappings->device->ops->release(mappings->device, &self->region);
    free(self);
}
