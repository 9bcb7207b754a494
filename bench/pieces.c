/* A field of small patches, as on an adaptive grid. The right half of some rows of each patch goes
 * to the left half of the same patch on another rank. */
#include "pieces.h"

#include <stdlib.h>

enum { ROWS = 8, LEAST_ROWS = 4, WIDTH = 2, COLUMNS = 2 * WIDTH, PATCH = ROWS * COLUMNS };
enum { MOST_CREATIONS = 3 };

typedef struct patches {
    const call_row *row;
    int count;
    MPIX_GpuHaloPiece *owned, *ghosts;
    void *field;
    MPIX_GpuHalo halo;
} patches;

/* The pieces differ, so that no one stride describes them all. */
static int rows_of(size_t patch)
{
    return LEAST_ROWS + (int)(patch % (ROWS - LEAST_ROWS + 1));
}

/* The patches go to the other ranks in turn. */
static int peer_of(const call_row *row, size_t patch, bool ghost)
{
    const int distance = row->ranks > 1 ? 1 + (int)(patch % (size_t)(row->ranks - 1)) : 0;
    return (row->rank + (ghost ? row->ranks - distance : distance)) % row->ranks;
}

static MPIX_GpuHaloPiece *make_pieces(const call_row *row, bool ghost)
{
    MPIX_GpuHaloPiece *pieces = harness_calloc(row->size, sizeof *pieces);
    MPI_Datatype halves[ROWS + 1];
    for (int rows = LEAST_ROWS; rows <= ROWS; rows++)
        MPI_Type_vector(rows, WIDTH, COLUMNS, MPI_DOUBLE, &halves[rows]);
    for (size_t i = 0; i < row->size; i++) {
        const MPI_Aint start = (MPI_Aint)((i * PATCH + (ghost ? 0 : WIDTH)) * sizeof(double));
        pieces[i].rank = peer_of(row, i, ghost);
        MPI_Type_create_hindexed_block(1, 1, &start, halves[rows_of(i)], &pieces[i].type);
        MPI_Type_commit(&pieces[i].type);
    }
    for (int rows = LEAST_ROWS; rows <= ROWS; rows++)
        MPI_Type_free(&halves[rows]);
    return pieces;
}

static void free_pieces(MPIX_GpuHaloPiece *pieces, int count)
{
    for (int i = 0; i < count; i++)
        MPI_Type_free(&pieces[i].type);
    free(pieces);
}

static double value_of(const call_row *row, size_t cell, bool exchanged)
{
    const size_t patch = cell / PATCH;
    const bool arrived =
        exchanged && cell % COLUMNS < WIDTH && (int)(cell % PATCH / COLUMNS) < rows_of(patch);
    return arrived ? (double)(cell + WIDTH) * row->ranks + peer_of(row, patch, true)
                   : (double)cell * row->ranks + row->rank;
}

static char *make_field(const call_row *row)
{
    const size_t cells = row->size * PATCH;
    double *values = harness_calloc(cells, sizeof *values);
    for (size_t i = 0; i < cells; i++)
        values[i] = value_of(row, i, false);
    char *field = call_upload(row, values, cells * sizeof *values);
    free(values);
    return field;
}

static size_t count_wrong(const patches *self)
{
    const size_t cells = self->row->size * PATCH;
    double *values = call_download(self->row, self->field, cells * sizeof *values);
    size_t wrong = 0;
    for (size_t i = 0; i < cells; i++)
        wrong += values[i] != value_of(self->row, i, true);
    free(values);
    return wrong;
}

/* Returns the microseconds of the slowest rank. */
static double create(patches *self)
{
    if (self->halo)
        MPIX_GpuHalo_free(&self->halo);
    harness_sync(self->row->stream);
    harness_barrier(self->row->comm);
    const double start = MPI_Wtime();
    MPIX_GpuHalo_create_pieces(self->count, self->owned, self->count, self->ghosts, 1,
                               MPI_INFO_NULL, self->row->stream->queue, &self->halo);
    double time = (MPI_Wtime() - start) * 1e6;
    harness_allreduce(&time, 1, MPI_DOUBLE, MPI_MAX);
    return time;
}

static void gather(void *context)
{
    const patches *self = context;
    MPIX_GpuHalo_gather(self->halo, &self->field);
}

static summary time_creation(call_row *row, patches *self)
{
    double times[MOST_CREATIONS];
    const int samples = row->samples < MOST_CREATIONS ? row->samples : MOST_CREATIONS;
    for (int i = 0; i < samples; i++)
        times[i] = create(self);
    row->steps = 1;
    gather(self);
    return summarise(times, samples);
}

summary pieces_measure(call_row *row)
{
    patches self = {row, (int)row->size, make_pieces(row, false), make_pieces(row, true),
                    .field = make_field(row)};
    if (row->mode == MODE_HALO)
        create(&self);
    const summary time =
        row->mode == MODE_HALO ? call_time(row, gather, &self) : time_creation(row, &self);
    call_verify(row, count_wrong(&self));
    MPIX_GpuHalo_free(&self.halo);
    free_pieces(self.owned, self.count);
    free_pieces(self.ghosts, self.count);
    harness_free(row->stream, HARNESS_NATIVE, self.field);
    return time;
}
