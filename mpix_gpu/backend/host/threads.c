/* A job is copied into a circular buffer, from which the worker takes it. For a launch the worker
 * is thread 0 of block 0, and wakes the other threads of the grid. */
#include "backend/host/threads.h"

#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "kernel/run.h"
#include "util/error.h"
#include "util/thread.h"

/* The buffer holds 256 calls of three full launches each. A job that starts near the end does not
 * wrap, but runs on into the margin. */
enum { BUFFER_BYTES = 9 << 19, MARGIN_BYTES = 8192, JOB_ALIGN = 16, IDLE_POLLS = 128 };

typedef struct job {
    mg_job_function *run; /* null ends the worker */
    uint64_t bytes;       /* including this header */
} job;

_Static_assert(sizeof(job) + sizeof(mg_launch) <= MARGIN_BYTES, "a launch fits the margin");

typedef struct member {
    mg_host_threads *all;
    mg_thread_group group;
    pthread_t thread;
    sem_t go;
} member;

struct mg_host_threads {
    _Alignas(64) _Atomic uint64_t pushed;
    _Alignas(64) _Atomic uint64_t finished;
    _Alignas(64) atomic_bool asleep;
    pthread_mutex_t lock;
    pthread_cond_t wake;

    const mg_launch *launch; /* null tells the members to end */
    mg_block *blocks;
    mg_launch *launch_copies; /* by block */
    member *members;          /* the first is the worker */
    uint32_t threads, started;
    sem_t done;
    _Alignas(64) char buffer[BUFFER_BYTES + MARGIN_BYTES];
};

#define ENTRY_POINT(NAME, name, steps, blocks) mg_run_##name,
static void (*const entry_points[])(mg_thread_group,
                                    const mg_launch *) = {MG_KERNEL_TABLE(ENTRY_POINT)};

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) && errno == EINTR)
        continue;
}

static void *serve_grid(void *argument)
{
    member *self = argument;
    for (await(&self->go); self->all->launch; await(&self->go)) {
        entry_points[self->all->launch->head.kernel](self->group, self->all->launch);
        sem_post(&self->all->done);
    }
    return NULL;
}

void mg_host_run_launch(mg_host_threads *self, const void *data)
{
    const mg_launch *launch = self->launch = data;
    const uint32_t members = launch->head.blocks * self->threads;
    for (uint32_t i = 1; i < members; i++)
        sem_post(&self->members[i].go);
    entry_points[launch->head.kernel](self->members[0].group, launch);
    for (uint32_t i = 1; i < members; i++)
        await(&self->done);
}

void mg_host_run_alone(const mg_launch *launch)
{
    mg_block block = {.threads = 1};
    entry_points[launch->head.kernel]((mg_thread_group){&block, 0}, launch);
}

static job *job_at(mg_host_threads *self, uint64_t position)
{
    return (job *)(self->buffer + position % BUFFER_BYTES);
}

static void await_job(mg_host_threads *self, uint64_t position)
{
    for (uint32_t polls = 0; polls < IDLE_POLLS; polls++) {
        if (self->pushed != position)
            return;
        mg_pause(polls);
    }
    /* Both sides are sequentially consistent: the pusher sees `asleep`, or we see its job. */
    pthread_mutex_lock(&self->lock);
    self->asleep = true;
    while (self->pushed == position)
        pthread_cond_wait(&self->wake, &self->lock);
    self->asleep = false;
    pthread_mutex_unlock(&self->lock);
}

static void *work(void *argument)
{
    mg_host_threads *self = argument;
    for (uint64_t position = 0;;) {
        await_job(self, position);
        const job *next = job_at(self, position);
        if (!next->run)
            return NULL;
        next->run(self, next + 1);
        position += next->bytes;
        atomic_store_explicit(&self->finished, position, memory_order_release);
    }
}

int mg_host_threads_create(uint32_t blocks, uint32_t threads, mg_host_threads **created)
{
    mg_host_threads *self = *created = aligned_alloc(_Alignof(mg_host_threads), sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    memset(self, 0, offsetof(mg_host_threads, buffer));
    pthread_mutex_init(&self->lock, NULL);
    pthread_cond_init(&self->wake, NULL);
    sem_init(&self->done, 0, 0);
    self->threads = threads;
    self->blocks = calloc(blocks, sizeof *self->blocks);
    self->members = calloc((size_t)blocks * threads, sizeof *self->members);
    self->launch_copies = calloc(blocks, sizeof *self->launch_copies);
    if (!self->blocks || !self->members || !self->launch_copies)
        return MG_NO_MEMORY();
    for (uint32_t i = 0; i < blocks; i++)
        self->blocks[i] =
            (mg_block){.launch = &self->launch_copies[i], .index = i, .threads = threads};
    for (uint32_t i = 0; i < blocks * threads; self->started = ++i) {
        member *next = &self->members[i];
        *next = (member){.all = self, .group = {&self->blocks[i / threads], i % threads}};
        sem_init(&next->go, 0, 0);
        MG_TRY(i ? mg_thread_start(&next->thread, "mpix-gpu-block", serve_grid, next)
                 : mg_thread_start(&next->thread, "mpix-gpu-stream", work, self));
    }
    return MPI_SUCCESS;
}

bool mg_worker_push(mg_host_threads *self, mg_job_function *run, const void *data, size_t bytes)
{
    const uint64_t position = self->pushed, size = sizeof(job) + mg_round_up(bytes, JOB_ALIGN);
    if (position + size - self->finished > BUFFER_BYTES)
        return false;
    job *next = job_at(self, position);
    *next = (job){run, size};
    if (bytes)
        memcpy(next + 1, data, bytes);
    self->pushed = position + size;
    if (self->asleep) {
        pthread_mutex_lock(&self->lock);
        pthread_cond_signal(&self->wake);
        pthread_mutex_unlock(&self->lock);
    }
    return true;
}

uint64_t mg_worker_pushed(const mg_host_threads *self)
{
    return self->pushed;
}

uint64_t mg_worker_finished(const mg_host_threads *self)
{
    return self->finished;
}

void mg_host_threads_destroy(mg_host_threads *self)
{
    for (uint32_t polls = 0; !mg_worker_push(self, NULL, NULL, 0); polls++)
        mg_pause(polls);
    for (uint32_t i = 0; i < self->started; i++) {
        sem_post(&self->members[i].go);
        pthread_join(self->members[i].thread, NULL);
        self->launch = NULL;
    }
    pthread_cond_destroy(&self->wake);
    pthread_mutex_destroy(&self->lock);
    free(self->members);
    free(self->blocks);
    free(self->launch_copies);
    free(self);
}
