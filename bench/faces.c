/* Exchanges the faces of 3-D fields of doubles, as halos or as a neighbourhood collective. */
#include "faces.h"

#include <stdlib.h>

enum { DIMS = 3, FACES = 2 * DIMS, MOST_FIELDS = DIMS + 1 };

static const int ones[FACES] = {1, 1, 1, 1, 1, 1};

typedef struct shape {
    int owned[DIMS], sizes[DIMS];
    size_t cells;
} shape;

typedef struct grid {
    const call_row *row;
    int ranks[DIMS], place[DIMS];
    int field_count, halo_count;
    shape shapes[MOST_FIELDS];
    void *fields[MOST_FIELDS];
    MPIX_GpuHalo halos[MOST_FIELDS];
    MPIX_GpuRequest request;
} grid;

/* As on a staggered grid, field d + 1 is one cell longer in dimension d. */
static shape shape_of(const call_row *row, int field)
{
    shape found = {.cells = 1};
    for (int d = 0; d < DIMS; d++) {
        found.owned[d] = (int)row->size + (row->mode != MODE_HALO && field == d + 1);
        found.sizes[d] = found.owned[d] + 2;
        found.cells *= (size_t)found.sizes[d];
    }
    return found;
}

/* A cell holds its number in the whole grid. Ghosts hold -1, until their face has arrived. */
static double value_of(const grid *self, int field, const int at[DIMS], bool exchanged)
{
    const int *owned = self->shapes[field].owned;
    double number = field;
    int outside = 0;
    for (int d = 0; d < DIMS; d++) {
        const int whole = self->ranks[d] * owned[d], global = self->place[d] * owned[d] + at[d] - 1;
        outside += at[d] == 0 || at[d] > owned[d];
        number = number * whole + (global < 0 ? whole - 1 : global == whole ? 0 : global);
    }
    return outside > exchanged ? -1 : number;
}

static double *values_of(const grid *self, int field, bool exchanged)
{
    const int *sizes = self->shapes[field].sizes;
    double *values = harness_calloc(self->shapes[field].cells, sizeof *values), *next = values;
    for (int z = 0; z < sizes[0]; z++)
        for (int y = 0; y < sizes[1]; y++)
            for (int x = 0; x < sizes[2]; x++)
                *next++ = value_of(self, field, (int[]){z, y, x}, exchanged);
    return values;
}

static size_t count_wrong(const grid *self, int field)
{
    const size_t cells = self->shapes[field].cells;
    double *found = call_download(self->row, self->fields[field], cells * sizeof *found);
    double *expected = values_of(self, field, true);
    size_t wrong = 0;
    for (size_t i = 0; i < cells; i++)
        wrong += found[i] != expected[i];
    free(found);
    free(expected);
    return wrong;
}

static MPI_Datatype face_type(const shape *field, int face, bool ghost)
{
    MPI_Datatype type;
    int extents[DIMS], starts[DIMS];
    for (int d = 0; d < DIMS; d++) {
        extents[d] = d == face / 2 ? 1 : field->owned[d];
        starts[d] = d != face / 2 ? 1 : face % 2 ? field->owned[d] + ghost : 1 - ghost;
    }
    MPI_Type_create_subarray(DIMS, field->sizes, extents, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

static void make_request(grid *self)
{
    const MPI_Aint displs[FACES] = {0};
    MPI_Datatype owned[FACES], ghosts[FACES];
    for (int face = 0; face < FACES; face++) {
        owned[face] = face_type(self->shapes, face, false);
        ghosts[face] = face_type(self->shapes, face, true);
    }
    MPIX_GpuNeighbor_alltoallw_init(self->fields[0], ones, displs, owned, self->fields[0], ones,
                                    displs, ghosts, self->row->stream->queue, MPI_INFO_NULL,
                                    &self->request);
    for (int face = 0; face < FACES; face++) {
        MPI_Type_free(&owned[face]);
        MPI_Type_free(&ghosts[face]);
    }
}

static void free_halos(grid *self)
{
    while (self->halo_count)
        MPIX_GpuHalo_free(&self->halos[--self->halo_count]);
}

static void make_halos(grid *self)
{
    MPIX_GpuHalo joined;
    self->halo_count = self->row->mode == MODE_HALO ? 1 : self->field_count;
    for (int i = 0; i < self->halo_count; i++)
        MPIX_GpuHalo_create_grid(DIMS, self->shapes[i].sizes, self->shapes[i].owned, ones,
                                 MPI_ORDER_C, ones, ones, 0, MPI_DOUBLE,
                                 self->field_count / self->halo_count, MPI_INFO_NULL,
                                 self->row->stream->queue, &self->halos[i]);
    if (self->row->mode != MODE_JOINED)
        return;
    MPIX_GpuHalo_join(self->halo_count, self->halos, MPI_INFO_NULL, &joined);
    free_halos(self);
    self->halos[self->halo_count++] = joined;
}

static void call(void *context)
{
    grid *self = context;
    if (self->request)
        MPIX_GpuExchange(1, &self->request, MPI_STATUSES_IGNORE);
    for (int i = 0; i < self->halo_count; i++)
        MPIX_GpuHalo_gather(self->halos[i], &self->fields[i]);
}

summary faces_measure(call_row *row)
{
    grid self = {.row = row, .field_count = row->pattern == PATTERN_STAGGERED ? MOST_FIELDS : 1};
    int periods[DIMS];
    MPI_Cart_get(row->comm, DIMS, self.ranks, periods, self.place);
    for (int i = 0; i < self.field_count; i++) {
        self.shapes[i] = shape_of(row, i);
        double *values = values_of(&self, i, false);
        self.fields[i] = call_upload(row, values, self.shapes[i].cells * sizeof *values);
        free(values);
    }
    (row->mode == MODE_EXCHANGE ? make_request : make_halos)(&self);
    const summary time = call_time(row, call, &self);
    for (int i = 0; i < self.field_count; i++)
        call_verify(row, count_wrong(&self, i));
    if (self.request)
        MPIX_GpuRequest_free(&self.request);
    free_halos(&self);
    for (int i = 0; i < self.field_count; i++)
        harness_free(row->stream, HARNESS_NATIVE, self.fields[i]);
    return time;
}
