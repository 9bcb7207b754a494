/* One row of the ping-pong: one size, in one mode. */
#ifndef BENCH_PINGPONG_H
#define BENCH_PINGPONG_H

#include "options.h"
#include "rig/rig.h"
#include "table.h"

typedef struct pingpong {
    rig *rig;
    MPI_Comm comm; /* of two ranks */
    int rank;
    size_t bytes;
    char *out, *in;
} pingpong;

/* Collective. The times are rank 0's. Wrong data ends the job. */
summary pingpong_measure(const pingpong *game, enum mode mode, int samples, int *trips);

#endif
