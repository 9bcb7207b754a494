/* The terms of an allreduce over MPI_COMM_WORLD, and the check of its result. */
#ifndef BENCH_DOUBLES_H
#define BENCH_DOUBLES_H

#include "harness/harness.h"

/* Both wait for the stream. The operation is MPI_SUM or MPI_MAX. */
void doubles_fill(harness *stream, char *terms, size_t bytes);
size_t doubles_count_wrong(harness *stream, const char *results, size_t bytes, MPI_Op op);

#endif
