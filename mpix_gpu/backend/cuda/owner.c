/* Finds the GPU that holds a buffer, without starting the driver. */
#include <dlfcn.h>

#include "backend/cuda/context.h"
#include "backend/owner.h"

static __typeof__(cuPointerGetAttributes) *get_attributes;

const char mg_gpu_driver_file[] = "libcuda.so.1";

bool mg_gpu_driver_attach(void *driver)
{
    *(void **)&get_attributes = dlsym(driver, "cuPointerGetAttributes");
    return get_attributes != NULL;
}

/* The query fails at once until the program has started the driver. */
static int find_owner(const void *address, CUcontext *context)
{
    unsigned int type = 0;
    int ordinal = MG_NO_OWNER;
    CUpointer_attribute asked[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                                   CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                   CU_POINTER_ATTRIBUTE_CONTEXT};
    void *answers[] = {&type, &ordinal, (void *)context};
    return get_attributes(context ? 3 : 2, asked, answers, (CUdeviceptr)address) == CUDA_SUCCESS &&
                   type == CU_MEMORYTYPE_DEVICE
               ? ordinal
               : MG_NO_OWNER;
}

int mg_gpu_find_owner(const void *address)
{
    return find_owner(address, NULL);
}

int mg_gpu_open_owner(const void *address, const mg_settings *settings, mg_device **device)
{
    CUcontext context = NULL;
    const int ordinal = find_owner(address, &context);
    MG_TRY(mg_driver_load());
    /* The memory of a pool, or of cuMemMap, belongs to no context. */
    if (!context)
        MG_TRY(mg_driver_check(mg_driver.cuDevicePrimaryCtxRetain(&context, ordinal),
                               "finding the buffer's GPU"));
    MG_TRY(mg_cuda_open_in(context, NULL, settings, device));
    mg_cuda *self = (mg_cuda *)*device;
    self->base.stream = self->shared->background_stream;
    return MPI_SUCCESS;
}
