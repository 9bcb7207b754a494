/* Calls of CUDA's driver API for the tests. */
#include "cuda-driver.h"

#include <cuda.h>
#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/queue.h>

#include "harness/harness.h"

/* The driver is loaded at run time, so that the suite also starts where there is none. None of
 * these calls has a second version. */
#define DRIVER(name, ...) must(((__typeof__(name) *)find(#name))(__VA_ARGS__), #name)

typedef struct mapping {
    LIST_ENTRY(mapping) link;
    char *buffer;
    CUdeviceptr start;
    size_t half;
} mapping;

static LIST_HEAD(, mapping) mappings;

static void *find(const char *name)
{
    void *library = dlopen("libcuda.so.1", RTLD_NOW), *call = library ? dlsym(library, name) : NULL;
    if (!call)
        harness_die("the driver has no %s", name);
    return call;
}

static void must(CUresult result, const char *call)
{
    if (result != CUDA_SUCCESS)
        harness_die("%s: error %d", call, (int)result);
}

char *cuda_map(size_t bytes, bool shareable)
{
    CUmemAllocationProp kind = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                .requestedHandleTypes =
                                    shareable ? CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR
                                              : CU_MEM_HANDLE_TYPE_NONE,
                                .location.type = CU_MEM_LOCATION_TYPE_DEVICE};
    mapping *self = calloc(1, sizeof *self);
    size_t unit = 1;
    if (!self || cudaGetDevice(&kind.location.id) != cudaSuccess)
        harness_die("cannot map memory");
    DRIVER(cuMemGetAllocationGranularity, &unit, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    self->half = (bytes / (shareable ? 1 : 2) / unit + 2) * unit;
    DRIVER(cuMemAddressReserve, &self->start, 2 * self->half, 0, 0, 0);
    for (size_t i = 0; i < 2; i++) {
        CUmemGenericAllocationHandle handle = 0;
        DRIVER(cuMemCreate, &handle, self->half, &kind, 0);
        DRIVER(cuMemMap, self->start + i * self->half, self->half, 0, handle, 0);
        DRIVER(cuMemRelease, handle);
    }
    const CUmemAccessDesc access = {kind.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    DRIVER(cuMemSetAccess, self->start, 2 * self->half, &access, 1);
    const CUdeviceptr first = self->start + (shareable ? (2 * self->half - bytes) / 16 * 16
                                                       : self->half - bytes / 32 * 16);
    memcpy(&self->buffer, &first, sizeof first);
    LIST_INSERT_HEAD(&mappings, self, link);
    return self->buffer;
}

void cuda_unmap(const char *buffer)
{
    mapping *self;
    LIST_FOREACH (self, &mappings, link)
        if (self->buffer == buffer)
            break;
    if (!self)
        harness_die("%p has not been mapped", (const void *)buffer);
    for (size_t i = 0; i < 2; i++)
        DRIVER(cuMemUnmap, self->start + i * self->half, self->half);
    DRIVER(cuMemAddressFree, self->start, 2 * self->half);
    LIST_REMOVE(self, link);
    free(self);
}

int cuda_count_contexts(void)
{
    int devices = 0, count = 0;
    DRIVER(cuDeviceGetCount, &devices);
    for (CUdevice device = 0; device < devices; device++) {
        unsigned flags;
        int active = 0;
        DRIVER(cuDevicePrimaryCtxGetState, device, &flags, &active);
        count += active;
    }
    return count;
}
