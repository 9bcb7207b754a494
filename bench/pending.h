/* One row of the benchmark of a kernel beside a pending wait. */
#ifndef BENCH_PENDING_H
#define BENCH_PENDING_H

#include "harness/harness.h"
#include "table.h"

/* Collective, over MPI_COMM_WORLD. Rank 0 gets the time of one kernel, of which a sample has
 * `steps`. It may round `bytes` up. Wrong data ends the job. */
summary pending_measure(harness *stream, enum pattern pattern, size_t *bytes, enum mode mode,
                        int samples, int *steps);

#endif
