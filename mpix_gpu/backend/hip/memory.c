/* Looks up, allocates and shares HIP memory.
 *
 * Signals and LL lines must lie in memory that is coherent between GPUs while a kernel runs. The
 * program's buffers need not, since kernels release and acquire them (kernel/arch/hip.h). */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "backend/hip/context.h"
#include "backend/owner.h"

/* ROCm has had uncached memory since 5.7. */
#ifdef hipDeviceMallocUncached
#define COHERENT_MEMORY hipDeviceMallocUncached
#else
#define COHERENT_MEMORY hipDeviceMallocFinegrained
#endif

enum { FIRST_DEVICE_ID = 2 }; /* 0 is for no memory, and 1 for the host's */

typedef struct allocation {
    char *address; /* null for memory that HIP does not know */
    char *start;
    uint64_t bytes, room;
    int ordinal;
    bool host, managed;
} allocation;

/* Before HIP 6, a query about unknown memory returns an error. */
static allocation describe(const void *pointer)
{
    hipPointerAttribute_t attributes;
    hipDeviceptr_t start;
    size_t bytes;
    if (!mg_hip_succeeded(hipPointerGetAttributes(&attributes, pointer)) ||
        !attributes.devicePointer ||
        !mg_hip_succeeded(hipMemGetAddressRange(&start, &bytes, attributes.devicePointer)))
        return (allocation){0};
    /* HIP gives no start address for registered memory, so only its first byte is certain. */
    const uint64_t offset = (uintptr_t)attributes.devicePointer - (uintptr_t)start;
    return (allocation){.address = attributes.devicePointer,
                        .start = start,
                        .bytes = bytes,
                        .room = offset < bytes ? bytes - offset : 1,
                        .ordinal = attributes.device,
                        .host = attributes.hostPointer != NULL,
                        .managed = attributes.isManaged};
}

/* Returns 0 where HIP does not number its allocations. It may write only the low half. */
static uint64_t find_id(const allocation *found)
{
    uint64_t id = 0;
    mg_hip_succeeded(hipPointerGetAttribute(&id, HIP_POINTER_ATTRIBUTE_BUFFER_ID, found->address));
    return id ? id + FIRST_DEVICE_ID : 0;
}

int mg_hip_find_ordinal(const void *address)
{
    const allocation found = describe(address);
    return found.address && (found.managed || !found.host) ? found.ordinal : MG_NO_OWNER;
}

static int locate(mg_hip *self, const char *buffer, uint64_t bytes, mg_location *location)
{
    const allocation found = describe(buffer);
    if (!found.address || (found.host && self->base.reaches_pageable && bytes > found.room)) {
        /* An allocation of the graph being captured has an address, but no memory yet. */
        *location = mg_gpu_is_capturing(&self->base.device) && !mg_host_can_read(buffer)
                        ? (mg_location){MG_REACH_STREAM, .address = (char *)buffer}
                        : mg_gpu_locate_pageable(&self->base, buffer);
        return MPI_SUCCESS;
    }
    /* Memory that the program maps itself may continue in another allocation. */
    const allocation last = bytes > found.room ? describe(buffer + bytes - 1) : found;
    const bool whole = bytes <= found.room ||
                       (last.address == found.address + bytes - 1 && last.host == found.host);
    const enum mg_reach reach = found.host && !whole          ? MG_REACH_HOST
                                : found.host || found.managed ? MG_REACH_BOTH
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
    const uint64_t id = location->is_registrable ? find_id(&found) : 0;
    if (id) {
        location->reach = MG_REACH_PEERS;
        location->allocation = (mg_allocation){found.start, found.bytes, id};
    }
    return MPI_SUCCESS;
}

int mg_hip_locate(mg_device *device, const void *buffer, uint64_t bytes, mg_location *location)
{
    mg_hip *self = (mg_hip *)device;
    const mg_hip_guard guard = mg_hip_enter(self->base.place, false);
    const int status = locate(self, buffer, bytes, location);
    mg_hip_leave(guard, hipSuccess, NULL);
    return status;
}

/* Without HIP's number, a later allocation at this address has another ID only if it ends
 * elsewhere. */
