/* A grid's halo with its fields, and a model of what they must hold. The model works from global
 * coordinates, and knows nothing of messages. */
#ifndef TEST_GRID_H
#define TEST_GRID_H

#include "support.h"

enum { MOST_DIMENSIONS = 4, MOST_GRID_FIELDS = 64 };

/* The same on all ranks. Each rank owns `least` cells and up to `uneven` more, and pads its field
 * by up to `padding`. A cell is `numbers` of `type`, which is one of four: see grid.c. */
typedef struct grid_plan {
    int dimensions, order, corners, fields;
    int periodic[MOST_DIMENSIONS], least[MOST_DIMENSIONS];
    int below[MOST_DIMENSIONS], above[MOST_DIMENSIONS];
    int uneven, padding;
    MPI_Datatype type;
    int numbers;
    enum harness_memory memory;
    size_t skew;
} grid_plan;

typedef struct tile {
    int sizes[MOST_DIMENSIONS], owned[MOST_DIMENSIONS], starts[MOST_DIMENSIONS];
    int origin[MOST_DIMENSIONS];
    size_t cells;
} tile;

typedef struct grid {
    grid_plan plan;
    int ranks[MOST_DIMENSIONS], global[MOST_DIMENSIONS];
    tile mine;
    size_t bytes; /* of a field */
    MPIX_GpuHalo halo;
    void *fields[MOST_GRID_FIELDS];
    uint64_t left_out; /* a bit for each field that grid_check expects to be unchanged */
} grid;

/* One field of doubles, with corners. */
grid_plan grid_cube(int side, int width);
grid_plan grid_random_plan(uint64_t *seed, int dimensions);
/* Replaces the queue by one over a Cartesian communicator. `periodic` has a bit for each dimension.
 */
void reopen_as_grid(int dimensions, unsigned periodic, MPI_Info info);
/* On that queue, whose dimensions it takes. */
grid grid_create(grid_plan plan);
void grid_destroy(grid *self);
tile grid_tile(const grid *self, int owner);

/* Both wait for the stream. `op` is a scatter's, or MPI_OP_NULL after a gather. */
void grid_fill(const grid *self, int round);
void grid_check(const grid *self, int round, MPI_Op op);

/* A kernel takes no pageable field on a GPU, so that way is the last. */
enum halo_way { HALO_AT_ONCE, HALO_SPLIT, HALO_IN_GRAPH, HALO_IN_KERNEL, HALO_WAYS };

/* For any halo. `op` is MPI_OP_NULL for a gather. A host queue has no graphs, and makes the plain
 * call. Only a graph and a kernel wait for the stream. */
void halo_exchange(MPIX_GpuHalo halo, void *const fields[], MPI_Op op, enum halo_way way);
/* Enqueues a gather. Where streams wait for flags, its start and its wait are a launch each. */
void expect_one_launch(MPIX_GpuHalo halo, void *const fields[]);

#endif
