// Jacobi's method for the heat in a plate, in plain MPI: the CPU waits for the GPU in every step.
// jacobi.cu is the same program with a halo, and without those waits.
#include <utility>

#include "tiles.h"

int main()
{
    const tile<2> grid(101, false);
    const int rows = grid.owned[0], columns = grid.owned[1], row = grid.sizes[1];
    double *u = allocate(grid.cells), *next = allocate(grid.cells);
    if (grid.origin[0] == 0) // the ghosts beyond the top edge are hot, and the other edges cold
        for_each(row, [=] KERNEL(int x) { u[x] = next[x] = 1; });

    int peers[4]; // up, down, left, right
    MPI_Cart_shift(grid.comm, 0, 1, &peers[0], &peers[1]);
    MPI_Cart_shift(grid.comm, 1, 1, &peers[2], &peers[3]);
    const int longest = grid.side;
    double *out = allocate(4 * longest, true), *in = allocate(4 * longest, true);
    const auto copy_edges = [&](double *field, double *packed, int ghosts) {
        const int open = (peers[0] == MPI_PROC_NULL) | (peers[1] == MPI_PROC_NULL) << 1 |
                         (peers[2] == MPI_PROC_NULL) << 2 | (peers[3] == MPI_PROC_NULL) << 3;
        for_each(4 * longest, [=] KERNEL(int i) {
            const int edge = i / longest, k = i % longest + 1;
            const int line = edge % 2 ? (edge < 2 ? rows : columns) + ghosts : 1 - ghosts;
            const int at = edge < 2 ? line * row + k : k * row + line;
            if (k <= (edge < 2 ? columns : rows) && !(open >> edge & 1))
                (ghosts ? field[at] : packed[i]) = ghosts ? packed[i] : field[at];
        });
    };

    for (int step = 0; step < 300; step++) {
        MPI_Request requests[8];
        MPI_Status statuses[8];
        copy_edges(u, out, 0);
        synchronize();
        for (int edge = 0, first = 0; edge < 4; edge++, first += longest) {
            const int count = edge < 2 ? columns : rows;
            MPI_Irecv(in + first, count, MPI_DOUBLE, peers[edge], edge ^ 1, grid.comm,
                      &requests[edge]);
            MPI_Isend(out + first, count, MPI_DOUBLE, peers[edge], edge, grid.comm,
                      &requests[4 + edge]);
        }
        MPI_Waitall(8, requests, statuses);
        copy_edges(u, in, 1);
        for_each(rows * columns, [=] KERNEL(int i) {
            const int at = (i / columns + 1) * row + i % columns + 1;
            next[at] = 0.25 * (u[at - 1] + u[at + 1] + u[at - row] + u[at + row]);
        });
        std::swap(u, next);
    }
    synchronize();
    grid.report("heat", u);
    return MPI_Finalize();
}
