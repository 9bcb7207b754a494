/* One row of the ping-pong: one size, in one mode. */
#ifndef BENCH_PINGPONG_H
#define BENCH_PINGPONG_H

#include "harness/harness.h"
#include "options.h"
#include "table.h"

typedef struct pingpong {
    harness *stream;
    MPI_Comm comm; /* of two ranks */
    int rank;
    size_t bytes;
    char *out, *in;
} pingpong;

/* Collective. The times are rank 0's. Wrong data ends the job. */
summary pingpong_measure(const pingpong *setup, enum mode mode, int samples, int *trips);

#endif
