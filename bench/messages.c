/* A step is one tiny kernel and some messages each way. They go to the other ranks in turn. */
#include "messages.h"

#include <stdlib.h>

#include "nccl-calls.h"
#include "timing.h"

enum { KERNEL_US = 300, STALE_SEED = 1 << 30 };

typedef struct row {
    harness *stream;
    enum pattern pattern;
    enum mode mode;
    int rank, size, count;
    size_t bytes;
    char *out, *in, *spare, *staged_out, *staged_in;
    MPIX_GpuRequest *requests; /* the receives, then the sends */
    MPI_Request *plain_requests;
    int *counts, *places; /* for the alltoallv */
} row;

static int destination(const row *self, int i)
{
    return (self->rank + 1 + i % (self->size - 1)) % self->size;
}

static int source(const row *self, int i)
{
    return self->pattern == PATTERN_ALLTOALLV
               ? i
               : (self->rank + self->size - 1 - i % (self->size - 1)) % self->size;
}

static char *piece(const row *self, char *buffer, int i)
{
    return buffer + (size_t)i * self->bytes;
}

static void compute(const row *self)
{
    if (self->pattern == PATTERN_OVERLAP)
        harness_delay(self->stream, KERNEL_US);
}

static void send_from_host(const row *self, char *out, char *in)
{
    const int bytes = (int)self->bytes;
    if (self->pattern == PATTERN_ALLTOALLV) {
        MPI_Alltoallv(out, self->counts, self->places, MPI_BYTE, in, self->counts, self->places,
                      MPI_BYTE, MPI_COMM_WORLD);
        return;
    }
    for (int i = 0; i < self->count; i++)
        MPI_Irecv(piece(self, in, i), bytes, MPI_BYTE, source(self, i), i, MPI_COMM_WORLD,
                  &self->plain_requests[i]);
    for (int i = 0; i < self->count; i++)
        MPI_Isend(piece(self, out, i), bytes, MPI_BYTE, destination(self, i), i, MPI_COMM_WORLD,
                  &self->plain_requests[self->count + i]);
    compute(self);
    for (int i = 0; i < 2 * self->count; i++)
        MPI_Wait(&self->plain_requests[i], MPI_STATUS_IGNORE);
}

static void run_baseline(const row *self)
{
    const bool staged = self->mode == MODE_STAGED;
    const size_t all = (size_t)self->count * self->bytes;
    if (staged)
        harness_copy(self->stream, self->staged_out, self->out, all);
    harness_sync(self->stream);
    send_from_host(self, staged ? self->staged_out : self->out,
                   staged ? self->staged_in : self->in);
    if (staged)
        harness_copy(self->stream, self->in, self->staged_in, all);
}

static void make_requests(const row *self, bool persistent)
{
    const MPI_Count bytes = (MPI_Count)self->bytes;
    MPIX_GpuQueue queue = self->stream->queue;
    for (int i = 0; i < self->count; i++)
        (persistent ? MPIX_GpuRecv_init : MPIX_GpuIrecv)(piece(self, self->in, i), bytes, MPI_BYTE,
                                                         source(self, i), i, queue,
                                                         &self->requests[i]);
    for (int i = 0; i < self->count; i++)
        (persistent ? MPIX_GpuSend_init : MPIX_GpuIsend)(piece(self, self->out, i), bytes, MPI_BYTE,
                                                         destination(self, i), i, queue,
                                                         &self->requests[self->count + i]);
}

static void run_in_stream(const row *self)
{
    if (self->pattern == PATTERN_ALLTOALLV) {
        MPIX_GpuAlltoallv(self->out, self->counts, self->places, MPI_BYTE, self->in, self->counts,
                          self->places, MPI_BYTE, self->stream->queue);
        return;
    }
    if (self->mode == MODE_EXCHANGE) {
        MPIX_GpuExchange(2 * self->count, self->requests, MPI_STATUSES_IGNORE);
        return;
    }
    if (self->mode == MODE_PERSISTENT)
        MPIX_GpuStartall(2 * self->count, self->requests);
    else
        make_requests(self, false);
    compute(self);
    MPIX_GpuWaitall(2 * self->count, self->requests, MPI_STATUSES_IGNORE);
}

static void run_nccl(const row *self)
{
    if (self->pattern == PATTERN_ALLTOALLV) {
        nccl_alltoall(self->out, self->in, self->bytes);
        return;
    }
    nccl_group_start();
    for (int i = 0; i < self->count; i++) {
        nccl_recv(piece(self, self->in, i), self->bytes, source(self, i));
        nccl_send(piece(self, self->out, i), self->bytes, destination(self, i));
    }
    nccl_group_end();
}

