#include "rig.h"

#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ops.h"
#include "pattern.h"
#include "util/drain.h"

#ifdef MG_WITH_HIP
enum { BUILT_GPU = MPIX_GPU_STREAM_HIP };
#else
enum { BUILT_GPU = MPIX_GPU_STREAM_CUDA };
#endif

/* A kernel of the host. */
typedef struct job {
    char *to;
    const char *from;
    size_t bytes, skip;
    uint64_t seed, *count;
} job;

void rig_die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    mg_drain(STDERR_FILENO, MG_DRAIN_MS);
    MPI_Abort(MPI_COMM_WORLD, 1);
    abort();
}

static void must(int status)
{
    if (status != MPI_SUCCESS)
        rig_die("%s", MPIX_GpuLast_error());
}

static const struct rig_ops *gpu_ops(void)
{
#ifdef MG_WITH_GPU
    return rig_gpu_ops();
#else
    return NULL;
#endif
}

int rig_best_kind(void)
{
    return gpu_ops() ? (int)BUILT_GPU : MPIX_GPU_STREAM_HOST;
}

const char *rig_kind_name(int kind)
{
    return kind == MPIX_GPU_STREAM_HOST ? "host" : kind == MPIX_GPU_STREAM_CUDA ? "cuda" : "hip";
}

int rig_kind_named(const char *name)
{
    for (int kind = MPIX_GPU_STREAM_HOST; kind <= MPIX_GPU_STREAM_HIP; kind++)
        if (!strcmp(name, rig_kind_name(kind)))
            return kind;
    return !strcmp(name, "auto") ? rig_best_kind() : !strcmp(name, "gpu") ? BUILT_GPU : -1;
}

int rig_open(rig *self, int kind, MPI_Comm comm, MPI_Info info)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    *self = (rig){.kind = kind, .ops = kind == BUILT_GPU ? gpu_ops() : NULL};
    if (self->ops)
        self->ops->open(self, rank);
    self->mismatches = (uint64_t *)rig_alloc(self, RIG_PINNED, 2 * sizeof(uint64_t));
    self->mismatches[0] = self->mismatches[1] = 0;
    const int status = MPIX_GpuQueue_create(comm, kind, self->stream, info, &self->queue);
    if (status != MPI_SUCCESS)
        rig_close(self);
    return status;
}

void rig_close(rig *self)
{
    if (self->queue != MPIX_GPU_QUEUE_NULL)
        must(MPIX_GpuQueue_free(&self->queue));
    rig_free(self, RIG_PINNED, (char *)self->mismatches);
    if (self->ops)
        self->ops->close(self);
}

char *rig_alloc(rig *self, enum rig_memory memory, size_t bytes)
{
    char *buffer = NULL;
    if (self->ops && memory != RIG_PAGEABLE)
        return self->ops->alloc(self, memory, bytes + !bytes);
    if (memory == RIG_NATIVE)
        must(MPIX_GpuAlloc_mem((MPI_Aint)bytes, self->queue, &buffer));
    else
        buffer = malloc(bytes + !bytes);
    if (!buffer)
        rig_die("cannot get %zu bytes of host memory", bytes);
    return buffer;
}

void rig_free(rig *self, enum rig_memory memory, char *buffer)
{
    if (self->ops && memory != RIG_PAGEABLE)
        self->ops->free(self, memory, buffer);
    else if (memory != RIG_NATIVE)
        free(buffer);
    else if (self->queue != MPIX_GPU_QUEUE_NULL)
        must(MPIX_GpuFree_mem(buffer, self->queue));
}

size_t rig_device_bytes(const rig *self)
{
    return self->ops ? self->ops->used_bytes() : 0;
}

typedef struct call {
    void (*run)(const void *);
    max_align_t argument[];
} call;

static void run_once(void *argument)
{
    call *self = argument;
    self->run(self->argument);
    free(self);
}

