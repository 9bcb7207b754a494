/* The time for a step that all ranks take together. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include "harness/harness.h"
#include "table.h"

typedef struct timing {
    harness *stream;
    MPI_Comm comm;
    bool captures; /* a sample's steps, as one graph */
    void (*enqueue)(void *context, int steps);
    void *context;
} timing;

/* Both are collective. The first is for checks: it runs the steps once, and waits for them. */
void run_steps(const timing *job, int steps);
/* It chooses the steps of a sample if they are 0. */
summary time_steps(const timing *job, int samples, int *steps);

#endif
