/* Finding out what a buffer is, and getting and sharing memory. None of it waits for a kernel. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "device/cuda/context.h"

typedef struct allocation {
    unsigned int type, exportable;
    unsigned long long id;
    CUcontext context;
    char *start, *address;
    size_t bytes;
} allocation;

/* For memory that CUDA does not know, all is zero. */
static int describe(const mg_cuda *self, const void *pointer, allocation *found)
{
    CUpointer_attribute asked[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,        CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *answers[] = {&found->type,  &found->exportable, &found->id,   &found->context,
                       &found->start, &found->address,    &found->bytes};
    *found = (allocation){0};
    const mg_visit visit = mg_cuda_enter(self->context, false);
    return mg_cuda_leave(visit,
                         mg_driver.cuPointerGetAttributes(sizeof asked / sizeof *asked, asked,
                                                          answers, (CUdeviceptr)pointer),
                         "looking up a buffer");
}

int mg_cuda_locate(mg_device *device, const void *buffer, uint64_t bytes, enum mg_reach *reach,
                   char **address)
{
    const mg_cuda *self = (mg_cuda *)device;
    allocation found, last;
    MG_TRY(describe(self, buffer, &found));
    const uint64_t room = found.bytes - ((uintptr_t)buffer - (uintptr_t)found.start);
    if (!found.type && mg_cuda_is_capturing(device) && !mg_host_can_read(buffer)) {
        /* An allocation of the graph being captured has an address, but no memory yet. */
        *reach = MG_REACH_STREAM;
        *address = (char *)buffer;
        return MPI_SUCCESS;
    }
    if (found.type != CU_MEMORYTYPE_DEVICE) {
        /* Pinning may cover only the start of a buffer. */
        *reach = found.address && bytes <= room ? MG_REACH_BOTH : MG_REACH_HOST;
        *address = found.address;
        return MPI_SUCCESS;
    }
    if (!found.address)
        return MG_FAIL(MPI_ERR_BUFFER, "the buffer %p is on a GPU that the queue's cannot reach",
                       buffer);
    /* Memory that the program maps itself may go on in another allocation. */
    last.type = 0;
    if (bytes > room && !found.exportable)
        MG_TRY(describe(self, (const char *)buffer + bytes - 1, &last));
    if (bytes > room && last.type != CU_MEMORYTYPE_DEVICE)
        return MG_FAIL(MPI_ERR_BUFFER,
                       "the buffer %p needs %" PRIu64
                       " bytes, but its allocation ends after %" PRIu64,
                       buffer, bytes, room);
    *reach = !found.exportable || found.context == self->context ? MG_REACH_PEERS : MG_REACH_STREAM;
    *address = found.address;
    return MPI_SUCCESS;
}

/* The driver keeps the addresses of freed memory reserved, so a page there must be readable too. */
uint64_t mg_cuda_identify(mg_device *device, const void *buffer)
{
    allocation found;
    if (describe((mg_cuda *)device, buffer, &found) != MPI_SUCCESS)
        return 0;
    return found.type == CU_MEMORYTYPE_DEVICE ? found.id + 2
                                              : found.type || mg_host_can_read(buffer);
}

int mg_cuda_export(mg_device *device, const char *address, uint64_t bytes, mg_remote *remote)
{
    const mg_cuda *self = (mg_cuda *)device;
    allocation found;
    CUipcMemHandle handle;
    _Static_assert(sizeof handle == sizeof remote->region.ipc, "a name holds a handle");
    MG_TRY(describe(self, address, &found));
    if (!found.exportable)
        return mg_cuda_export_mapped(self, address, bytes, remote);
    const mg_visit visit = mg_cuda_enter(self->context, true);
    MG_TRY(mg_cuda_leave(visit, mg_driver.cuIpcGetMemHandle(&handle, (CUdeviceptr)found.start),
                         "making an IPC handle"));
    *remote = (mg_remote){{.id = found.id, .bytes = found.bytes, .memory = MG_MEMORY_DEVICE},
                          (uint64_t)(address - found.start)};
    memcpy(remote->region.ipc, &handle, sizeof handle);
    return MPI_SUCCESS;
}

/* Makes a segment reachable, or else closes it. */
static int pin(const mg_cuda *self, mg_region *region)
{
    const mg_visit visit = mg_cuda_enter(self->context, true);
    CUresult result =
        mg_driver.cuMemHostRegister(region->host, region->name.bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
    CUdeviceptr address = 0;
    if (result == CUDA_SUCCESS)
        result = mg_driver.cuMemHostGetDevicePointer(&address, region->host, 0);
    memcpy(&region->address, &address, sizeof address);
    if (result != CUDA_SUCCESS)
        mg_segment_close(region);
    return mg_cuda_leave(visit, result, "pinning host memory");
}

int mg_cuda_create(mg_device *device, enum mg_memory memory, uint64_t bytes, mg_region *region)
{
    const mg_cuda *self = (mg_cuda *)device;
    if (memory != MG_MEMORY_DEVICE) {
        MG_TRY(mg_segment_create(memory, bytes, region));
        return pin(self, region);
    }
    CUdeviceptr address = 0;
    const mg_visit visit = mg_cuda_enter(self->context, true);
    MG_TRY(mg_cuda_leave(visit, mg_driver.cuMemAlloc(&address, bytes), "allocating device memory"));
    *region = (mg_region){.name = {.bytes = bytes, .memory = memory}};
    memcpy(&region->address, &address, sizeof address);

    /* Where IPC does not work the name stays empty, and the peer's import fails. */
    mg_remote remote;
    if (mg_cuda_export(device, region->address, bytes, &remote) == MPI_SUCCESS)
        region->name = remote.region;
    bool settled;
    int status = mg_cuda_clear(device, region->address, bytes);
    if (status == MPI_SUCCESS)
        status = mg_cuda_settle(device, true, &settled);
    if (status != MPI_SUCCESS)
        mg_gpu_release(device, region);
    return status;
}

int mg_cuda_import(mg_device *device, const mg_region_name *name, mg_region *region)
{
    const mg_cuda *self = (mg_cuda *)device;
    if (name->memory == MG_MEMORY_SHARED) {
        MG_TRY(mg_segment_open(name, region));
        return pin(self, region);
    }
    if (name->by_descriptor)
        return mg_cuda_import_mapped(self, name, region);
    if (!name->id)
        return MG_FAIL(MPI_ERR_OTHER, "a peer's driver made no IPC handle");
    CUipcMemHandle handle;
    CUdeviceptr address = 0;
    memcpy(&handle, name->ipc, sizeof handle);
    const mg_visit visit = mg_cuda_enter(self->context, true);
    MG_TRY(mg_cuda_leave(
        visit, mg_driver.cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
        "mapping a peer's device memory"));
    *region = (mg_region){.name = *name, .imported = true};
    memcpy(&region->address, &address, sizeof address);
    return MPI_SUCCESS;
}

int mg_cuda_release_now(mg_gpu_place place, const mg_region *region)
{
    const mg_visit visit = mg_cuda_enter(place.context, true);
    const CUresult result = region->host ? mg_driver.cuMemHostUnregister(region->host)
                            : region->name.by_descriptor ? mg_cuda_unmap(region)
                            : region->imported
                                ? mg_driver.cuIpcCloseMemHandle((CUdeviceptr)region->address)
                                : mg_driver.cuMemFree((CUdeviceptr)region->address);
    return mg_cuda_leave(visit, result, "releasing memory");
}

int mg_cuda_map_doorbell(mg_device *device, void *doorbell, uint64_t **address)
{
    const unsigned flags = CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE;
    const size_t bytes = (size_t)getpagesize();
    char *page = (char *)doorbell - (uintptr_t)doorbell % bytes;
    CUdeviceptr mapped = 0;
    const mg_visit visit = mg_cuda_enter(((mg_cuda *)device)->context, true);
    CUresult result = mg_driver.cuMemHostGetDevicePointer(&mapped, doorbell, 0);
    if (result != CUDA_SUCCESS) {
        result = mg_driver.cuMemHostRegister(page, bytes, flags | CU_MEMHOSTREGISTER_IOMEMORY);
        /* The page of a NIC that is emulated is plain memory. */
        if (result == CUDA_SUCCESS ||
            mg_driver.cuMemHostRegister(page, bytes, flags) == CUDA_SUCCESS)
            result = mg_driver.cuMemHostGetDevicePointer(&mapped, doorbell, 0);
    }
    memcpy(address, &mapped, sizeof mapped);
    return mg_cuda_leave(visit, result, "mapping the NIC's doorbell");
}

int mg_cuda_write(mg_device *device, void *address, const void *data, uint64_t bytes)
{
    const mg_cuda *self = (mg_cuda *)device;
    const mg_visit visit = mg_cuda_enter(self->context, true);
    return mg_cuda_leave(visit,
                         mg_driver.cuMemcpyHtoDAsync((CUdeviceptr)address, data, bytes, self->side),
                         "setting up device memory");
}

int mg_cuda_clear(mg_device *device, void *address, uint64_t bytes)
{
    const mg_cuda *self = (mg_cuda *)device;
    const mg_visit visit = mg_cuda_enter(self->context, true);
    return mg_cuda_leave(visit,
                         mg_driver.cuMemsetD8Async((CUdeviceptr)address, 0, bytes, self->side),
                         "clearing device memory");
}

int mg_cuda_settle(mg_device *device, bool wait, bool *settled)
{
    const mg_cuda *self = (mg_cuda *)device;
    const mg_visit visit = mg_cuda_enter(self->context, true);
    const CUresult result =
        wait ? mg_driver.cuStreamSynchronize(self->side) : mg_driver.cuStreamQuery(self->side);
    return mg_cuda_leave(visit, mg_cuda_answer(result, settled), "setting up device memory");
}
