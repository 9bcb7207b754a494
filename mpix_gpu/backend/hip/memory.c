/* Looks up, allocates and shares HIP memory.
 *
 * Memory that a peer writes must be fine-grained: only that is coherent between GPUs while a kernel
 * runs. hipMalloc's memory is not, so peers never map it. */
#include <inttypes.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#include "backend/hip/context.h"
#include "backend/owner.h"

typedef struct allocation {
    char *address; /* null for memory that HIP does not know */
    uint64_t room;
    int ordinal;
    bool host, managed;
} allocation;

/* Before HIP 6, a query about unknown memory returns an error. */
static allocation describe(const void *pointer)
{
    hipPointerAttribute_t attributes;
    hipDeviceptr_t start;
    size_t bytes;
    if (hipPointerGetAttributes(&attributes, pointer) != hipSuccess || !attributes.devicePointer ||
        hipMemGetAddressRange(&start, &bytes, attributes.devicePointer) != hipSuccess) {
        (void)hipGetLastError();
        return (allocation){0};
    }
    /* HIP gives no start address for registered memory, so only its first byte is certain. */
    const uint64_t offset = (uintptr_t)attributes.devicePointer - (uintptr_t)start;
    return (allocation){attributes.devicePointer, offset < bytes ? bytes - offset : 1,
                        attributes.device, attributes.hostPointer != NULL, attributes.isManaged};
}

int mg_hip_find_ordinal(const void *address)
{
    const allocation found = describe(address);
    return found.address && (found.managed || !found.host) ? found.ordinal : MG_NO_OWNER;
}

static int locate(const mg_hip *self, const char *buffer, uint64_t bytes, mg_location *location)
{
    const allocation found = describe(buffer);
    /* Memory that the program maps itself may continue in another allocation. */
    const allocation last =
        found.address && bytes > found.room ? describe(buffer + bytes - 1) : found;
    const bool whole = bytes <= found.room ||
                       (last.address == found.address + bytes - 1 && last.host == found.host);
    const enum mg_reach reach = !found.address || (found.host && !whole) ? MG_REACH_HOST
                                : found.host || found.managed            ? MG_REACH_BOTH
                                                                         : MG_REACH_STREAM;
    *location = (mg_location){reach, .address = found.address,
                              .is_registrable = reach == MG_REACH_STREAM && bytes <= found.room};
    if (reach != MG_REACH_HOST && !whole)
        return MG_FAIL(MPI_ERR_BUFFER,
                       "the buffer %p needs %" PRIu64
                       " bytes, but its allocation ends after %" PRIu64,
                       (const void *)buffer, bytes, found.room);
    if (reach == MG_REACH_STREAM && found.ordinal != self->base.place.ordinal)
        return MG_FAIL(MPI_ERR_BUFFER, "the buffer %p is on GPU %d, but the queue is on GPU %d",
                       (const void *)buffer, found.ordinal, self->base.place.ordinal);
    return MPI_SUCCESS;
}

int mg_hip_locate(mg_device *device, const void *buffer, uint64_t bytes, mg_location *location)
{
    const mg_hip *self = (mg_hip *)device;
    const mg_hip_guard guard = mg_hip_enter(self->base.place, false);
    const int status = locate(self, buffer, bytes, location);
    mg_hip_leave(guard, hipSuccess, NULL);
    if (status == MPI_SUCCESS && !location->address && mg_gpu_is_capturing(device) &&
        !mg_host_can_read(buffer)) {
        /* An allocation of the graph being captured has an address, but no memory yet. */
        *location = (mg_location){MG_REACH_STREAM, .address = (char *)buffer};
    }
    return status;
}

/* A later allocation at this address gets another ID only if it ends elsewhere. */
uint64_t mg_hip_identify(mg_device *device, const void *buffer)
{
    const mg_hip_guard guard = mg_hip_enter(((mg_hip *)device)->base.place, false);
    const allocation found = describe(buffer);
    mg_hip_leave(guard, hipSuccess, NULL);
    return found.address && !found.host ? found.room + 1 : mg_host_has_page(buffer);
}

/* Registered memory is fine-grained. */
int mg_hip_pin(mg_gpu *self, mg_region *region)
{
    void *address = NULL;
    const mg_hip_guard guard = mg_hip_enter(self->place, true);
    hipError_t result = hipHostRegister(region->host, region->name.bytes, hipHostRegisterMapped);
    if (result == hipSuccess)
        result = hipHostGetDevicePointer(&address, region->host, 0);
    region->address = address;
    return mg_hip_leave(guard, result, "pinning host memory");
}

