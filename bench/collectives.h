/* One row of the collectives' benchmark: one call and size, in one mode. */
#ifndef BENCH_COLLECTIVES_H
#define BENCH_COLLECTIVES_H

#include "harness/harness.h"
#include "options.h"
#include "table.h"

/* Collective, over MPI_COMM_WORLD. `bytes` is the size of a send buffer, which this may round up.
 * Wrong data ends the job. */
summary collective_measure(harness *stream, enum pattern call, size_t *bytes, enum mode mode,
                           int samples, int *steps);

#endif
