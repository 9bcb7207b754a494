/* A tile's kernels on a host queue, and the choice between those and a GPU's. */
#include "tile.h"

#include "harness/harness.h"

typedef struct job {
    const tile *part;
    const boxes *list;
    double *field, *other;
    bool unpacks;
} job;

static void host_relax(const void *argument)
{
    const job *work = argument;
    const tile *part = work->part;
    const ptrdiff_t row = part->sizes[2], plane = row * part->sizes[1];
    for (int z = part->starts[0]; z < part->starts[0] + part->owned[0]; z++)
        for (int y = 1; y <= part->owned[1]; y++)
            for (size_t at = tile_cell(part, z, y, 1), end = at + (size_t)part->owned[2]; at < end;
                 at++)
                work->other[at] = part->starts[0] ? all_27_points(work->field + at, row, plane)
                                                  : five_points(work->field + at, row);
}

static void host_pack(const void *argument)
{
    const job *work = argument;
    for (const box *each = work->list->at; each < work->list->at + work->list->count; each++)
        for (int k = 0; k < box_cells(each); k++)
            box_move(work->part, each, k, work->field, work->other, work->unpacks);
}

void tile_relax(harness *stream, const tile *part, double *to, const double *from)
{
    if (stream->kind == MPIX_GPU_STREAM_HOST)
        harness_call(stream, host_relax, &(job){part, NULL, (double *)from, to, false},
                     sizeof(job));
#ifdef MG_WITH_GPU
    else if (tile_gpu_relax(stream->stream, part, to, from))
        harness_die("mpix-gpu-bench: cannot launch the stencil");
#endif
}

void tile_pack(harness *stream, const tile *part, const boxes *list, double *field, double *packed,
               bool unpacks)
{
    if (stream->kind == MPIX_GPU_STREAM_HOST)
        harness_call(stream, host_pack, &(job){part, list, field, packed, unpacks}, sizeof(job));
#ifdef MG_WITH_GPU
    else if (tile_gpu_pack(stream->stream, part, list, field, packed, unpacks))
        harness_die("mpix-gpu-bench: cannot launch the packing kernel");
#endif
}

typedef struct solver_job {
    const tile *part;
    solver_vectors vectors;
    enum solver_stage stage;
} solver_job;

static void host_solve(const void *argument)
{
    const solver_job *work = argument;
    const tile *part = work->part;
    double sum = 0;
    solver_tidy(work->vectors.scalars, work->stage);
    for (int y = 1; y <= part->owned[1]; y++)
        for (int x = 1; x <= part->owned[2]; x++)
            sum +=
                solver_cell(work->vectors, work->stage, tile_cell(part, 0, y, x), part->sizes[2]);
    if (work->stage != SOLVER_TURN)
        work->vectors.scalars[work->stage] += sum;
}

void tile_solve(harness *stream, const tile *part, solver_vectors vectors, enum solver_stage stage)
{
    if (stream->kind == MPIX_GPU_STREAM_HOST)
        harness_call(stream, host_solve, &(solver_job){part, vectors, stage}, sizeof(solver_job));
#ifdef MG_WITH_GPU
    else if (tile_gpu_solve(stream->stream, part, vectors, stage))
        harness_die("mpix-gpu-bench: cannot launch the solver");
#endif
}
