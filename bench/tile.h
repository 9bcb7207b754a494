/* One rank's part of a periodic grid of doubles with one layer of ghosts, and the kernels that a
 * stencil code has for it. Two dimensions are three with one plane and no ghosts above or below. */
#ifndef BENCH_TILE_H
#define BENCH_TILE_H

#include <stdbool.h>
#include <stddef.h>

#ifdef __cplusplus
#define TILE_FN static inline __attribute__((host, device))
extern "C" {
#else
#define TILE_FN static inline
#endif

enum { MOST_BOXES = 26 };

typedef struct tile {
    int sizes[3], owned[3], starts[3];
} tile;

typedef struct box {
    int starts[3], counts[3];
    int first; /* in the packed buffer */
} box;

typedef struct boxes {
    int count, cells, largest;
    box at[MOST_BOXES];
} boxes;

TILE_FN size_t tile_cell(const tile *part, int z, int y, int x)
{
    return ((size_t)z * (size_t)part->sizes[1] + (size_t)y) * (size_t)part->sizes[2] + (size_t)x;
}

TILE_FN int box_cells(const box *each)
{
    return each->counts[0] * each->counts[1] * each->counts[2];
}

TILE_FN void box_move(const tile *part, const box *each, int k, double *field, double *packed,
                      bool unpacks)
{
    const int row = k / each->counts[2];
    double *cell = field + tile_cell(part, each->starts[0] + row / each->counts[1],
                                     each->starts[1] + row % each->counts[1],
                                     each->starts[2] + k % each->counts[2]);
    if (unpacks)
        *cell = packed[each->first + k];
    else
        packed[each->first + k] = *cell;
}

TILE_FN double five_points(const double *at, ptrdiff_t row)
{
    return 0.25 * (at[-1] + at[1] + at[-row] + at[row]);
}

TILE_FN double all_27_points(const double *at, ptrdiff_t row, ptrdiff_t plane)
{
    double sum = 0;
    for (int z = -1; z <= 1; z++)
        for (int y = -1; y <= 1; y++)
            for (int x = -1; x <= 1; x++)
                sum += at[z * plane + y * row + x];
    return sum * (1.0 / 27);
}

/* Conjugate gradients for the 5-point operator, shifted so that it is definite on a torus. */
enum solver_stage { SOLVER_APPLY, SOLVER_UPDATE, SOLVER_TURN };
enum solver_scalar { SOLVER_CURVATURE, SOLVER_RESIDUAL, SOLVER_FORMER, SOLVER_SCALARS };

typedef struct solver_vectors {
    double *direction, *residual, *solution, *product;
    double *scalars;
} solver_vectors;

TILE_FN double solver_ratio(double above, double below)
{
    return below > 0 ? above / below : 0;
}

/* Returns the cell's part of the stage's sum, which is the scalar with the stage's number. */
TILE_FN double solver_cell(solver_vectors v, enum solver_stage stage, size_t at, ptrdiff_t row)
{
    if (stage == SOLVER_APPLY) {
        v.product[at] = 4.001 * v.direction[at] - 4 * five_points(v.direction + at, row);
        return v.product[at] * v.direction[at];
    }
    if (stage == SOLVER_TURN) {
        v.direction[at] =
            v.residual[at] +
            v.direction[at] * solver_ratio(v.scalars[SOLVER_RESIDUAL], v.scalars[SOLVER_FORMER]);
        return 0;
    }
    const double length = solver_ratio(v.scalars[SOLVER_FORMER], v.scalars[SOLVER_CURVATURE]);
    v.solution[at] += length * v.direction[at];
    v.residual[at] -= length * v.product[at];
    return v.residual[at] * v.residual[at];
}

/* Once in each stage, it clears a sum that the stage does not use. */
TILE_FN void solver_tidy(double *scalars, enum solver_stage stage)
{
    if (stage == SOLVER_APPLY) {
        scalars[SOLVER_FORMER] = scalars[SOLVER_RESIDUAL];
        scalars[SOLVER_RESIDUAL] = 0;
    }
    if (stage == SOLVER_TURN)
        scalars[SOLVER_CURVATURE] = 0;
}

/* One kernel each, in stream order. The arguments must live until it has run. */
struct harness;
void tile_relax(struct harness *stream, const tile *part, double *to, const double *from);
void tile_pack(struct harness *stream, const tile *part, const boxes *list, double *field,
               double *packed, bool unpacks);
void tile_solve(struct harness *stream, const tile *part, solver_vectors vectors,
                enum solver_stage stage);

/* The same on a GPU's stream. They return the runtime's error. */
int tile_gpu_relax(void *stream, const tile *part, double *to, const double *from);
int tile_gpu_pack(void *stream, const tile *part, const boxes *list, double *field, double *packed,
                  bool unpacks);
int tile_gpu_solve(void *stream, const tile *part, solver_vectors vectors, enum solver_stage stage);

#ifdef __cplusplus
}
#endif

#endif
