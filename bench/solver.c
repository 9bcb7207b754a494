/* The halo benchmark's iteration of conjugate gradients. */
#include "solver.h"

static void sum_up(const solver *self, enum solver_scalar which)
{
    harness *stream = self->grid->stream;
    double *scalar = self->vectors.scalars + which;
    const bool staged = self->mode == MODE_STAGED;
    if (self->mode >= MODE_DIRECT)
        MPIX_GpuAllreduce(MPI_IN_PLACE, scalar, 1, MPI_DOUBLE, MPI_SUM, stream->queue);
    if (self->mode > MODE_STAGED)
        return;
    if (staged)
        harness_copy(stream, (char *)self->pinned, (char *)scalar, sizeof(double));
    harness_sync(stream);
    MPI_Allreduce(MPI_IN_PLACE, staged ? self->pinned : scalar, 1, MPI_DOUBLE, MPI_SUM,
                  self->grid->comm);
    if (staged)
        harness_copy(stream, (char *)scalar, (char *)self->pinned, sizeof(double));
}

static double *zeros(harness *stream, size_t bytes)
{
    void *memory;
    MPIX_GpuAlloc_mem((MPI_Aint)bytes, stream->queue, (void *)&memory);
    return memory;
}

solver solver_create(const domain *grid, enum mode mode, double *const fields[2])
{
    harness *stream = grid->stream;
    const solver self = {grid,
                         mode,
                         {fields[0], fields[1], zeros(stream, grid->bytes),
                          zeros(stream, grid->bytes),
                          zeros(stream, SOLVER_SCALARS * sizeof(double))},
                         (double *)harness_alloc(stream, HARNESS_PINNED, sizeof(double))};
    tile_solve(stream, &grid->part, self.vectors, SOLVER_UPDATE);
    sum_up(&self, SOLVER_RESIDUAL);
    return self;
}

void solver_iterate(const solver *self)
{
    const domain *grid = self->grid;
    tile_solve(grid->stream, &grid->part, self->vectors, SOLVER_APPLY);
    sum_up(self, SOLVER_CURVATURE);
    tile_solve(grid->stream, &grid->part, self->vectors, SOLVER_UPDATE);
    sum_up(self, SOLVER_RESIDUAL);
    tile_solve(grid->stream, &grid->part, self->vectors, SOLVER_TURN);
}

double solver_residual(const solver *self)
{
    harness_copy(self->grid->stream, (char *)self->pinned,
                 (char *)(self->vectors.scalars + SOLVER_RESIDUAL), sizeof(double));
    harness_sync(self->grid->stream);
    return *self->pinned;
}

void solver_free(const solver *self)
{
    harness *stream = self->grid->stream;
    MPIX_GpuFree_mem(self->vectors.solution, stream->queue);
    MPIX_GpuFree_mem(self->vectors.product, stream->queue);
    MPIX_GpuFree_mem(self->vectors.scalars, stream->queue);
    harness_free(stream, HARNESS_PINNED, (char *)self->pinned);
}
