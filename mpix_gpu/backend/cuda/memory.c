/* Looks up, allocates and shares CUDA memory. None of these calls waits for a kernel. */
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "backend/cuda/context.h"

enum { FIRST_DEVICE_ID = 2 }; /* 0 is for no memory, and 1 for the host's */

typedef struct allocation {
    unsigned int type, exportable;
    unsigned long long id;
    CUcontext context;
    char *start, *address;
    size_t bytes;
} allocation;

static CUresult ask_driver(const void *pointer, allocation *found)
{
    CUpointer_attribute asked[] = {
        CU_POINTER_ATTRIBUTE_MEMORY_TYPE,      CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE,
        CU_POINTER_ATTRIBUTE_BUFFER_ID,        CU_POINTER_ATTRIBUTE_CONTEXT,
        CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, CU_POINTER_ATTRIBUTE_DEVICE_POINTER,
        CU_POINTER_ATTRIBUTE_RANGE_SIZE};
    void *answers[] = {&found->type,  &found->exportable, &found->id,   &found->context,
                       &found->start, &found->address,    &found->bytes};
    *found = (allocation){0};
    return mg_driver.cuPointerGetAttributes(sizeof asked / sizeof *asked, asked, answers,
                                            (CUdeviceptr)pointer);
}

/* `found` is all zeros for memory that CUDA does not know. Only its address depends on the current
 * context, and for the queue's own device memory that is known. */
static int describe(const mg_cuda *self, const void *pointer, allocation *found)
{
    if (ask_driver(pointer, found) == CUDA_SUCCESS && found->type == CU_MEMORYTYPE_DEVICE &&
        found->context == self->base.place.context && found->address == pointer)
        return MPI_SUCCESS;
    return MG_CUDA_CALL(self->base.place, false, ask_driver(pointer, found), "looking up a buffer");
}

int mg_cuda_locate(mg_device *device, const void *buffer, uint64_t bytes, mg_location *location)
{
    const mg_cuda *self = (mg_cuda *)device;
    allocation found, last;
    MG_TRY(describe(self, buffer, &found));
    const uint64_t room = found.bytes - ((uintptr_t)buffer - (uintptr_t)found.start);
    if (!found.type && mg_gpu_is_capturing(device) && !mg_host_can_read(buffer)) {
        /* An allocation of the graph being captured has an address, but no memory yet. */
        *location = (mg_location){MG_REACH_STREAM, .address = (char *)buffer};
        return MPI_SUCCESS;
    }
    if (!found.type || (found.type != CU_MEMORYTYPE_DEVICE && self->base.reaches_pageable)) {
        *location = mg_gpu_locate_pageable(&self->base, buffer);
        return MPI_SUCCESS;
    }
    if (found.type != CU_MEMORYTYPE_DEVICE) {
        /* Pinning may cover only the start of a buffer. */
        *location = (mg_location){found.address && bytes <= room ? MG_REACH_BOTH : MG_REACH_HOST,
                                  .address = found.address};
        return MPI_SUCCESS;
    }
    if (!found.address)
        return MG_FAIL(MPI_ERR_BUFFER, "the buffer %p is on a GPU that the queue's cannot reach",
                       buffer);
    /* Memory that the program maps itself (cuMemMap) may continue in another allocation. */
    last.type = 0;
    if (bytes > room && !found.exportable)
        MG_TRY(describe(self, (const char *)buffer + bytes - 1, &last));
    if (bytes > room && last.type != CU_MEMORYTYPE_DEVICE)
        return MG_FAIL(MPI_ERR_BUFFER,
                       "the buffer %p needs %" PRIu64
                       " bytes, but its allocation ends after %" PRIu64,
                       buffer, bytes, room);
    const bool is_own = found.context == self->base.place.context;
    *location = (mg_location){!found.exportable || is_own ? MG_REACH_PEERS : MG_REACH_STREAM,
                              .address = found.address};
    if (found.exportable && is_own && found.address == buffer)
        location->allocation =
            (mg_allocation){found.start, found.bytes, found.id + FIRST_DEVICE_ID};
    location->is_registrable = location->allocation.id != 0;
    return MPI_SUCCESS;
}

/* The driver keeps the addresses of freed memory reserved, so a host page must also be readable. */
uint64_t mg_cuda_identify(mg_device *device, const void *buffer)
{
    allocation found;
    if (describe((mg_cuda *)device, buffer, &found) != MPI_SUCCESS)
        return 0;
    return found.type == CU_MEMORYTYPE_DEVICE ? found.id + FIRST_DEVICE_ID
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
    MG_TRY(MG_CUDA_CALL(self->base.place, true,
                        mg_driver.cuIpcGetMemHandle(&handle, (CUdeviceptr)found.start),
                        "making an IPC handle"));
    *remote = (mg_remote){{.id = found.id, .bytes = found.bytes, .memory = MG_MEMORY_DEVICE},
                          (uint64_t)(address - found.start)};
    memcpy(remote->region.ipc, &handle, sizeof handle);
    return MPI_SUCCESS;
}

