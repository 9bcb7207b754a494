/* One row of the halo benchmark: one case at one size, in one mode. */
#ifndef BENCH_HALO_H
#define BENCH_HALO_H

#include "domain.h"
#include "table.h"

/* Collective. The times are rank 0's. Wrong data ends the job. `residual` is below 0 before a
 * size's first row. */
summary halo_measure(const domain *grid, enum mode mode, int samples, int *steps, double *residual);

#endif
