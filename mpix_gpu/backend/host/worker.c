#include "backend/host/worker.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "kernel/abi/geometry.h"
#include "util/error.h"
#include "util/pause.h"
#include "util/thread.h"

/* The buffer holds 256 calls of three full launches each. A job that starts near the end does not
 * wrap, but runs on into the margin. */
enum { BUFFER_BYTES = 3 << 20, MARGIN_BYTES = 4096, JOB_ALIGN = 16, IDLE_POLLS = 128 };

typedef struct job {
    mg_job_function *run; /* null ends the worker */
    uint64_t bytes;       /* including this header */
} job;

_Static_assert(sizeof(job) + sizeof(mg_launch) <= MARGIN_BYTES, "an operation fits the margin");

struct mg_worker {
    _Alignas(64) _Atomic uint64_t pushed;
    _Alignas(64) _Atomic uint64_t finished;
    _Alignas(64) atomic_bool asleep;
    void *context;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t wake;
    _Alignas(64) char buffer[BUFFER_BYTES + MARGIN_BYTES];
};

static job *job_at(mg_worker *worker, uint64_t position)
{
    return (job *)(worker->buffer + position % BUFFER_BYTES);
}

static void await_job(mg_worker *worker, uint64_t position)
{
    for (uint32_t polls = 0; polls < IDLE_POLLS; polls++) {
        if (worker->pushed != position)
            return;
        mg_pause(polls);
    }
    /* Both sides are sequentially consistent: the pusher sees `asleep`, or we see its job. */
    pthread_mutex_lock(&worker->lock);
    worker->asleep = true;
    while (worker->pushed == position)
        pthread_cond_wait(&worker->wake, &worker->lock);
    worker->asleep = false;
    pthread_mutex_unlock(&worker->lock);
}

static void *work(void *argument)
{
    mg_worker *worker = argument;
    for (uint64_t position = 0;;) {
        await_job(worker, position);
        const job *next = job_at(worker, position);
        if (!next->run)
            return NULL;
        next->run(worker->context, next + 1);
        position += next->bytes;
        atomic_store_explicit(&worker->finished, position, memory_order_release);
    }
}

int mg_worker_create(void *context, mg_worker **worker)
{
    mg_worker *self = aligned_alloc(_Alignof(mg_worker), sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    memset(self, 0, offsetof(mg_worker, buffer));
    self->context = context;
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->wake, NULL);
    const int status = mg_thread_start(&self->thread, "mpix-gpu-stream", work, self);
    if (status == MPI_SUCCESS)
        *worker = self;
    else
        free(self);
    return status;
}

bool mg_worker_push(mg_worker *worker, mg_job_function *run, const void *data, size_t bytes)
{
    const uint64_t position = worker->pushed, size = sizeof(job) + mg_round_up(bytes, JOB_ALIGN);
    if (position + size - worker->finished > BUFFER_BYTES)
        return false;
    job *next = job_at(worker, position);
    *next = (job){run, size};
    if (bytes)
        memcpy(next + 1, data, bytes);
    worker->pushed = position + size;
    if (worker->asleep) {
        pthread_mutex_lock(&worker->lock);
        pthread_cond_signal(&worker->wake);
        pthread_mutex_unlock(&worker->lock);
    }
    return true;
}

uint64_t mg_worker_pushed(const mg_worker *worker)
{
    return worker->pushed;
}

uint64_t mg_worker_finished(const mg_worker *worker)
{
    return worker->finished;
}

void mg_worker_destroy(mg_worker *worker)
{
    for (uint32_t polls = 0; !mg_worker_push(worker, NULL, NULL, 0); polls++)
        mg_pause(polls);
    pthread_join(worker->thread, NULL);
    pthread_cond_destroy(&worker->wake);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}
