// Diffusion in a periodic box, by a 27-point stencil. The interior is computed while the halo is on
// its way, and the cells that need ghosts afterwards.
#include <utility>

#include "tiles.h"

static void diffuse(const tile<3> &grid, double *next, const double *u, bool rim)
{
    const int nz = grid.owned[0], ny = grid.owned[1], nx = grid.owned[2];
    const int row = grid.sizes[2], plane = row * grid.sizes[1];
    for_each(nz * ny * nx, [=] KERNEL(int i) {
        const int z = i / nx / ny + 1, y = i / nx % ny + 1, x = i % nx + 1;
        if (rim != (z == 1 || z == nz || y == 1 || y == ny || x == 1 || x == nx))
            return;
        const int at = z * plane + y * row + x;
        double sum = 0;
        for (int k = 0; k < 27; k++)
            sum += u[at + (k / 9 - 1) * plane + (k / 3 % 3 - 1) * row + k % 3 - 1];
        next[at] = sum / 27;
    });
}

int main()
{
    const tile<3> grid(35, true);
    double *u = allocate(grid.cells), *next = allocate(grid.cells);
    MPIX_GpuHalo halo;
    MPIX_GpuQueue_create(grid.comm, STREAM_KIND, stream, MPI_INFO_NULL, &queue);
    MPIX_GpuHalo_create_grid(3, grid.sizes, grid.owned, ones, MPI_ORDER_C, ones, ones, 1,
                             MPI_DOUBLE, 1, MPI_INFO_NULL, queue, &halo);
    for_each(grid.cells, [=] KERNEL(int cell) { u[cell] = grid.global(cell) % 1009 == 0; });

    for (int step = 0; step < 40; step++) {
        void *fields[] = {u};
        MPIX_GpuHalo_start_gather(halo, fields);
        diffuse(grid, next, u, false);
        MPIX_GpuHalo_wait(halo);
        diffuse(grid, next, u, true);
        std::swap(u, next);
    }
    MPIX_GpuHalo_free(&halo);
    MPIX_GpuQueue_free(&queue);
    grid.report("mass", u);
    return MPI_Finalize();
}
