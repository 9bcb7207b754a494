// Conjugate gradients for Poisson's equation on a plate. The dot products stay on the GPU, and the
// CPU waits only to see whether the residual is small enough.
#include <cmath>

#include "tiles.h"

enum { SIDE = 101, CHECK_EVERY = 25, MOST_ITERATIONS = 2000 };

// Any field that is 0 around the plate would do.
ANYWHERE static double solution(int cell)
{
    const int row = cell / SIDE, column = cell % SIDE;
    const double y = (row + 1.0) / (SIDE + 1), x = (column + 1.0) / (SIDE + 1);
    return x * (1 - x) * y * (1 - y) * (1 + 3 * x * x + y);
}

int main()
{
    const tile<2> grid(SIDE, false);
    const int cells = grid.cells, row = grid.sizes[1];
    double *x = allocate(cells), *r = allocate(cells), *p = allocate(cells), *q = allocate(cells);
    // Each iteration has its own two dot products, r.r and then p.q, so that none needs clearing.
    double *const dots = allocate(2 * MOST_ITERATIONS + 1);

    MPIX_GpuHalo halo;
    MPIX_GpuQueue_create(grid.comm, STREAM_KIND, stream, MPI_INFO_NULL, &queue);
    MPIX_GpuHalo_create_grid(2, grid.sizes, grid.owned, ones, MPI_ORDER_C, ones, ones, 0,
                             MPI_DOUBLE, 1, MPI_INFO_NULL, queue, &halo);
    void *fields[] = {p};

    // The right-hand side is that of the known solution.
    for_each(cells,
             [=] KERNEL(int i) { p[i] = grid.global(i) < 0 ? 0 : solution(grid.global(i)); });
    MPIX_GpuHalo_gather(halo, fields);
    sum_each(cells, dots, [=] KERNEL(int i) {
        r[i] = grid.global(i) < 0 ? 0 : 4 * p[i] - p[i - 1] - p[i + 1] - p[i - row] - p[i + row];
        return r[i] * r[i];
    });
    MPIX_GpuAllreduce(MPI_IN_PLACE, dots, 1, MPI_DOUBLE, MPI_SUM, queue);
    for_each(cells, [=] KERNEL(int i) { p[i] = r[i]; });

    int iterations = 0;
    for (double *dot = dots; iterations < MOST_ITERATIONS; dot += 2) {
        MPIX_GpuHalo_gather(halo, fields);
        sum_each(cells, dot + 1, [=] KERNEL(int i) {
            q[i] =
                grid.global(i) < 0 ? 0 : 4 * p[i] - p[i - 1] - p[i + 1] - p[i - row] - p[i + row];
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

    const std::vector<double> found = to_host(x, cells);
    double error = 0;
    for (int i = 0; i < cells; i++)
        if (grid.global(i) >= 0)
            error += std::abs(found[i] - solution(grid.global(i)));
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_SUM, grid.comm);
    error /= SIDE * SIDE;
    if (grid.rank == 0)
        std::printf("%s after %d iterations: the mean error is %.1e\n",
                    error < 1e-10 ? "solved" : "NOT solved", iterations, error);
    MPI_Finalize();
    return error < 1e-10 ? 0 : 1;
}
