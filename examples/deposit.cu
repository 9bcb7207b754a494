// Particles swing about their home cells in a periodic plane, and deposit charge and current on the
// four nearest cells. What lands on ghosts is added to their owners by one scatter of both fields.
#include "tiles.h"

enum { PARTICLES_IN_A_CELL = 4, STEPS = 30 };

// Returns a particle's offset, between -1 and 1 cells. It is a multiple of 1/16, so sums are exact.
ANYWHERE static double swing(int particle, int speed, int step)
{
    return (std::abs((particle % 61 * speed + step) % 60 - 30) - 15) / 16.0;
}

int main()
{
    const tile<2> grid(67, true);
    const int row = grid.sizes[1];
    double *charge = allocate(grid.cells), *current = allocate(grid.cells),
           *energy = allocate(grid.cells);
    void *fields[] = {charge, current};
    MPIX_GpuHalo halo;
    MPIX_GpuQueue_create(grid.comm, STREAM_KIND, stream, MPI_INFO_NULL, &queue);
    MPIX_GpuHalo_create_grid(2, grid.sizes, grid.owned, ones, MPI_ORDER_C, ones, ones, 1,
                             MPI_DOUBLE, 2, MPI_INFO_NULL, queue, &halo);

    for (int step = 0; step < STEPS; step++) {
        for_each(grid.cells, [=] KERNEL(int cell) { charge[cell] = current[cell] = 0; });
        for_each(grid.cells * PARTICLES_IN_A_CELL, [=] KERNEL(int i) {
            const int home = i / PARTICLES_IN_A_CELL;
            const int particle = grid.global(home) * PARTICLES_IN_A_CELL + i % PARTICLES_IN_A_CELL;
            if (particle < 0)
                return;
            const double x = swing(particle, 7, step), y = swing(particle, 11, step);
            const int first = home - (x < 0) - (y < 0) * row;
            const double right = x + (x < 0), down = y + (y < 0);
            for (int k = 0; k < 4; k++) {
                const int cell = first + k % 2 + k / 2 * row;
                const double share = (k % 2 ? right : 1 - right) * (k / 2 ? down : 1 - down);
                add(&charge[cell], share);
                add(&current[cell], share * (swing(particle, 7, step + 1) - x));
            }
        });
        MPIX_GpuHalo_scatter(halo, fields, MPI_SUM);
        for_each(grid.cells, [=] KERNEL(int cell) {
            energy[cell] += charge[cell] * charge[cell] + current[cell] * current[cell];
        });
    }
    MPIX_GpuHalo_free(&halo);
    MPIX_GpuQueue_free(&queue);
    grid.report("charge", charge);
    grid.report("energy", energy);
    return MPI_Finalize();
}
