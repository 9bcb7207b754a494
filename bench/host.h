/* The MPI's own calls on host memory, between ranks 0 and 1, with no queue. */
#ifndef BENCH_HOST_H
#define BENCH_HOST_H

#include <mpi.h>

#include "table.h"

/* The time for one message or put. It chooses the steps of a sample if they are 0. */
summary host_measure(MPI_Comm pair, enum pattern pattern, size_t bytes, int samples, int *steps);

#endif
