// Conjugate gradients for Poisson's equation on a plate. The dot products stay on the GPU, and the
// CPU waits only to see whether the residual is small enough.
#include "poisson.h"

enum { CHECK_EVERY = 25 };

int main()
{
    const tile<2> grid(SIDE, false);
    const int cells = grid.cells;
    double *x = allocate(cells), *r = allocate(cells), *p = allocate(cells), *q = allocate(cells);
    // Each iteration has its own two dot products, r.r and then p.q, so that none needs clearing.
    double *const dots = allocate(2 * MOST_ITERATIONS + 1);

    MPIX_GpuHalo halo;
    MPIX_GpuQueue_create(grid.comm, STREAM_KIND, stream, MPI_INFO_NULL, &queue);
    MPIX_GpuHalo_create_grid(2, grid.sizes, grid.owned, ones, MPI_ORDER_C, ones, ones, 0,
                             MPI_DOUBLE, 1, MPI_INFO_NULL, queue, &halo);
    void *fields[] = {p};

    // The right-hand side is that of the known solution.
    for_each(cells, [=] KERNEL(int i) { p[i] = solution(grid, i); });
    MPIX_GpuHalo_gather(halo, fields);
    sum_each(cells, dots, [=] KERNEL(int i) {
        r[i] = product(grid, p, i);
        return r[i] * r[i];
    });
    MPIX_GpuAllreduce(MPI_IN_PLACE, dots, 1, MPI_DOUBLE, MPI_SUM, queue);
    for_each(cells, [=] KERNEL(int i) { p[i] = r[i]; });

    int iterations = 0;
    for (double *dot = dots; iterations < MOST_ITERATIONS; dot += 2) {
        MPIX_GpuHalo_gather(halo, fields);
        sum_each(cells, dot + 1, [=] KERNEL(int i) {
            q[i] = product(grid, p, i);
            return p[i] * q[i];
        });
        MPIX_GpuAllreduce(MPI_IN_PLACE, dot + 1, 1, MPI_DOUBLE, MPI_SUM, queue);
        sum_each(cells, dot + 2, [=] KERNEL(int i) {
            x[i] += dot[0] / dot[1] * p[i];
            r[i] -= dot[0] / dot[1] * q[i];
            return r[i] * r[i];
        });
        MPIX_GpuAllreduce(MPI_IN_PLACE, dot + 2, 1, MPI_DOUBLE, MPI_SUM, queue);
        for_each(cells, [=] KERNEL(int i) { p[i] = r[i] + dot[2] / dot[0] * p[i]; });

        // Every rank has the same bits, so all stop together.
        if (++iterations % CHECK_EVERY == 0) {
            MPIX_GpuQueue_wait(queue);
            if (to_host(dot + 2, 1)[0] < 1e-22)
                break;
        }
    }
    MPIX_GpuHalo_free(&halo);
    MPIX_GpuQueue_free(&queue);

    const bool solved = report_error(grid, x, iterations);
    MPI_Finalize();
    return solved ? 0 : 1;
}