uint64_t mg_hip_identify(mg_device *device, const void *buffer)
{
    const mg_hip_guard guard = mg_hip_enter(((mg_hip *)device)->base.place, false);
    const allocation found = describe(buffer);
    const bool on_gpu = found.address && !found.host;
    const uint64_t id = on_gpu ? find_id(&found) : 0;
    mg_hip_leave(guard, hipSuccess, NULL);
    return id ? id : on_gpu ? found.room + 1 : mg_host_has_page(buffer);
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

static hipError_t export_allocation(char *start, uint64_t bytes, uint64_t id, mg_region_name *name)
{
    hipIpcMemHandle_t handle;
    _Static_assert(sizeof handle == sizeof name->ipc, "a name holds a handle");
    /* HIP leaves some of it unwritten, and names are compared whole. */
    memset(&handle, 0, sizeof handle);
    const hipError_t result = hipIpcGetMemHandle(&handle, start);
    *name = (mg_region_name){
        .id = result == hipSuccess ? id : 0, .bytes = bytes, .memory = MG_MEMORY_DEVICE};
    memcpy(name->ipc, &handle, sizeof handle);
    return result;
}

int mg_hip_export(mg_device *device, const char *address, uint64_t bytes, mg_remote *remote)
{
    (void)bytes;
    const mg_hip_guard guard = mg_hip_enter(((mg_hip *)device)->base.place, true);
    const allocation found = describe(address);
    const uint64_t id = found.address ? find_id(&found) : 0;
    remote->offset = (uintptr_t)address - (uintptr_t)found.start;
    return mg_hip_leave(guard,
                        id ? export_allocation(found.start, found.bytes, id, &remote->region)
                           : hipErrorInvalidValue,
                        "making an IPC handle");
}

/* The program's memory must be hipMalloc's, since the GPU's floating-point atomics work on no
 * other. */
int mg_hip_allocate(mg_gpu *self, enum mg_memory memory, uint64_t bytes, mg_region *region)
{
    /* These IDs lie between HIP's numbers and those of segments. */
    static _Atomic uint64_t next_id = UINT64_C(1) << 40;
    const bool is_plain = memory == MG_MEMORY_PLAIN;
    void *address = NULL;
    const mg_hip_guard guard = mg_hip_enter(self->place, true);
    const hipError_t result = is_plain ? hipMalloc(&address, bytes)
                                       : hipExtMallocWithFlags(&address, bytes, COHERENT_MEMORY);
    if (result == hipSuccess && address) {
        *region = (mg_region){.address = address};
        /* Where IPC does not work the name has no ID, and the peer's import fails. */
        mg_hip_succeeded(export_allocation(address, bytes, next_id++, &region->name));
    }
    return mg_hip_leave(guard, result == hipSuccess && !address ? hipErrorOutOfMemory : result,
                        is_plain ? "allocating device memory"
                                 : "allocating coherent device memory, for which a GPU without "
                                   "xGMI needs HSA_FORCE_FINE_GRAIN_PCIE=1");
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
    if (!mg_hip_succeeded(result)) {
        result = hipHostRegister(page, bytes, hipHostRegisterMapped | hipHostRegisterPortable);
        if (result == hipSuccess)
            result = hipHostGetDevicePointer((void **)&mapped, page, 0);
    }
    if (result == hipSuccess)
        *address = (uint64_t *)(mapped + ((char *)doorbell - page));
    return mg_hip_leave(guard, result, "mapping the NIC's doorbell");
}

/* This waits, since HIP does not promise to be done with pageable data when its copy returns. */
static int copy_now(const mg_hip *self, void *to, const void *from, uint64_t bytes)
{
    const mg_hip_guard guard = mg_hip_enter(self->base.place, true);
    const hipError_t result = hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, self->side);
    return mg_hip_leave(guard, result == hipSuccess ? hipStreamSynchronize(self->side) : result,
                        "setting up device memory");
}

int mg_hip_write(mg_device *device, void *address, const void *data, uint64_t bytes)
{
    return copy_now((mg_hip *)device, address, data, bytes);
}

int mg_hip_read(mg_device *device, const uint64_t *address, uint64_t *word)
{
    return copy_now((mg_hip *)device, word, address, sizeof *word);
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
