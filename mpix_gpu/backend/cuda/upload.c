/* Writes and clears device memory outside stream order, for set-up.
 *
 * A process has few hardware queues for kernels, and streams that wait for a receive can hold them
 * all. The driver puts memsets and small copies into those queues too, where they would be stuck. A
 * two-row 2-D copy from pinned memory always goes to a copy engine, which has queues of its own. So
 * this file uses only such copies. */
#include <stdlib.h>
#include <string.h>

#include "backend/cuda/context.h"

enum { ZEROS_BYTES = 1 << 20, STAGING_BYTES = 256 << 10 };

/* The queues of a context share one upload stream. Creating a stream can wait for the whole GPU,
 * and only the first queue is sure to find no receive waiting there. */
typedef struct mg_upload {
    LIST_ENTRY(mg_upload) link;
    unsigned long long context_id;
    uint64_t users;
    void *stream;
    mg_region pinned;     /* a block of zeros, and then the staging buffer */
    pthread_mutex_t lock; /* guards the staging buffer */
} mg_upload;

static pthread_mutex_t uploads_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mg_upload) uploads;

static void destroy(mg_cuda *self, mg_upload *upload)
{
    mg_cuda_stream_destroy(self->base.place, upload->stream);
    mg_gpu_release(&self->base.device, &upload->pinned);
    pthread_mutex_destroy(&upload->lock);
    free(upload);
}

static int create(mg_cuda *self)
{
    mg_upload *upload = calloc(1, sizeof *upload);
    if (!upload)
        return MG_NO_MEMORY();
    upload->context_id = self->base.place.context_id;
    pthread_mutex_init(&upload->lock, NULL);
    int status = mg_cuda_stream_create(self->base.place, 0, &upload->stream);
    MG_THEN(status, mg_cuda_create(&self->base.device, MG_MEMORY_HOST, ZEROS_BYTES + STAGING_BYTES,
                                   &upload->pinned));
    if (status != MPI_SUCCESS) {
        destroy(self, upload);
        return status;
    }
    LIST_INSERT_HEAD(&uploads, upload, link);
    self->upload = upload;
    return MPI_SUCCESS;
}

int mg_cuda_upload_acquire(mg_cuda *self)
{
    pthread_mutex_lock(&uploads_lock);
    LIST_FOREACH (self->upload, &uploads, link)
        if (self->upload->context_id == self->base.place.context_id)
            break;
    const int status = self->upload ? MPI_SUCCESS : create(self);
    if (self->upload)
        self->upload->users++;
    pthread_mutex_unlock(&uploads_lock);
    return status;
}

void mg_cuda_upload_release(mg_cuda *self)
{
    pthread_mutex_lock(&uploads_lock);
    if (self->upload && --self->upload->users == 0) {
        LIST_REMOVE(self->upload, link);
        destroy(self, self->upload);
    }
    pthread_mutex_unlock(&uploads_lock);
}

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
    return mg_driver.cuMemcpy2DAsync(&copy, self->upload->stream);
}

int mg_cuda_write(mg_device *device, void *address, const void *data, uint64_t bytes)
{
    const mg_cuda *self = (mg_cuda *)device;
    char *staging = self->upload->pinned.host + ZEROS_BYTES;
    CUresult result = CUDA_SUCCESS;
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(self->base.place, true, &guard));
    pthread_mutex_lock(&self->upload->lock);
    for (uint64_t done = 0; result == CUDA_SUCCESS && done < bytes; done += STAGING_BYTES) {
        const uint64_t part = mg_min(bytes - done, STAGING_BYTES);
        memcpy(staging, (const char *)data + done, part);
        result = copy_in_two_rows(self, (char *)address + done, staging, part);
        if (result == CUDA_SUCCESS)
            result = mg_driver.cuStreamSynchronize(self->upload->stream);
    }
    pthread_mutex_unlock(&self->upload->lock);
    return mg_cuda_leave(guard, result, "setting up device memory");
}

int mg_cuda_clear(mg_device *device, void *address, uint64_t bytes)
{
    const mg_cuda *self = (mg_cuda *)device;
    CUresult result = CUDA_SUCCESS;
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(self->base.place, true, &guard));
    for (uint64_t done = 0; result == CUDA_SUCCESS && done < bytes; done += ZEROS_BYTES)
        result = copy_in_two_rows(self, (char *)address + done, self->upload->pinned.host,
                                  mg_min(bytes - done, ZEROS_BYTES));
    return mg_cuda_leave(guard, result, "clearing device memory");
}

int mg_cuda_settle(mg_device *device, bool wait, bool *settled)
{
    const mg_cuda *self = (mg_cuda *)device;
    CUresult (*ask)(CUstream) = wait ? mg_driver.cuStreamSynchronize : mg_driver.cuStreamQuery;
    return MG_CUDA_CALL(self->base.place, true,
                        mg_cuda_query_result(ask(self->upload->stream), settled),
                        "setting up device memory");
}
