/* Shares memory that the program has mapped itself (cuMemMap).
 * It has no IPC handle, but it may have a file descriptor, which a peer fetches from this
 * process. Opening it through /proc would give a new driver connection, not the allocation. */
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "backend/cuda/context.h"

/* All requests in one allocation share an export, since a process has few descriptors. */
typedef struct exported {
    LIST_ENTRY(exported) link;
    CUmemGenericAllocationHandle handle; /* retained, so no other allocation can get it */
    mg_region_name name;
    uint64_t users;
} exported;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, exported) exports;

static CUresult add_export(CUmemGenericAllocationHandle handle, uint64_t bytes, exported **added)
{
    /* These IDs must not collide with those of the driver's allocations or of segments. */
    static uint64_t next_id = UINT64_C(1) << 47;
    int fd = -1;
    exported *self = calloc(1, sizeof *self);
    const CUresult result = self ? mg_driver.cuMemExportToShareableHandle(
                                       &fd, handle, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, 0)
                                 : CUDA_ERROR_OUT_OF_MEMORY;
    if (result != CUDA_SUCCESS) {
        free(self);
        return result;
    }
    mg_descriptor descriptor;
    fcntl(fd, F_SETFD, FD_CLOEXEC);
    if (mg_descriptor_offer(fd, &descriptor) != MPI_SUCCESS) {
        free(self);
        return CUDA_ERROR_OPERATING_SYSTEM;
    }
    self->handle = handle;
    self->name = (mg_region_name){.id = next_id++,
                                  .bytes = bytes,
                                  .memory = MG_MEMORY_DEVICE,
                                  .by_descriptor = true,
                                  .file.descriptor = descriptor};
    LIST_INSERT_HEAD(&exports, self, link);
    *added = self;
    return CUDA_SUCCESS;
}

static CUresult take_export(char *start, uint64_t bytes, mg_region_name *name)
{
    CUmemGenericAllocationHandle handle;
    CUresult result = mg_driver.cuMemRetainAllocationHandle(&handle, start);
    if (result != CUDA_SUCCESS)
        return result;
    exported *found;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (found, &exports, link)
        if (found->handle == handle)
            break;
    if (!found)
        result = add_export(handle, bytes, &found);
    if (result != CUDA_SUCCESS || found->users++)
        mg_driver.cuMemRelease(handle);
    if (result == CUDA_SUCCESS)
        *name = found->name;
    pthread_mutex_unlock(&lock);
    return result;
}

int mg_cuda_export_mapped(const mg_cuda *self, const char *address, uint64_t bytes,
                          mg_remote *remote)
{
    char *start = NULL;
    size_t mapped = 0;
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(self->base.place, true, &guard));
    CUresult result = mg_driver.cuPointerGetAttribute(
        (void *)&start, CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR, (CUdeviceptr)address);
    if (result == CUDA_SUCCESS)
        result = mg_driver.cuPointerGetAttribute(&mapped, CU_POINTER_ATTRIBUTE_MAPPING_SIZE,
                                                 (CUdeviceptr)address);
    remote->offset = (uintptr_t)address - (uintptr_t)start;
    if (result == CUDA_SUCCESS)
        result = remote->offset + bytes <= mapped ? take_export(start, mapped, &remote->region)
                                                  : CUDA_ERROR_NOT_SUPPORTED;
    return mg_cuda_leave(guard, result, "exporting memory");
}

void mg_cuda_unexport(mg_device *device, const mg_region_name *name)
{
    exported *found;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (found, &exports, link)
        if (found->name.id == name->id)
            break;
    if (found && --found->users == 0) {
        mg_descriptor_close(&found->name.file.descriptor);
        MG_CUDA_CALL(((mg_gpu *)device)->place, true, mg_driver.cuMemRelease(found->handle),
                     "ending an export");
        LIST_REMOVE(found, link);
        free(found);
    }
    pthread_mutex_unlock(&lock);
}

static CUresult map(const mg_cuda *self, CUmemGenericAllocationHandle handle, uint64_t bytes,
                    CUdeviceptr *address)
{
    const CUmemAccessDesc access = {
        {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = self->base.device.identity.ordinal},
        CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUresult result = mg_driver.cuMemAddressReserve(address, bytes, 0, 0, 0);
    if (result != CUDA_SUCCESS)
        return result;
    result = mg_driver.cuMemMap(*address, bytes, 0, handle, 0);
    if (result == CUDA_SUCCESS) {
        result = mg_driver.cuMemSetAccess(*address, bytes, &access, 1);
        if (result != CUDA_SUCCESS)
            mg_driver.cuMemUnmap(*address, bytes);
    }
    if (result != CUDA_SUCCESS)
        mg_driver.cuMemAddressFree(*address, bytes);
    return result;
}

int mg_cuda_import_mapped(const mg_cuda *self, const mg_region_name *name, mg_region *region)
{
    const intptr_t fd = mg_descriptor_fetch(&name->file.descriptor);
    if (fd < 0)
        return MG_FAIL(MPI_ERR_OTHER, "cannot get the descriptor of a peer's memory: %s",
                       strerror(errno));
    CUmemGenericAllocationHandle handle;
    CUdeviceptr address = 0;
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(self->base.place, true, &guard));
    CUresult result = mg_driver.cuMemImportFromShareableHandle(
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the driver takes it so */
        &handle, (void *)fd, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    close((int)fd);
    if (result == CUDA_SUCCESS) {
        result = map(self, handle, name->bytes, &address);
        mg_driver.cuMemRelease(handle);
    }
    MG_TRY(mg_cuda_leave(guard, result, "mapping a peer's device memory"));
    *region = (mg_region){.name = *name, .imported = true};
    memcpy((void *)&region->address, &address, sizeof address);
    return MPI_SUCCESS;
}

CUresult mg_cuda_unmap(const mg_region *region)
{
    const CUdeviceptr address = (CUdeviceptr)region->address;
    const CUresult result = mg_driver.cuMemUnmap(address, region->name.bytes);
    return result == CUDA_SUCCESS ? mg_driver.cuMemAddressFree(address, region->name.bytes)
                                  : result;
}
