/* An iteration of conjugate gradients, but for its exchange: three kernels and two sums. */
#ifndef BENCH_SOLVER_H
#define BENCH_SOLVER_H

#include "domain.h"

typedef struct solver {
    const domain *grid;
    enum mode mode;
    solver_vectors vectors;
    double *pinned;
} solver;

/* Both fields hold the right-hand side. The first becomes the direction, which is exchanged. */
solver solver_create(const domain *grid, enum mode mode, double *const fields[2]);
void solver_iterate(const solver *self);
/* The residual's square. */
double solver_residual(const solver *self);
void solver_free(const solver *self);

#endif