/* Where IPC does not work the name stays empty, and the peer's import fails. */
static void export_region(mg_region *region)
{
    static _Atomic uint64_t last_id;
    hipIpcMemHandle_t handle;
    _Static_assert(sizeof handle == sizeof region->name.ipc, "a name holds a handle");
    if (hipIpcGetMemHandle(&handle, region->address) != hipSuccess) {
        (void)hipGetLastError();
        return;
    }
    region->name.id = ++last_id;
    memcpy(region->name.ipc, &handle, sizeof handle);
}

int mg_hip_allocate(mg_gpu *self, uint64_t bytes, mg_region *region)
{
    void *address = NULL;
    const mg_hip_guard guard = mg_hip_enter(self->place, true);
    const hipError_t result = hipExtMallocWithFlags(&address, bytes, hipDeviceMallocFinegrained);
    if (result == hipSuccess && address) {
        *region =
            (mg_region){.address = address, .name = {.bytes = bytes, .memory = MG_MEMORY_DEVICE}};
        export_region(region);
    }
    return mg_hip_leave(guard, result == hipSuccess && !address ? hipErrorOutOfMemory : result,
                        "allocating fine-grained device memory");
}

int mg_hip_map_peer(mg_gpu *self, const mg_region_name *name, mg_region *region)
{
    hipIpcMemHandle_t handle;
    void *address = NULL;
    memcpy(&handle, name->ipc, sizeof handle);
    const mg_hip_guard guard = mg_hip_enter(self->place, true);
    MG_TRY(mg_hip_leave(guard, hipIpcOpenMemHandle(&address, handle, hipIpcMemLazyEnablePeerAccess),
                        "mapping a peer's device memory"));
    *region = (mg_region){.address = address, .name = *name, .imported = true};
    return MPI_SUCCESS;
}

int mg_hip_release_now(mg_gpu_place place, const mg_region *region)
{
    const mg_hip_guard guard = mg_hip_enter(place, true);
    return mg_hip_leave(guard,
                        region->host       ? hipHostUnregister(region->host)
                        : region->imported ? hipIpcCloseMemHandle(region->address)
                                           : hipFree(region->address),
                        "releasing memory");
}

int mg_hip_map_doorbell(mg_device *device, void *doorbell, uint64_t **address)
{
    const size_t bytes = (size_t)getpagesize();
    char *page = (char *)doorbell - (uintptr_t)doorbell % bytes, *mapped = NULL;
    const mg_hip_guard guard = mg_hip_enter(((mg_hip *)device)->base.place, true);
    hipError_t result = hipHostGetDevicePointer((void **)&mapped, page, 0);
    if (result != hipSuccess) {
        (void)hipGetLastError();
        result = hipHostRegister(page, bytes, hipHostRegisterMapped | hipHostRegisterPortable);
        if (result == hipSuccess)
            result = hipHostGetDevicePointer((void **)&mapped, page, 0);
    }
    if (result == hipSuccess)
        *address = (uint64_t *)(mapped + ((char *)doorbell - page));
    return mg_hip_leave(guard, result, "mapping the NIC's doorbell");
}

/* This waits, since HIP does not promise to have read pageable data when its copy returns. */
int mg_hip_write(mg_device *device, void *address, const void *data, uint64_t bytes)
{
    const mg_hip *self = (mg_hip *)device;
    const mg_hip_guard guard = mg_hip_enter(self->base.place, true);
    const hipError_t result = hipMemcpyAsync(address, data, bytes, hipMemcpyDefault, self->side);
    return mg_hip_leave(guard, result == hipSuccess ? hipStreamSynchronize(self->side) : result,
                        "setting up device memory");
}

int mg_hip_clear(mg_device *device, void *address, uint64_t bytes)
{
    const mg_hip *self = (mg_hip *)device;
    const mg_hip_guard guard = mg_hip_enter(self->base.place, true);
    return mg_hip_leave(guard, hipMemsetAsync(address, 0, bytes, self->side),
                        "clearing device memory");
}

int mg_hip_settle(mg_device *device, bool wait, bool *settled)
{
    const mg_hip *self = (mg_hip *)device;
    const mg_hip_guard guard = mg_hip_enter(self->base.place, true);
    const hipError_t result = wait ? hipStreamSynchronize(self->side) : hipStreamQuery(self->side);
    return mg_hip_leave(guard, mg_hip_query_result(result, settled), "setting up device memory");
}
