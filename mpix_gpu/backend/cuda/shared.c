/* The streams that the queues of a context share. Creating a stream can wait for the whole GPU, and
 * only the first queue is sure to find no receive waiting there. So that one makes them all. */
#include <limits.h>
#include <stdlib.h>

#include "backend/cuda/context.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mg_cuda_shared) all;

static void destroy(mg_cuda *self, mg_cuda_shared *shared)
{
    mg_cuda_stream_destroy(self->base.place, shared->upload_stream);
    mg_cuda_stream_destroy(self->base.place, shared->background_stream);
    while (shared->spare_count)
        mg_cuda_stream_destroy(self->base.place, shared->spare_streams[--shared->spare_count]);
    mg_gpu_release(&self->base.device, &shared->pinned);
    pthread_mutex_destroy(&shared->upload_lock);
    free(shared);
}

/* It has top priority, so that its kernels do not queue behind the program's. */
static int create_side_stream(const mg_cuda *self, void **stream)
{
    return mg_cuda_stream_create(self->base.place, INT_MIN, stream);
}

static int create(mg_cuda *self)
{
    mg_cuda_shared *shared = calloc(1, sizeof *shared);
    if (!shared)
        return MG_NO_MEMORY();
    shared->context_id = self->base.place.context_id;
    pthread_mutex_init(&shared->upload_lock, NULL);
    int status = mg_cuda_stream_create(self->base.place, 0, &shared->upload_stream);
    MG_THEN(status, create_side_stream(self, &shared->background_stream));
    while (status == MPI_SUCCESS && shared->spare_count < MG_SPARE_STREAMS)
        status = create_side_stream(self, &shared->spare_streams[shared->spare_count++]);
    MG_THEN(status, mg_cuda_create(&self->base.device, MG_MEMORY_HOST,
                                   MG_UPLOAD_ZEROS + MG_UPLOAD_STAGING, &shared->pinned));
    if (status != MPI_SUCCESS) {
        destroy(self, shared);
        return status;
    }
    LIST_INSERT_HEAD(&all, shared, link);
    self->shared = shared;
    return MPI_SUCCESS;
}

int mg_cuda_shared_acquire(mg_cuda *self)
{
    pthread_mutex_lock(&lock);
    LIST_FOREACH (self->shared, &all, link)
        if (self->shared->context_id == self->base.place.context_id)
            break;
    const int status = self->shared ? MPI_SUCCESS : create(self);
    if (self->shared)
        self->shared->users++;
    pthread_mutex_unlock(&lock);
    return status;
}

void mg_cuda_shared_release(mg_cuda *self)
{
    pthread_mutex_lock(&lock);
    if (self->shared && --self->shared->users == 0) {
        LIST_REMOVE(self->shared, link);
        destroy(self, self->shared);
    }
    pthread_mutex_unlock(&lock);
}

int mg_cuda_side_stream_take(const mg_cuda *self, bool may_block, void **stream)
{
    mg_cuda_shared *shared = self->shared;
    pthread_mutex_lock(&lock);
    *stream = shared->spare_count ? shared->spare_streams[--shared->spare_count] : NULL;
    pthread_mutex_unlock(&lock);
    return *stream || !may_block ? MPI_SUCCESS : create_side_stream(self, stream);
}

void mg_cuda_side_stream_give(const mg_cuda *self, void *stream)
{
    mg_cuda_shared *shared = self->shared;
    pthread_mutex_lock(&lock);
    const bool keeps = shared->spare_count < MG_SPARE_STREAMS;
    if (keeps)
        shared->spare_streams[shared->spare_count++] = stream;
    pthread_mutex_unlock(&lock);
    if (!keeps)
        mg_cuda_stream_destroy(self->base.place, stream);
}
