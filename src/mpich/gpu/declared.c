/* The host's back end, with the test's allocations as its device memory. */
#include "mpich/gpu/declared.h"

#include <inttypes.h>

#pragma weak mpix_gpu_test_find_allocation

bool mg_declared_exists(void)
{
    return &mpix_gpu_test_find_allocation && mpix_gpu_test_find_allocation;
}

bool mg_declared_holds(const void *address)
{
    mg_region found;
    return mpix_gpu_test_find_allocation(address, &found);
}

static int locate(mg_device *device, const void *buffer, uint64_t bytes, mg_location *location)
{
    (void)device;
    mg_region found;
    *location = (mg_location){.reach = MG_REACH_HOST};
    if (!mpix_gpu_test_find_allocation(buffer, &found))
        return MPI_SUCCESS;
    const uint64_t offset = (uint64_t)((const char *)buffer - found.address);
    if (bytes > found.name.bytes - offset)
        return MG_FAIL(MPI_ERR_BUFFER,
                       "the buffer %p needs %" PRIu64 " bytes, but its allocation ends sooner",
                       buffer, bytes);
    *location = (mg_location){MG_REACH_PEERS, .address = found.host + offset};
    if (found.name.memory == MG_MEMORY_SHARED)
        location->allocation = (mg_allocation){found.address, found.name.bytes, found.name.id};
    return MPI_SUCCESS;
}

static uint64_t identify(mg_device *device, const void *buffer)
{
    (void)device;
    mg_region found;
    return mpix_gpu_test_find_allocation(buffer, &found) ? found.name.id : 0;
}

static int export_buffer(mg_device *device, const char *address, uint64_t bytes, mg_remote *remote)
{
    (void)device, (void)bytes;
    mg_region found;
    if (!mpix_gpu_test_find_allocation(address, &found))
        return MG_FAIL(MPI_ERR_BUFFER, "the buffer %p is not the device's", (const void *)address);
    *remote = (mg_remote){found.name, (uint64_t)(address - found.address)};
    return MPI_SUCCESS;
}

/* Peers can map a GPU's memory. */
static int create(mg_device *device, enum mg_memory memory, uint64_t bytes, mg_region *region)
{
    (void)device;
    return mg_segment_create(memory == MG_MEMORY_DEVICE ? MG_MEMORY_SHARED : memory, bytes, region);
}

/* The copier's lock guards it. */
int mg_declared_open(const mg_settings *settings, mg_device **device)
{
    static mg_device_ops ops;
    MG_TRY(mg_host_open(NULL, settings, device));
    ops = *(*device)->ops;
    ops.locate = locate;
    ops.identify = identify;
    ops.export_buffer = export_buffer;
    ops.create = create;
    (*device)->ops = &ops;
    return MPI_SUCCESS;
}
