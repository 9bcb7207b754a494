/* A tile's kernels on a GPU. */
#include "tile.h"

#include "harness/vendor.h"

namespace
{

enum { WIDTH = 32, HEIGHT = 8, THREADS = WIDTH * HEIGHT };

__global__ void relax_plane(double *to, const double *from, int rows, int columns)
{
    const int x = blockIdx.x * WIDTH + threadIdx.x, y = blockIdx.y * HEIGHT + threadIdx.y;
    const int at = (y + 1) * (columns + 2) + x + 1;
    if (x < columns && y < rows)
        to[at] = five_points(from + at, columns + 2);
}

__global__ void relax_block(double *to, const double *from, tile part)
{
    const int x = blockIdx.x * WIDTH + threadIdx.x, y = blockIdx.y * HEIGHT + threadIdx.y;
    const size_t at = tile_cell(&part, blockIdx.z + 1, y + 1, x + 1);
    if (x < part.owned[2] && y < part.owned[1])
        to[at] = all_27_points(from + at, part.sizes[2], part.sizes[2] * part.sizes[1]);
}

__global__ void pack(tile part, const GPU_GRID_CONSTANT boxes list, double *field, double *packed,
                     bool unpacks)
{
    const int k = blockIdx.x * THREADS + threadIdx.x;
    if (k < box_cells(&list.at[blockIdx.y]))
        box_move(&part, &list.at[blockIdx.y], k, field, packed, unpacks);
}

__global__ void solve(solver_vectors vectors, solver_stage stage, int rows, int columns)
{
    __shared__ double sums[THREADS];
    const int x = blockIdx.x * WIDTH + threadIdx.x, y = blockIdx.y * HEIGHT + threadIdx.y;
    const int thread = threadIdx.y * WIDTH + threadIdx.x;
    if (x == 0 && y == 0)
        solver_tidy(vectors.scalars, stage);
    sums[thread] = x < columns && y < rows
                       ? solver_cell(vectors, stage, (y + 1) * (columns + 2) + x + 1, columns + 2)
                       : 0;
    if (stage == SOLVER_TURN)
        return;
    for (int half = THREADS / 2; half; half /= 2) {
        __syncthreads();
        if (thread < half)
            sums[thread] += sums[thread + half];
    }
    if (thread == 0)
        atomicAdd(vectors.scalars + stage, sums[0]);
}

} // namespace

int tile_gpu_relax(void *stream, const tile *part, double *to, const double *from)
{
    const dim3 threads(WIDTH, HEIGHT);
    const dim3 blocks((part->owned[2] + WIDTH - 1) / WIDTH, (part->owned[1] + HEIGHT - 1) / HEIGHT,
                      part->owned[0]);
    if (part->starts[0])
        relax_block<<<blocks, threads, 0, (GPU(Stream_t))stream>>>(to, from, *part);
    else
        relax_plane<<<blocks, threads, 0, (GPU(Stream_t))stream>>>(to, from, part->owned[1],
                                                                   part->owned[2]);
    return GPU(GetLastError)();
}

int tile_gpu_pack(void *stream, const tile *part, const boxes *list, double *field, double *packed,
                  bool unpacks)
{
    const dim3 blocks((list->largest + THREADS - 1) / THREADS, list->count);
    pack<<<blocks, THREADS, 0, (GPU(Stream_t))stream>>>(*part, *list, field, packed, unpacks);
    return GPU(GetLastError)();
}

int tile_gpu_solve(void *stream, const tile *part, solver_vectors vectors, solver_stage stage)
{
    const dim3 blocks((part->owned[2] + WIDTH - 1) / WIDTH, (part->owned[1] + HEIGHT - 1) / HEIGHT);
    solve<<<blocks, dim3(WIDTH, HEIGHT), 0, (GPU(Stream_t))stream>>>(vectors, stage, part->owned[1],
                                                                     part->owned[2]);
    return GPU(GetLastError)();
}
