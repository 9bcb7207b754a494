/* A step is an exchange and, in the cases that have one, the stencil from one field into the other,
 * or the rest of a solver's iteration.
 */
#include "halo.h"

#include "solver.h"
#include "timing.h"

enum { CHECKED_ITERATIONS = 5 };

typedef struct row {
    const domain *grid;
    enum mode mode;
    double *fields[2];
    double *packed; /* what goes out, and then what comes in */
    MPI_Datatype types[2 * MOST_BOXES];
    MPIX_GpuRequest requests[2][2 * MOST_BOXES]; /* by field */
    MPIX_GpuHalo halo;
    solver cg;
} row;

/* When it is staged, the kernels work on the pinned memory themselves, which saves two copies. */
static void exchange_by_host(const row *self, double *field)
{
    const domain *grid = self->grid;
    const int count = grid->out.count, cells = grid->out.cells;
    double *out = self->packed, *in = out + cells;
    MPI_Request requests[2 * MOST_BOXES];
    MPI_Status statuses[2 * MOST_BOXES];

    tile_pack(grid->stream, &grid->part, &grid->out, field, out, false);
    harness_sync(grid->stream);
    for (int k = 0; k < count; k++)
        MPI_Irecv(in + grid->in.at[k].first, box_cells(&grid->in.at[k]), MPI_DOUBLE, grid->from[k],
                  k, grid->comm, &requests[k]);
    for (int k = 0; k < count; k++)
        MPI_Isend(out + grid->out.at[k].first, box_cells(&grid->out.at[k]), MPI_DOUBLE, grid->to[k],
                  k, grid->comm, &requests[count + k]);
    MPI_Waitall(2 * count, requests, statuses);
    tile_pack(grid->stream, &grid->part, &grid->in, field, in, true);
}

static void pack_and_unpack(const row *self, double *field)
{
    const domain *grid = self->grid;
    tile_pack(grid->stream, &grid->part, &grid->out, field, self->packed, false);
    tile_pack(grid->stream, &grid->part, &grid->in, field, self->packed, true);
}

static void exchange_directly(const row *self, double *field)
{
    const domain *grid = self->grid;
    for (int k = 0; k < grid->out.count; k++)
        MPIX_GpuSendrecv(field, 1, self->types[k], grid->to[k], k, field, 1,
                         self->types[grid->out.count + k], grid->from[k], k, grid->stream->queue,
                         MPI_STATUS_IGNORE);
}

static void exchange(row *self, int which)
{
    void *field = self->fields[which];
    if (self->mode == MODE_MPI || self->mode == MODE_STAGED)
        exchange_by_host(self, field);
    else if (self->mode == MODE_COPY)
        pack_and_unpack(self, field);
    else if (self->mode == MODE_DIRECT)
        exchange_directly(self, field);
    else if (self->mode == MODE_EXCHANGE)
        MPIX_GpuExchange(2 * self->grid->out.count, self->requests[which], MPI_STATUSES_IGNORE);
    else if (self->halo)
        MPIX_GpuHalo_gather(self->halo, &field);
}

static void enqueue_steps(void *context, int steps)
{
    row *self = context;
    const bool relaxes = self->grid->pattern <= PATTERN_BOX;
    for (int step = 0; step < steps; step++) {
        const int from = relaxes ? step % 2 : 0;
        exchange(self, from);
        if (relaxes)
            tile_relax(self->grid->stream, &self->grid->part, self->fields[!from],
                       self->fields[from]);
        if (self->cg.grid)
            solver_iterate(&self->cg);
    }
}

