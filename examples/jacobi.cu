// Jacobi's method for the heat in a plate, with a halo: the CPU waits only at the end.
// jacobi-mpi.cu is the same in plain MPI.
#include <utility>

#include "tiles.h"

int main()
{
    const tile<2> grid(101, false);
    const int rows = grid.owned[0], columns = grid.owned[1], row = grid.sizes[1];
    double *u = allocate(grid.cells), *next = allocate(grid.cells);
    if (grid.origin[0] == 0) // the ghosts beyond the top edge are hot, and the other edges cold
        for_each(row, [=] KERNEL(int x) { u[x] = next[x] = 1; });

    MPIX_GpuHalo halo;
    MPIX_GpuQueue_create(grid.comm, STREAM_KIND, stream, MPI_INFO_NULL, &queue);
    MPIX_GpuHalo_create_grid(2, grid.sizes, grid.owned, ones, MPI_ORDER_C, ones, ones, 0,
                             MPI_DOUBLE, 1, MPI_INFO_NULL, queue, &halo);

    for (int step = 0; step < 300; step++) {
        void *fields[] = {u};
        MPIX_GpuHalo_gather(halo, fields);
        for_each(rows * columns, [=] KERNEL(int i) {
            const int at = (i / columns + 1) * row + i % columns + 1;
            next[at] = 0.25 * (u[at - 1] + u[at + 1] + u[at - row] + u[at + row]);
        });
        std::swap(u, next);
    }
    MPIX_GpuHalo_free(&halo);
    MPIX_GpuQueue_free(&queue);
    grid.report("heat", u);
    return MPI_Finalize();
}
