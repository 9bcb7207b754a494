/* A step is one tiny kernel, and a sum of one double from device memory that the host then reads.
 */
#include "scalar.h"

#include "nccl-calls.h"
#include "timing.h"

/* The kernel raises this byte of the term. It lies in the middle of the mantissa, so every step has
 * a new sum, which is exact in any order. */
enum { RAISED_BYTE = 4 };

typedef struct row {
    harness *stream;
    enum pattern pattern;
    enum mode mode;
    int rank, size;
    char *term, *device_sum;
    double *staged_term, *pinned_sum;
    double expected_term;
} row;

static void sum_into(const row *self, double *sum)
{
    if (self->mode == MODE_DIRECT) {
        MPIX_GpuAllreduce(self->term, sum, 1, MPI_DOUBLE, MPI_SUM, self->stream->queue);
    } else if (self->mode == MODE_NCCL) {
        nccl_allreduce(self->term, self->device_sum, sizeof *sum, MPI_SUM);
        harness_copy(self->stream, (char *)sum, self->device_sum, sizeof *sum);
    } else if (self->mode == MODE_STAGED) {
        harness_copy(self->stream, (char *)self->staged_term, self->term, sizeof *sum);
    }
    harness_sync(self->stream);
    if (self->mode <= MODE_STAGED)
        MPI_Allreduce(self->mode == MODE_STAGED ? (char *)self->staged_term : self->term, sum, 1,
                      MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

static void take_steps(void *context, int steps)
{
    row *self = context;
    for (int step = 0; step < steps; step++) {
        double on_stack = 0;
        double *sum = self->pattern == PATTERN_TO_STACK ? &on_stack : self->pinned_sum;
        harness_step(self->stream, self->term + RAISED_BYTE, self->term + RAISED_BYTE);
        ((unsigned char *)&self->expected_term)[RAISED_BYTE]++;
        sum_into(self, sum);
        if (*sum != self->size * self->expected_term)
            harness_die("mpix-gpu-bench: the case %s is wrong on rank %d in mode %s",
                        pattern_names[self->pattern], self->rank, mode_names[self->mode]);
    }
}

summary scalar_measure(harness *stream, enum pattern pattern, enum mode mode, int samples,
                       int *steps)
{
    row self = {.stream = stream, .pattern = pattern, .mode = mode, .expected_term = 1};
    MPI_Comm_rank(MPI_COMM_WORLD, &self.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &self.size);
    self.term = harness_alloc(stream, HARNESS_NATIVE, sizeof(double));
    self.device_sum = harness_alloc(stream, HARNESS_NATIVE, sizeof(double));
    self.staged_term = (double *)harness_alloc(stream, HARNESS_PINNED, sizeof(double));
    self.pinned_sum = (double *)harness_alloc(stream, HARNESS_PINNED, sizeof(double));
    *self.staged_term = self.expected_term;
    *self.pinned_sum = 0;
    harness_copy(stream, self.term, (char *)self.staged_term, sizeof(double));
    const summary time =
        time_steps(&(timing){stream, MPI_COMM_WORLD, false, take_steps, &self}, samples, steps);
    harness_free(stream, HARNESS_NATIVE, self.term);
    harness_free(stream, HARNESS_NATIVE, self.device_sum);
    harness_free(stream, HARNESS_PINNED, (char *)self.staged_term);
    harness_free(stream, HARNESS_PINNED, (char *)self.pinned_sum);
    return time;
}