static MPI_Datatype subarray(const domain *grid, const box *each)
{
    MPI_Datatype type;
    MPI_Type_create_subarray(3, grid->part.sizes, each->counts, each->starts, MPI_ORDER_C,
                             MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

static void prepare_messages(row *self)
{
    const domain *grid = self->grid;
    const int count = grid->out.count;
    for (int k = 0; k < count; k++) {
        self->types[k] = subarray(grid, &grid->out.at[k]);
        self->types[count + k] = subarray(grid, &grid->in.at[k]);
    }
    for (int which = 0; self->mode == MODE_EXCHANGE && which < 2; which++) {
        for (int k = 0; k < count; k++) {
            MPIX_GpuSend_init(self->fields[which], 1, self->types[k], grid->to[k], k,
                              grid->stream->queue, &self->requests[which][k]);
            MPIX_GpuRecv_init(self->fields[which], 1, self->types[count + k], grid->from[k], k,
                              grid->stream->queue, &self->requests[which][count + k]);
        }
        MPIX_GpuMatchall(2 * count, self->requests[which]);
    }
}

static void prepare(row *self)
{
    const domain *grid = self->grid;
    const int skipped = 3 - grid->dimensions;
    for (int which = 0; which < 2; which++)
        self->fields[which] = (double *)harness_alloc(grid->stream, HARNESS_NATIVE, grid->bytes);
    domain_fill(grid, self->fields[0]);
    harness_copy(grid->stream, (char *)self->fields[1], (char *)self->fields[0], grid->bytes);
    if (self->mode <= MODE_COPY)
        self->packed = (double *)harness_alloc(
            grid->stream, self->mode == MODE_STAGED ? HARNESS_PINNED : HARNESS_NATIVE,
            2 * (size_t)grid->out.cells * sizeof(double));
    else if (self->mode == MODE_DIRECT || self->mode == MODE_EXCHANGE)
        prepare_messages(self);
    else if (self->mode != MODE_NONE)
        MPIX_GpuHalo_create_grid(grid->dimensions, grid->part.sizes + skipped,
                                 grid->part.owned + skipped, grid->part.starts + skipped,
                                 MPI_ORDER_C, grid->below + skipped, grid->above + skipped,
                                 !pattern_is_flat(grid->pattern), MPI_DOUBLE, 1, MPI_INFO_NULL,
                                 grid->stream->queue, &self->halo);
}

static void tidy(row *self)
{
    const domain *grid = self->grid;
    if (self->halo)
        MPIX_GpuHalo_free(&self->halo);
    for (int k = 0; k < 2 * grid->out.count; k++) {
        for (int which = 0; self->mode == MODE_EXCHANGE && which < 2; which++)
            MPIX_GpuRequest_free(&self->requests[which][k]);
        if (self->mode == MODE_DIRECT || self->mode == MODE_EXCHANGE)
            MPI_Type_free(&self->types[k]);
    }
    MPIX_GpuQueue_wait(grid->stream->queue);
    if (self->cg.grid)
        solver_free(&self->cg);
    if (self->packed)
        harness_free(grid->stream, self->mode == MODE_STAGED ? HARNESS_PINNED : HARNESS_NATIVE,
                     (char *)self->packed);
    for (int which = 0; which < 2; which++)
        harness_free(grid->stream, HARNESS_NATIVE, (char *)self->fields[which]);
}

/* Every mode that communicates must get as far as the first one did. */
static void check_solver(row *self, const timing *job, double *residual)
{
    self->cg = solver_create(self->grid, self->mode, self->fields);
    run_steps(job, CHECKED_ITERATIONS);
    const double reached = solver_residual(&self->cg);
    if (self->mode == MODE_COPY || self->mode == MODE_NONE)
        return;
    *residual = *residual < 0 ? reached : *residual;
    /* A tiny grid is solved by then, and what is left is rounding. */
    const double slack = 1e-6 * *residual + 1e-9;
    if (!(reached >= *residual - slack && reached <= *residual + slack))
        harness_die("mpix-gpu-bench: the residual is %g in mode %s, and not %g", reached,
                    mode_names[self->mode], *residual);
}

summary halo_measure(const domain *grid, enum mode mode, int samples, int *steps, double *residual)
{
    row self = {.grid = grid, .mode = mode};
    const timing job = {grid->stream, grid->comm, mode == MODE_GRAPH, enqueue_steps, &self};
    prepare(&self);
    run_steps(&job, 1);
    const size_t wrong =
        mode == MODE_COPY || mode == MODE_NONE ? 0 : domain_count_wrong(grid, self.fields[0]);
    if (wrong)
        harness_die("mpix-gpu-bench: %zu ghosts are wrong in mode %s", wrong, mode_names[mode]);
    if (grid->pattern == PATTERN_CG)
        check_solver(&self, &job, residual);
    const summary time = time_steps(&job, samples, steps);
    tidy(&self);
    return time;
}