int mg_cuda_pin(mg_gpu *self, mg_region *region)
{
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(self->place, true, &guard));
    CUresult result =
        mg_driver.cuMemHostRegister(region->host, region->name.bytes, CU_MEMHOSTREGISTER_DEVICEMAP);
    CUdeviceptr address = 0;
    if (result == CUDA_SUCCESS)
        result = mg_driver.cuMemHostGetDevicePointer(&address, region->host, 0);
    memcpy(&region->address, &address, sizeof address);
    return mg_cuda_leave(guard, result, "pinning host memory");
}

int mg_cuda_allocate(mg_gpu *self, enum mg_memory memory, uint64_t bytes, mg_region *region)
{
    (void)memory;
    CUdeviceptr address = 0;
    MG_TRY(MG_CUDA_CALL(self->place, true, mg_driver.cuMemAlloc(&address, bytes),
                        "allocating device memory"));
    *region = (mg_region){.name = {.bytes = bytes, .memory = MG_MEMORY_DEVICE}};
    memcpy(&region->address, &address, sizeof address);

    /* Where IPC does not work the name stays empty, and the peer's import fails. */
    mg_remote remote;
    if (mg_cuda_export(&self->device, region->address, bytes, &remote) == MPI_SUCCESS)
        region->name = remote.region;
    return MPI_SUCCESS;
}

/* upload.c clears only whole words. */
int mg_cuda_create(mg_device *device, enum mg_memory memory, uint64_t bytes, mg_region *region)
{
    return mg_gpu_create(device, memory, mg_round_up(bytes, sizeof(uint64_t)), region);
}

int mg_cuda_map_peer(mg_gpu *self, const mg_region_name *name, mg_region *region)
{
    if (name->by_descriptor)
        return mg_cuda_import_mapped((mg_cuda *)self, name, region);
    CUipcMemHandle handle;
    CUdeviceptr address = 0;
    memcpy(&handle, name->ipc, sizeof handle);
    MG_TRY(MG_CUDA_CALL(
        self->place, true,
        mg_driver.cuIpcOpenMemHandle(&address, handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS),
        "mapping a peer's device memory"));
    *region = (mg_region){.name = *name, .imported = true};
    memcpy(&region->address, &address, sizeof address);
    return MPI_SUCCESS;
}

int mg_cuda_release_now(mg_gpu_place place, const mg_region *region)
{
    return MG_CUDA_CALL(place, true,
                        region->host                 ? mg_driver.cuMemHostUnregister(region->host)
                        : region->name.by_descriptor ? mg_cuda_unmap(region)
                        : region->imported
                            ? mg_driver.cuIpcCloseMemHandle((CUdeviceptr)region->address)
                            : mg_driver.cuMemFree((CUdeviceptr)region->address),
                        "releasing memory");
}

int mg_cuda_map_doorbell(mg_device *device, void *doorbell, uint64_t **address)
{
    const unsigned flags = CU_MEMHOSTREGISTER_DEVICEMAP | CU_MEMHOSTREGISTER_PORTABLE;
    const size_t bytes = (size_t)getpagesize();
    char *page = (char *)doorbell - (uintptr_t)doorbell % bytes;
    CUdeviceptr mapped = 0;
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(((mg_gpu *)device)->place, true, &guard));
    CUresult result = mg_driver.cuMemHostGetDevicePointer(&mapped, doorbell, 0);
    if (result != CUDA_SUCCESS) {
        result = mg_driver.cuMemHostRegister(page, bytes, flags | CU_MEMHOSTREGISTER_IOMEMORY);
        /* An emulated NIC's page is plain memory. Where the GPU shares the host's page tables, a
         * real one would register as such too, and the mapping would not work. */
        if (result == CUDA_SUCCESS ||
            (mg_host_is_memory(page) &&
             mg_driver.cuMemHostRegister(page, bytes, flags) == CUDA_SUCCESS))
            result = mg_driver.cuMemHostGetDevicePointer(&mapped, doorbell, 0);
    }
    memcpy(address, &mapped, sizeof mapped);
    return mg_cuda_leave(guard, result,
                         "mapping the NIC's doorbell, which needs NVIDIA's driver to be loaded "
                         "with NVreg_RegistryDwords=\"PeerMappingOverride=1;\"");
}
