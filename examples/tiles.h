// A grid that is cut into a tile for each rank, with one layer of ghosts around it.
#ifndef EXAMPLES_TILES_H
#define EXAMPLES_TILES_H

#include <cinttypes>
#include <cstring>

#include "portable.h"

static const int ones[] = {1, 1, 1};

template <int DIMS> struct tile {
    MPI_Comm comm;
    int rank, side, cells;
    int sizes[DIMS], owned[DIMS], origin[DIMS];

    // Starts MPI and picks a GPU.
    tile(int grid_side, bool periodic) : side(grid_side), cells(1)
    {
        int size, ranks[DIMS] = {}, place[DIMS];
        const int periods[] = {periodic, periodic, periodic};
        MPI_Init(nullptr, nullptr);
        MPI_Comm_size(MPI_COMM_WORLD, &size);
        MPI_Dims_create(size, DIMS, ranks);
        MPI_Cart_create(MPI_COMM_WORLD, DIMS, ranks, periods, 0, &comm);
        MPI_Comm_rank(comm, &rank);
        MPI_Cart_coords(comm, rank, DIMS, place);
        if (2 * ranks[0] > side)
            die("there are too many ranks for this grid");
        for (int d = 0; d < DIMS; d++) {
            origin[d] = side * place[d] / ranks[d];
            owned[d] = side * (place[d] + 1) / ranks[d] - origin[d];
            sizes[d] = owned[d] + 2;
            cells *= sizes[d];
        }
        open_device(rank);
    }

    // Returns a cell's index in the whole grid, or -1 for a ghost.
    ANYWHERE int global(int cell) const
    {
        int number = 0;
        for (int d = DIMS - 1, scale = 1; d >= 0; cell /= sizes[d--], scale *= side) {
            const int at = cell % sizes[d] - 1;
            if (at < 0 || at == owned[d])
                return -1;
            number += (origin[d] + at) * scale;
        }
        return number;
    }

    // The checksum covers every bit of every owned cell, and is the same for any number of ranks.
    void report(const char *what, const double *field) const
    {
        const std::vector<double> values = to_host(field, cells);
        double sum = 0, total;
        std::uint64_t hash = 0, checksum, bits;
        for (int cell = 0; cell < cells; cell++) {
            if (global(cell) < 0)
                continue;
            std::memcpy(&bits, &values[cell], sizeof bits);
            sum += values[cell];
            hash += (bits ^ bits >> 32) * (2 * static_cast<std::uint64_t>(global(cell)) + 1);
        }
        MPI_Reduce(&sum, &total, 1, MPI_DOUBLE, MPI_SUM, 0, comm);
        MPI_Reduce(&hash, &checksum, 1, MPI_UINT64_T, MPI_SUM, 0, comm);
        if (rank == 0)
            std::printf("%s %.8g, checksum %016" PRIx64 "\n", what, total, checksum);
    }
};

#endif