void rig_call(rig *self, void (*run)(const void *), const void *argument, size_t bytes)
{
    call *copy = malloc(sizeof *copy + bytes);
    if (!copy)
        rig_die("out of memory");
    copy->run = run;
    memcpy(copy->argument, argument, bytes);
    /* As after a kernel's launch, the queue's own errors are left for its wait. */
    const int status = MPIX_GpuQueue_call(self->queue, run_once, copy);
    if (status != MPI_SUCCESS && strstr(MPIX_GpuLast_error(), "the queue has failed"))
        free(copy);
    else if (status != MPI_ERR_TRUNCATE)
        must(status);
}

static void run_on_host(rig *self, void (*run)(const void *), job wanted)
{
    rig_call(self, run, &wanted, sizeof wanted);
}

static void host_fill(const void *argument)
{
    const job work = *(const job *)argument;
    for (size_t i = 0; i < work.bytes; i++)
        work.to[i] = (char)rig_pattern(work.seed, i);
}

static void host_check(const void *argument)
{
    const job work = *(const job *)argument;
    uint64_t wrong = 0;
    for (size_t i = 0; i < work.bytes; i++)
        wrong += work.from[i] != (char)rig_pattern(work.seed, work.skip + i);
    *work.count += wrong;
}

static void host_step(const void *argument)
{
    const job *work = argument;
    *work->to = (char)(*work->from + 1);
}

static void host_copy(const void *argument)
{
    const job *work = argument;
    memcpy(work->to, work->from, work->bytes);
}

static void host_delay(const void *argument)
{
    usleep((useconds_t)((const job *)argument)->bytes);
}

void rig_fill(rig *self, char *buffer, size_t bytes, uint64_t seed)
{
    if (self->ops && self->ops->reaches(buffer))
        self->ops->fill(self, buffer, bytes, seed);
    else
        run_on_host(self, host_fill, (job){.to = buffer, .bytes = bytes, .seed = seed});
}

void rig_check(rig *self, const char *buffer, size_t bytes, uint64_t seed, size_t skip)
{
    if (self->ops && self->ops->reaches(buffer))
        self->ops->check(self, buffer, bytes, seed, skip);
    else
        run_on_host(self, host_check, (job){NULL, buffer, bytes, skip, seed, self->mismatches});
}

void rig_step(rig *self, char *out, const char *in)
{
    if (self->ops)
        self->ops->step(self, out, in);
    else
        run_on_host(self, host_step, (job){.to = out, .from = in});
}

void rig_copy(rig *self, char *to, const char *from, size_t bytes)
{
    if (self->ops)
        self->ops->copy(self, to, from, bytes);
    else
        run_on_host(self, host_copy, (job){.to = to, .from = from, .bytes = bytes});
}

void rig_delay(rig *self, unsigned microseconds)
{
    if (self->ops)
        self->ops->delay(self, microseconds);
    else
        run_on_host(self, host_delay, (job){.bytes = microseconds});
}

void rig_sync(rig *self)
{
    if (self->ops)
        self->ops->sync(self);
    else
        must(MPIX_GpuQueue_wait(self->queue));
}

uint64_t rig_mismatches(rig *self)
{
    must(MPIX_GpuQueue_wait(self->queue));
    const uint64_t count = self->mismatches[0] + self->mismatches[1];
    self->mismatches[0] = self->mismatches[1] = 0;
    return count;
}

void rig_capture(rig *self)
{
    self->ops->capture(self);
}

void *rig_capture_end(rig *self)
{
    return self->ops->capture_end(self);
}

void rig_replay(rig *self, void *graph)
{
    self->ops->replay(self, graph);
}

void rig_graph_free(rig *self, void *graph)
{
    self->ops->graph_free(graph);
}

void rig_await(MPI_Request *request, MPI_Status *status)
{
    int done = 0;
    for (unsigned polls = 0; MPI_Test(request, &done, status) == MPI_SUCCESS && !done; polls++)
        if (polls < 10000)
            sched_yield();
        else
            usleep(100);
}

void rig_allreduce(void *values, int count, MPI_Datatype type, MPI_Op op)
{
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, values, count, type, op, MPI_COMM_WORLD, &request);
    rig_await(&request, MPI_STATUS_IGNORE);
}

void rig_barrier(MPI_Comm comm)
{
    MPI_Request request;
    MPI_Ibarrier(comm, &request);
    rig_await(&request, MPI_STATUS_IGNORE);
}
