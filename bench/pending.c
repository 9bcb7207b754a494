/* Rank 0 computes outside its stream, while that stream waits for peers that come only afterwards.
 */
#include "pending.h"

#include <unistd.h>

#include "compute.h"
#include "doubles.h"
#include "nccl-calls.h"

/* The library maps a buffer at its second use, and NCCL connects at the first. */
enum { WARM_UP_CALLS = 4 };
/* Long enough for the stream to reach its wait. */
enum { HEAD_START_US = 1000 };
enum { USUAL_STEPS = 4, STALE_SEED = 1 << 30, SENDER = 1 };

typedef struct row {
    harness *stream;
    enum pattern pattern;
    enum mode mode;
    int rank;
    size_t bytes;
    char *in, *out;
    MPIX_GpuRequest request;
    compute work;
} row;

static void enqueue_sum(const row *self)
{
    if (self->mode == MODE_NCCL)
        nccl_allreduce(self->in, self->out, self->bytes, MPI_SUM);
    else
        MPIX_GpuAllreduce(self->in, self->out, (MPI_Count)(self->bytes / sizeof(double)),
                          MPI_DOUBLE, MPI_SUM, self->stream->queue);
}

static void enqueue_message(row *self)
{
    const MPI_Count bytes = (MPI_Count)self->bytes;
    if (self->mode == MODE_PERSISTENT) {
        MPIX_GpuStart(&self->request);
        MPIX_GpuWait(&self->request, MPI_STATUS_IGNORE);
    } else if (self->mode == MODE_NCCL && self->rank == SENDER) {
        nccl_send(self->in, self->bytes, 0);
    } else if (self->mode == MODE_NCCL) {
        nccl_recv(self->out, self->bytes, SENDER);
    } else if (self->rank == SENDER) {
        MPIX_GpuSend(self->in, bytes, MPI_BYTE, 0, 0, self->stream->queue);
    } else {
        MPIX_GpuRecv(self->out, bytes, MPI_BYTE, SENDER, 0, self->stream->queue, MPI_STATUS_IGNORE);
    }
}

static void enqueue(row *self)
{
    if (self->mode == MODE_NONE)
        return;
    if (self->pattern == PATTERN_SUM)
        enqueue_sum(self);
    else if (self->rank <= SENDER)
        enqueue_message(self);
}

static void verify(const row *self)
{
    const bool sums = self->pattern == PATTERN_SUM;
    if (!sums && self->rank == 0)
        harness_check(self->stream, self->out, self->bytes, SENDER, 0);
    if (sums ? doubles_count_wrong(self->stream, self->out, self->bytes, MPI_SUM)
             : harness_mismatches(self->stream))
        harness_die("mpix-gpu-bench: the case %s is wrong on rank %d in mode %s",
                    pattern_names[self->pattern], self->rank, mode_names[self->mode]);
}

/* Microseconds a kernel, on rank 0. */
static double sample(row *self, int steps)
{
    double time = 0;
    harness_fill(self->stream, self->out, self->bytes, STALE_SEED);
    harness_sync(self->stream);
    harness_barrier(MPI_COMM_WORLD);
    if (self->rank == 0) {
        enqueue(self);
        usleep(HEAD_START_US);
        const double start = MPI_Wtime();
        compute_run(&self->work, steps);
        time = (MPI_Wtime() - start) * 1e6 / steps;
    }
    harness_barrier(MPI_COMM_WORLD);
    if (self->rank != 0)
        enqueue(self);
    harness_sync(self->stream);
    return time;
}

static bool has_request(const row *self)
{
    return self->mode == MODE_PERSISTENT && self->rank <= SENDER;
}

static void make_request(row *self)
{
    const MPI_Count bytes = (MPI_Count)self->bytes;
    if (self->rank == SENDER)
        MPIX_GpuSend_init(self->in, bytes, MPI_BYTE, 0, 0, self->stream->queue, &self->request);
    else
        MPIX_GpuRecv_init(self->out, bytes, MPI_BYTE, SENDER, 0, self->stream->queue,
                          &self->request);
    MPIX_GpuMatchall(1, &self->request);
}

static void prepare(row *self)
{
    self->in = harness_alloc(self->stream, HARNESS_NATIVE, self->bytes);
    self->out = harness_alloc(self->stream, HARNESS_NATIVE, self->bytes);
    if (self->pattern == PATTERN_SUM)
        doubles_fill(self->stream, self->in, self->bytes);
    else
        harness_fill(self->stream, self->in, self->bytes, (uint64_t)self->rank);
    if (has_request(self))
        make_request(self);
    /* A kernel's first launch could block behind the pending wait. */
    if (self->rank == 0) {
        self->work = compute_open(self->stream->kind);
        compute_run(&self->work, 1);
    }
    for (int call = 0; call < WARM_UP_CALLS; call++) {
        enqueue(self);
        harness_sync(self->stream);
        harness_barrier(MPI_COMM_WORLD);
    }
}

static void clean_up(row *self)
{
    if (has_request(self))
        MPIX_GpuRequest_free(&self->request);
    harness_barrier(MPI_COMM_WORLD);
    compute_close(&self->work);
    harness_free(self->stream, HARNESS_NATIVE, self->in);
    harness_free(self->stream, HARNESS_NATIVE, self->out);
}

summary pending_measure(harness *stream, enum pattern pattern, size_t *bytes, enum mode mode,
                        int samples, int *steps)
{
    double times[MOST_SAMPLES];
    const size_t unit = pattern == PATTERN_SUM ? sizeof(double) : 1;
    *bytes = (*bytes + unit - 1) / unit * unit;
    *steps = *steps ? *steps : USUAL_STEPS;
    row self = {.stream = stream, .pattern = pattern, .mode = mode, .bytes = *bytes};
    MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
    prepare(&self);
    sample(&self, *steps);
    for (int i = 0; i < samples; i++)
        times[i] = sample(&self, *steps);
    if (mode != MODE_NONE)
        verify(&self);
    clean_up(&self);
    return summarise(times, samples);
}