static void enqueue_steps(void *context, int steps)
{
    const row *self = context;
    for (int step = 0; step < steps; step++) {
        harness_step(self->stream, self->spare, self->spare);
        if (self->mode == MODE_NONE)
            compute(self);
        else if (mode_is_nccl(self->mode))
            run_nccl(self);
        else
            (self->mode >= MODE_DIRECT ? run_in_stream : run_baseline)(self);
    }
}

static bool is_persistent(enum mode mode)
{
    return mode == MODE_PERSISTENT || mode == MODE_EXCHANGE;
}

static void lay_out_alltoallv(row *self)
{
    if ((size_t)self->count * self->bytes > INT32_MAX)
        harness_die("mpix-gpu-bench: an alltoallv takes less than 2 GiB from each rank");
    self->counts = harness_calloc((size_t)self->count, sizeof(int));
    self->places = harness_calloc((size_t)self->count, sizeof(int));
    for (int i = 0; i < self->count; i++) {
        self->counts[i] = (int)self->bytes;
        self->places[i] = i * (int)self->bytes;
    }
}

static void prepare(row *self)
{
    const size_t all = (size_t)self->count * self->bytes;
    if (self->pattern == PATTERN_ALLTOALLV)
        lay_out_alltoallv(self);
    self->out = harness_alloc(self->stream, HARNESS_NATIVE, all);
    self->in = harness_alloc(self->stream, HARNESS_NATIVE, all);
    self->spare = harness_alloc(self->stream, HARNESS_NATIVE, 1);
    if (self->mode == MODE_STAGED) {
        self->staged_out = harness_alloc(self->stream, HARNESS_PINNED, all);
        self->staged_in = harness_alloc(self->stream, HARNESS_PINNED, all);
    }
    self->requests =
        (MPIX_GpuRequest *)harness_calloc(2 * (size_t)self->count, sizeof(MPIX_GpuRequest));
    self->plain_requests =
        (MPI_Request *)harness_calloc(2 * (size_t)self->count, sizeof(MPI_Request));
    /* NCCL connects at a first call, which should not be in a capture. */
    if (self->mode == MODE_NCCL_GRAPH)
        run_nccl(self);
    harness_fill(self->stream, self->in, all, STALE_SEED);
    harness_fill(self->stream, self->out, all, (uint64_t)self->rank);
    if (!is_persistent(self->mode))
        return;
    make_requests(self, true);
    MPIX_GpuMatchall(2 * self->count, self->requests);
}

static void verify(const row *self)
{
    for (int i = 0; i < self->count; i++)
        harness_check(self->stream, piece(self, self->in, i), self->bytes,
                      (uint64_t)source(self, i),
                      (size_t)(self->pattern == PATTERN_ALLTOALLV ? self->rank : i) * self->bytes);
    if (harness_mismatches(self->stream))
        harness_die("mpix-gpu-bench: the case %s is wrong on rank %d in mode %s",
                    pattern_names[self->pattern], self->rank, mode_names[self->mode]);
}

static void clean_up(const row *self)
{
    for (int i = 0; is_persistent(self->mode) && i < 2 * self->count; i++)
        MPIX_GpuRequest_free(&self->requests[i]);
    harness_barrier(MPI_COMM_WORLD);
    harness_free(self->stream, HARNESS_NATIVE, self->out);
    harness_free(self->stream, HARNESS_NATIVE, self->in);
    harness_free(self->stream, HARNESS_NATIVE, self->spare);
    if (self->mode == MODE_STAGED) {
        harness_free(self->stream, HARNESS_PINNED, self->staged_out);
        harness_free(self->stream, HARNESS_PINNED, self->staged_in);
    }
    free((void *)self->requests);
    free((void *)self->plain_requests);
    free(self->counts);
    free(self->places);
}

summary messages_measure(harness *stream, enum pattern pattern, size_t bytes, enum mode mode,
                         int samples, int *steps)
{
    row self = {.stream = stream, .pattern = pattern, .mode = mode, .bytes = bytes};
    MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &self.size);
    self.count = pattern == PATTERN_FACES     ? 6
                 : pattern == PATTERN_CUBE    ? 26
                 : pattern == PATTERN_OVERLAP ? 1
                                              : self.size;
    prepare(&self);
    const summary time =
        time_steps(&(timing){stream, MPI_COMM_WORLD, mode_captures(mode), enqueue_steps, &self},
                   samples, steps);
    if (mode != MODE_NONE)
        verify(&self);
    clean_up(&self);
    return time;
}
