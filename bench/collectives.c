/* A step is one tiny kernel and one collective. The kernel stands for the work that the host would
 * have to wait for. */
#include "collectives.h"

#include "doubles.h"
#include "nccl-calls.h"
#include "timing.h"

typedef struct row {
    harness *stream;
    enum pattern call;
    enum mode mode;
    int rank, size;
    size_t in_bytes, out_bytes, piece;
    char *in, *out, *spare;
    char *staged_in, *staged_out;
} row;

static bool reduces(const row *self)
{
    return self->call == PATTERN_ALLREDUCE || self->call == PATTERN_MAXIMUM;
}

static MPI_Op operation(const row *self)
{
    return self->call == PATTERN_MAXIMUM ? MPI_MAX : MPI_SUM;
}

static void call_mpi(const row *self, char *in, char *out)
{
    const int count = (int)self->piece;
    MPI_Comm comm = MPI_COMM_WORLD;
    if (reduces(self))
        MPI_Allreduce(in, out, count / (int)sizeof(double), MPI_DOUBLE, operation(self), comm);
    else if (self->call == PATTERN_BCAST)
        MPI_Bcast(self->rank ? out : in, count, MPI_BYTE, 0, comm);
    else
        (self->call == PATTERN_ALLGATHER ? MPI_Allgather : MPI_Alltoall)(in, count, MPI_BYTE, out,
                                                                         count, MPI_BYTE, comm);
}

static void call_queue(const row *self)
{
    const MPI_Count count = (MPI_Count)self->piece;
    MPIX_GpuQueue queue = self->stream->queue;
    if (reduces(self))
        MPIX_GpuAllreduce(self->in, self->out, count / (int)sizeof(double), MPI_DOUBLE,
                          operation(self), queue);
    else if (self->call == PATTERN_BCAST)
        MPIX_GpuBcast(self->rank ? self->out : self->in, count, MPI_BYTE, 0, queue);
    else
        (self->call == PATTERN_ALLGATHER ? MPIX_GpuAllgather : MPIX_GpuAlltoall)(
            self->in, count, MPI_BYTE, self->out, count, MPI_BYTE, queue);
}

static void call_nccl(const row *self)
{
    if (reduces(self))
        nccl_allreduce(self->in, self->out, self->piece, operation(self));
    else if (self->call == PATTERN_BCAST)
        nccl_bcast(self->rank ? self->out : self->in, self->piece, 0);
    else
        (self->call == PATTERN_ALLGATHER ? nccl_allgather : nccl_alltoall)(self->in, self->out,
                                                                           self->piece);
}

static bool receives(const row *self)
{
    return self->call != PATTERN_BCAST || self->rank;
}

static void call_from_host(const row *self)
{
    const bool staged = self->mode == MODE_STAGED;
    if (staged && (self->call != PATTERN_BCAST || !self->rank))
        harness_copy(self->stream, self->staged_in, self->in, self->in_bytes);
    harness_sync(self->stream);
    call_mpi(self, staged ? self->staged_in : self->in, staged ? self->staged_out : self->out);
    if (staged && receives(self))
        harness_copy(self->stream, self->out, self->staged_out, self->out_bytes);
}

static void enqueue_steps(void *context, int steps)
{
    const row *self = context;
    for (int step = 0; step < steps; step++) {
        harness_step(self->stream, self->spare, self->spare);
        if (mode_is_nccl(self->mode))
            call_nccl(self);
        else if (self->mode >= MODE_DIRECT)
            call_queue(self);
        else if (self->mode != MODE_COPY)
            call_from_host(self);
        else if (receives(self))
            harness_copy(self->stream, self->out, self->spare, self->out_bytes);
    }
}

static void verify(const row *self)
{
    const bool numbers = reduces(self);
    for (size_t at = 0; !numbers && receives(self) && at < self->out_bytes; at += self->piece)
        harness_check(self->stream, self->out + at, self->piece, at / self->piece,
                      self->call == PATTERN_ALLTOALL ? (size_t)self->rank * self->piece : 0);
    if (numbers ? doubles_count_wrong(self->stream, self->out, self->piece, operation(self))
                : harness_mismatches(self->stream))
        harness_die("mpix-gpu-bench: the %s is wrong on rank %d in mode %s",
                    pattern_names[self->call], self->rank, mode_names[self->mode]);
}

static void prepare(row *self, size_t bytes)
{
    enum { STALE_SEED = 1 << 30 };
    const size_t ranks = (size_t)self->size;
    const size_t unit = reduces(self) ? sizeof(double) : self->call == PATTERN_ALLTOALL ? ranks : 1;
    self->in_bytes = (bytes + unit - 1) / unit * unit;
    self->piece = self->call == PATTERN_ALLTOALL ? self->in_bytes / ranks : self->in_bytes;
    self->out_bytes = self->call == PATTERN_ALLGATHER ? self->piece * ranks : self->in_bytes;
    self->in = harness_alloc(self->stream, HARNESS_NATIVE, self->in_bytes);
    self->out = harness_alloc(self->stream, HARNESS_NATIVE, self->out_bytes);
    self->spare =
        harness_alloc(self->stream, HARNESS_NATIVE, self->mode == MODE_COPY ? self->out_bytes : 1);
    if (self->mode == MODE_STAGED) {
        self->staged_in = harness_alloc(self->stream, HARNESS_PINNED, self->in_bytes);
        self->staged_out = harness_alloc(self->stream, HARNESS_PINNED, self->out_bytes);
    }
    /* NCCL connects at a first call, which should not be in a capture. */
    if (self->mode == MODE_NCCL_GRAPH)
        call_nccl(self);
    harness_fill(self->stream, self->out, self->out_bytes, STALE_SEED);
    harness_fill(self->stream, self->in, self->in_bytes, (uint64_t)self->rank);
    if (reduces(self))
        doubles_fill(self->stream, self->in, self->piece);
}

summary collective_measure(harness *stream, enum pattern call, size_t *bytes, enum mode mode,
                           int samples, int *steps)
{
    row self = {.stream = stream, .call = call, .mode = mode};
    MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &self.size);
    prepare(&self, *bytes);
    *bytes = self.in_bytes;
    const summary time =
        time_steps(&(timing){stream, MPI_COMM_WORLD, mode_captures(mode), enqueue_steps, &self},
                   samples, steps);
    if (mode != MODE_COPY)
        verify(&self);
    harness_barrier(MPI_COMM_WORLD);
    harness_free(stream, HARNESS_NATIVE, self.in);
    harness_free(stream, HARNESS_NATIVE, self.out);
    harness_free(stream, HARNESS_NATIVE, self.spare);
    if (mode == MODE_STAGED) {
        harness_free(stream, HARNESS_PINNED, self.staged_in);
        harness_free(stream, HARNESS_PINNED, self.staged_out);
    }
    return time;
}
