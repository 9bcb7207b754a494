/* Writes, clears and reads device memory outside stream order, for set-up.
 *
 * A process has few hardware queues for kernels, and streams that wait for a receive can hold them
 * all. The driver puts memsets and small copies into those queues too, where they would be stuck. A
 * two-row 2-D copy from pinned memory always goes to a copy engine, which has queues of its own. So
 * this file uses only such copies. */
#include <string.h>

#include "backend/cuda/context.h"

static CUresult copy_in_two_rows(const mg_cuda *self, char *to, const char *from, uint64_t bytes)
{
    const CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_HOST,
                                .srcHost = from,
                                .srcPitch = bytes / 2,
                                .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                                .dstDevice = (CUdeviceptr)to,
                                .dstPitch = bytes / 2,
                                .WidthInBytes = bytes / 2,
                                .Height = 2};
    return mg_driver.cuMemcpy2DAsync(&copy, self->shared->upload_stream);
}

int mg_cuda_write(mg_device *device, void *address, const void *data, uint64_t bytes)
{
    const mg_cuda *self = (mg_cuda *)device;
    char *staging = self->shared->pinned.host + MG_UPLOAD_ZEROS;
    CUresult result = CUDA_SUCCESS;
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(self->base.place, true, &guard));
    pthread_mutex_lock(&self->shared->upload_lock);
    for (uint64_t done = 0; result == CUDA_SUCCESS && done < bytes; done += MG_UPLOAD_STAGING) {
        const uint64_t part = mg_min(bytes - done, MG_UPLOAD_STAGING);
        memcpy(staging, (const char *)data + done, part);
        result = copy_in_two_rows(self, (char *)address + done, staging, part);
        if (result == CUDA_SUCCESS)
            result = mg_driver.cuStreamSynchronize(self->shared->upload_stream);
    }
    pthread_mutex_unlock(&self->shared->upload_lock);
    return mg_cuda_leave(guard, result, "setting up device memory");
}

int mg_cuda_clear(mg_device *device, void *address, uint64_t bytes)
{
    const mg_cuda *self = (mg_cuda *)device;
    CUresult result = CUDA_SUCCESS;
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(self->base.place, true, &guard));
    for (uint64_t done = 0; result == CUDA_SUCCESS && done < bytes; done += MG_UPLOAD_ZEROS)
        result = copy_in_two_rows(self, (char *)address + done, self->shared->pinned.host,
                                  mg_min(bytes - done, MG_UPLOAD_ZEROS));
    return mg_cuda_leave(guard, result, "clearing device memory");
}

int mg_cuda_settle(mg_device *device, bool wait, bool *settled)
{
    const mg_cuda *self = (mg_cuda *)device;
    CUresult (*ask)(CUstream) = wait ? mg_driver.cuStreamSynchronize : mg_driver.cuStreamQuery;
    return MG_CUDA_CALL(self->base.place, true,
                        mg_cuda_query_result(ask(self->shared->upload_stream), settled),
                        "setting up device memory");
}

int mg_cuda_read(mg_device *device, const uint64_t *address, uint64_t *word)
{
    const mg_cuda *self = (mg_cuda *)device;
    char *staging = self->shared->pinned.host + MG_UPLOAD_ZEROS;
    const CUDA_MEMCPY2D copy = {.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                                .srcDevice = (CUdeviceptr)address,
                                .srcPitch = sizeof *word / 2,
                                .dstMemoryType = CU_MEMORYTYPE_HOST,
                                .dstHost = staging,
                                .dstPitch = sizeof *word / 2,
                                .WidthInBytes = sizeof *word / 2,
                                .Height = 2};
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(self->base.place, true, &guard));
    pthread_mutex_lock(&self->shared->upload_lock);
    CUresult result = mg_driver.cuMemcpy2DAsync(&copy, self->shared->upload_stream);
    if (result == CUDA_SUCCESS)
        result = mg_driver.cuStreamSynchronize(self->shared->upload_stream);
    memcpy(word, staging, sizeof *word);
    pthread_mutex_unlock(&self->shared->upload_lock);
    return mg_cuda_leave(guard, result, "reading device memory");
}
