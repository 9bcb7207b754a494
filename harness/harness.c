/* The harness on a host queue, and the choice between that and a GPU. */
#include "harness.h"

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

/* The arguments of a host function that stands in for a kernel. */
typedef struct job {
    char *to;
    const char *from;
    size_t bytes, skip;
    uint64_t seed, *count;
} job;

void harness_die(const char *format, ...)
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
        harness_die("%s", MPIX_GpuLast_error());
}

static const struct harness_ops *gpu_ops(void)
{
#ifdef MG_WITH_GPU
    return harness_gpu_ops();
#else
    return NULL;
#endif
}

int harness_best_kind(void)
{
    return gpu_ops() ? (int)BUILT_GPU : MPIX_GPU_STREAM_HOST;
}

const char *harness_kind_name(int kind)
{
    return kind == MPIX_GPU_STREAM_HOST ? "host" : kind == MPIX_GPU_STREAM_CUDA ? "cuda" : "hip";
}

int harness_kind_named(const char *name)
{
    for (int kind = MPIX_GPU_STREAM_HOST; kind <= MPIX_GPU_STREAM_HIP; kind++)
        if (!strcmp(name, harness_kind_name(kind)))
            return kind;
    return !strcmp(name, "auto") ? harness_best_kind() : !strcmp(name, "gpu") ? BUILT_GPU : -1;
}

int harness_open(harness *self, int kind, MPI_Comm comm, MPI_Info info)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    *self = (harness){.kind = kind, .ops = kind == BUILT_GPU ? gpu_ops() : NULL};
    if (self->ops)
        self->ops->open(self, rank);
    self->mismatches = (uint64_t *)harness_alloc(self, HARNESS_PINNED, 2 * sizeof(uint64_t));
    self->mismatches[0] = self->mismatches[1] = 0;
    const int status = MPIX_GpuQueue_create(comm, kind, self->stream, info, &self->queue);
    if (status != MPI_SUCCESS)
        harness_close(self);
    return status;
}

void harness_close(harness *self)
{
    if (self->queue != MPIX_GPU_QUEUE_NULL)
        must(MPIX_GpuQueue_free(&self->queue));
    harness_free(self, HARNESS_PINNED, (char *)self->mismatches);
    if (self->ops)
        self->ops->close(self);
}

char *harness_alloc(harness *self, enum harness_memory memory, size_t bytes)
{
    char *buffer = NULL;
    if (self->ops && memory != HARNESS_PAGEABLE)
        return self->ops->alloc(self, memory, bytes + !bytes);
    if (memory == HARNESS_NATIVE)
        must(MPIX_GpuAlloc_mem((MPI_Aint)bytes, self->queue, &buffer));
    else
        buffer = malloc(bytes + !bytes);
    if (!buffer)
        harness_die("cannot get %zu bytes of host memory", bytes);
    return buffer;
}

void harness_free(harness *self, enum harness_memory memory, char *buffer)
{
    if (self->ops && memory != HARNESS_PAGEABLE)
        self->ops->free(self, memory, buffer);
    else if (memory != HARNESS_NATIVE)
        free(buffer);
    else if (self->queue != MPIX_GPU_QUEUE_NULL)
        must(MPIX_GpuFree_mem(buffer, self->queue));
}

size_t harness_device_bytes(const harness *self)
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

void *harness_calloc(size_t count, size_t bytes)
{
    void *memory = calloc(count, bytes);
    if (!memory)
        harness_die("cannot get %zu bytes of host memory", count * bytes);
    return memory;
}

void harness_call(harness *self, void (*run)(const void *), const void *argument, size_t bytes)
{
    call *copy = malloc(sizeof *copy + bytes);
    if (!copy)
        harness_die("out of memory");
    copy->run = run;
    memcpy(copy->argument, argument, bytes);
    /* As after a kernel's launch, the queue's own errors are left for its wait. */
    const int status = MPIX_GpuQueue_call(self->queue, run_once, copy);
    if (status != MPI_SUCCESS && strstr(MPIX_GpuLast_error(), "the queue has failed"))
        free(copy);
    else if (status != MPI_ERR_TRUNCATE)
        must(status);
}

static void run_on_host(harness *self, void (*run)(const void *), job wanted)
{
    harness_call(self, run, &wanted, sizeof wanted);
}

static void host_fill(const void *argument)
{
    const job work = *(const job *)argument;
    for (size_t i = 0; i < work.bytes; i++)
        work.to[i] = (char)harness_pattern(work.seed, i);
}

static void host_check(const void *argument)
{
    const job work = *(const job *)argument;
    uint64_t wrong = 0;
    for (size_t i = 0; i < work.bytes; i++)
        wrong += work.from[i] != (char)harness_pattern(work.seed, work.skip + i);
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

void harness_fill(harness *self, char *buffer, size_t bytes, uint64_t seed)
{
    if (self->ops && self->ops->reaches(buffer))
        self->ops->fill(self, buffer, bytes, seed);
    else
        run_on_host(self, host_fill, (job){.to = buffer, .bytes = bytes, .seed = seed});
}

void harness_check(harness *self, const char *buffer, size_t bytes, uint64_t seed, size_t skip)
{
    if (self->ops && self->ops->reaches(buffer))
        self->ops->check(self, buffer, bytes, seed, skip);
    else
        run_on_host(self, host_check, (job){NULL, buffer, bytes, skip, seed, self->mismatches});
}

void harness_step(harness *self, char *out, const char *in)
{
    if (self->ops)
        self->ops->step(self, out, in);
    else
        run_on_host(self, host_step, (job){.to = out, .from = in});
}

void harness_copy(harness *self, char *to, const char *from, size_t bytes)
{
    if (self->ops)
        self->ops->copy(self, to, from, bytes);
    else
        run_on_host(self, host_copy, (job){.to = to, .from = from, .bytes = bytes});
}

void harness_delay(harness *self, unsigned microseconds)
{
    if (self->ops)
        self->ops->delay(self, microseconds);
    else
        run_on_host(self, host_delay, (job){.bytes = microseconds});
}

void harness_sync(harness *self)
{
    if (self->ops)
        self->ops->sync(self);
    else
        must(MPIX_GpuQueue_wait(self->queue));
}

uint64_t harness_mismatches(harness *self)
{
    must(MPIX_GpuQueue_wait(self->queue));
    const uint64_t count = self->mismatches[0] + self->mismatches[1];
    self->mismatches[0] = self->mismatches[1] = 0;
    return count;
}

void harness_capture(harness *self)
{
    self->ops->capture(self);
}

void *harness_capture_end(harness *self)
{
    return self->ops->capture_end(self);
}

void harness_replay(harness *self, void *graph)
{
    self->ops->replay(self, graph);
}

void harness_graph_free(harness *self, void *graph)
{
    self->ops->graph_free(graph);
}

void harness_await(MPI_Request *request, MPI_Status *status)
{
    int done = 0;
    for (unsigned polls = 0; MPI_Test(request, &done, status) == MPI_SUCCESS && !done; polls++)
        if (polls < 10000)
            sched_yield();
        else
            usleep(100);
}

void harness_allreduce(void *values, int count, MPI_Datatype type, MPI_Op op)
{
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, values, count, type, op, MPI_COMM_WORLD, &request);
    harness_await(&request, MPI_STATUS_IGNORE);
}

void harness_barrier(MPI_Comm comm)
{
    MPI_Request request;
    MPI_Ibarrier(comm, &request);
    harness_await(&request, MPI_STATUS_IGNORE);
}
