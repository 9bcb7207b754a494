/* One row of a sum whose result the host needs at once, as for a test of convergence. */
#ifndef BENCH_SCALAR_H
#define BENCH_SCALAR_H

#include "harness/harness.h"
#include "table.h"

/* Collective, over MPI_COMM_WORLD. A wrong sum ends the job. */
summary scalar_measure(harness *stream, enum pattern pattern, enum mode mode, int samples,
                       int *steps);

#endif
