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

/* One kernel each, in stream order. The arguments must live until it has run. */
struct rig;
void tile_relax(struct rig *stream, const tile *part, double *to, const double *from);
void tile_pack(struct rig *stream, const tile *part, const boxes *list, double *field,
               double *packed, bool unpacks);

/* The same on a GPU's stream. They return the runtime's error. */
int tile_gpu_relax(void *stream, const tile *part, double *to, const double *from);
int tile_gpu_pack(void *stream, const tile *part, const boxes *list, double *field, double *packed,
                  bool unpacks);

#ifdef __cplusplus
}
#endif

#endif
