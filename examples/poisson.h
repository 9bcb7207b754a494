// Poisson's equation on a plate, with a known solution.
#ifndef EXAMPLES_POISSON_H
#define EXAMPLES_POISSON_H

#include <cmath>

#include "tiles.h"

enum { SIDE = 101, MOST_ITERATIONS = 2000 };

// Any field that is 0 around the plate would do. A ghost gets 0.
ANYWHERE inline double solution(const tile<2> &grid, int cell)
{
    const int number = grid.global(cell), row = number / SIDE, column = number % SIDE;
    const double y = (row + 1.0) / (SIDE + 1), x = (column + 1.0) / (SIDE + 1);
    return number < 0 ? 0 : x * (1 - x) * y * (1 - y) * (1 + 3 * x * x + y);
}

// Returns one cell of the matrix times p. A ghost gets 0.
ANYWHERE inline double product(const tile<2> &grid, const double *p, int i)
{
    const int row = grid.sizes[1];
    return grid.global(i) < 0 ? 0 : 4 * p[i] - p[i - 1] - p[i + 1] - p[i - row] - p[i + row];
}

// Prints how far x is from the solution, and returns whether that is close enough.
inline bool report_error(const tile<2> &grid, const double *x, int iterations)
{
    const std::vector<double> found = to_host(x, grid.cells);
    double error = 0;
    for (int i = 0; i < grid.cells; i++)
        if (grid.global(i) >= 0)
            error += std::abs(found[i] - solution(grid, i));
    MPI_Allreduce(MPI_IN_PLACE, &error, 1, MPI_DOUBLE, MPI_SUM, grid.comm);
    error /= SIDE * SIDE;
    if (grid.rank == 0)
        std::printf("%s after %d iterations: the mean error is %.1e\n",
                    error < 1e-10 ? "solved" : "NOT solved", iterations, error);
    return error < 1e-10;
}

#endif
