/* Times the MPI's own latency, bandwidth and puts on host memory. */
#include "host.h"

#include <stdlib.h>
#include <string.h>

#include "harness/harness.h"

enum {
    MOST_IN_FLIGHT = 64,
    MOST_BYTES_IN_FLIGHT = 64 << 20,
    MOST_STEPS = 20000,
    SAMPLE_US = 100000,
    WINDOW_UNIT = 64
};

typedef struct job {
    MPI_Comm pair;
    enum pattern pattern;
    int rank, bytes, in_flight;
    unsigned char *out, *in;
    MPI_Win window;
} job;

static void bounce(const job *self)
{
    for (int sender = 0; sender < 2; sender++)
        if (self->rank == sender)
            MPI_Send(self->out, self->bytes, MPI_BYTE, !sender, 0, self->pair);
        else
            MPI_Recv(self->in, self->bytes, MPI_BYTE, sender, 0, self->pair, MPI_STATUS_IGNORE);
}

static void stream(const job *self)
{
    MPI_Request requests[MOST_IN_FLIGHT];
    MPI_Status statuses[MOST_IN_FLIGHT];
    for (size_t i = 0; i < (size_t)self->in_flight; i++)
        if (self->rank == 0)
            MPI_Isend(self->out + i * (size_t)self->bytes, self->bytes, MPI_BYTE, 1, 0, self->pair,
                      &requests[i]);
        else
            MPI_Irecv(self->in + i * (size_t)self->bytes, self->bytes, MPI_BYTE, 0, 0, self->pair,
                      &requests[i]);
    MPI_Waitall(self->in_flight, requests, statuses);
    if (self->rank == 0)
        MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, self->pair, MPI_STATUS_IGNORE);
    else
        MPI_Send(NULL, 0, MPI_BYTE, 0, 1, self->pair);
}

/* The target of the puts waits in the barrier, where an MPI that needs its help gets it. */
static void run_steps(const job *self, int steps)
{
    const bool puts_data = self->pattern == PATTERN_PUT && self->rank == 0;
    if (puts_data)
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, self->window);
    for (int step = 0; step < steps; step++)
        if (self->pattern == PATTERN_LATENCY) {
            bounce(self);
        } else if (self->pattern == PATTERN_BANDWIDTH) {
            stream(self);
        } else if (puts_data) {
            MPI_Put(self->out, self->bytes, MPI_BYTE, 1, 0, self->bytes, MPI_BYTE, self->window);
            MPI_Win_flush(1, self->window);
        }
    if (puts_data)
        MPI_Win_unlock(1, self->window);
    MPI_Barrier(self->pair);
}

static unsigned char byte_at(size_t place, int round)
{
    return (unsigned char)(place % 251 + (size_t)round);
}

static void check(const job *self, int round)
{
    if (self->rank == 0 && self->pattern != PATTERN_LATENCY)
        return;
    if (self->pattern == PATTERN_PUT)
        MPI_Win_lock(MPI_LOCK_SHARED, 1, 0, self->window);
    for (size_t i = 0; i < (size_t)self->in_flight * (size_t)self->bytes; i++)
        if (self->in[i] != byte_at(i, round))
            harness_die("mpix-gpu-bench: byte %zu is wrong on rank %d", i, self->rank);
    if (self->pattern == PATTERN_PUT)
        MPI_Win_unlock(1, self->window);
}

/* Microseconds a step, on rank 0's clock. */
static double sample(const job *self, int steps, int round)
{
    for (size_t i = 0; i < (size_t)self->in_flight * (size_t)self->bytes; i++)
        self->out[i] = byte_at(i, round);
    MPI_Barrier(self->pair);
    const double start = MPI_Wtime();
    run_steps(self, steps);
    double time = (MPI_Wtime() - start) * 1e6 / steps;
    check(self, round);
    MPI_Bcast(&time, 1, MPI_DOUBLE, 0, self->pair);
    return time;
}

/* Over UCX, MPICH 4.0.2 misplaces a put into a part that does not begin at a multiple of 16. */
static MPI_Aint window_size(size_t bytes)
{
    return (MPI_Aint)((bytes + WINDOW_UNIT - 1) / WINDOW_UNIT * WINDOW_UNIT);
}

summary host_measure(MPI_Comm pair, enum pattern pattern, size_t bytes, int samples, int *steps)
{
    job self = {pair, pattern, .bytes = (int)bytes, .in_flight = 1};
    double times[MOST_SAMPLES];
    MPI_Comm_rank(pair, &self.rank);
    while (pattern == PATTERN_BANDWIDTH && self.in_flight < MOST_IN_FLIGHT &&
           2 * (size_t)self.in_flight * bytes <= MOST_BYTES_IN_FLIGHT)
        self.in_flight *= 2;
    self.out = harness_calloc((size_t)self.in_flight, bytes);
    if (pattern == PATTERN_PUT)
        MPI_Win_allocate(window_size(bytes), 1, MPI_INFO_NULL, pair, &self.in, &self.window);
    else
        self.in = harness_calloc((size_t)self.in_flight, bytes);
    sample(&self, 2, 1);
    if (!*steps) {
        const double fitting = SAMPLE_US / sample(&self, 10, 2);
        *steps = fitting > MOST_STEPS ? MOST_STEPS : fitting < 2 ? 2 : (int)fitting;
    }
    sample(&self, *steps, 3);
    for (int i = 0; i < samples; i++)
        times[i] = sample(&self, *steps, 4 + i) / (pattern == PATTERN_LATENCY ? 2 : self.in_flight);
    if (pattern == PATTERN_PUT)
        MPI_Win_free(&self.window);
    else
        free(self.in);
    free(self.out);
    return summarise(times, samples);
}
