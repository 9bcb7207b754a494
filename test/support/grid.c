/* Makes a grid's halo, and checks its fields against a model. */
#include "grid.h"

#include <stdlib.h>
#include <string.h>

#include "harness/pattern.h"
#include "harness/user-kernel.h"

static int queue_dimensions, queue_ranks[MOST_DIMENSIONS], queue_periodic[MOST_DIMENSIONS];

void reopen_as_grid(int dimensions, unsigned periodic, MPI_Info info)
{
    MPI_Comm cart;
    queue_dimensions = dimensions;
    for (int d = 0; d < dimensions; d++) {
        queue_ranks[d] = 0;
        queue_periodic[d] = (int)(periodic >> d & 1);
    }
    MPI_Dims_create(size, dimensions, queue_ranks);
    MPI_Cart_create(MPI_COMM_WORLD, dimensions, queue_ranks, queue_periodic, 0, &cart);
    reopen_on(cart, info);
}

static int extent(const grid_plan *plan, int d, int place)
{
    return plan->least[d] + (place * 5 + d) % (plan->uneven + 1);
}

tile grid_tile(const grid *self, int owner)
{
    const grid_plan *plan = &self->plan;
    tile part = {.cells = 1};
    for (int d = plan->dimensions - 1, rest = owner; d >= 0; rest /= self->ranks[d--]) {
        const int place = rest % self->ranks[d], padding = (owner + d) % (plan->padding + 1);
        for (int before = 0; before < place; before++)
            part.origin[d] += extent(plan, d, before);
        part.owned[d] = extent(plan, d, place);
        part.starts[d] = plan->below[d] + padding / 2;
        part.sizes[d] = plan->below[d] + part.owned[d] + plan->above[d] + padding;
        part.cells *= (size_t)part.sizes[d];
    }
    return part;
}

static size_t number_bytes(const grid_plan *plan)
{
    int bytes;
    MPI_Type_size(plan->type, &bytes);
    return (size_t)bytes;
}

grid_plan grid_cube(int side, int width)
{
    return (grid_plan){.order = MPI_ORDER_C,
                       .corners = 1,
                       .fields = 1,
                       .least = {side, side, side, side},
                       .below = {width, width, width, width},
                       .above = {width, width, width, width},
                       .type = MPI_DOUBLE,
                       .numbers = 1};
}

grid_plan grid_random_plan(uint64_t *seed, int dimensions)
{
    const int longest[] = {0, 9, 700, 30, 7};
    const MPI_Datatype types[] = {MPI_DOUBLE, MPI_FLOAT, MPI_SHORT, MPI_SIGNED_CHAR};
    grid_plan plan = {.order = draw(seed, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN};
    plan.corners = (int)draw(seed, 2);
    plan.fields = 1 + (int)draw(seed, 3);
    plan.uneven = (int)draw(seed, 3);
    plan.padding = (int)draw(seed, 4);
    plan.type = types[draw(seed, COUNT_OF(types))];
    plan.numbers = draw(seed, 2) ? 1 : 2 + (int)draw(seed, 4);
    plan.memory =
        draw(seed, 2) ? HARNESS_NATIVE : (enum harness_memory)draw(seed, HARNESS_POOL + 1);
    plan.skew = draw(seed, 4) ? 0 : draw(seed, 16);
    const int long_side = (int)draw(seed, (uint64_t)dimensions);
    for (int d = 0; d < dimensions; d++) {
        plan.least[d] = 1 + (int)draw(seed, d == long_side ? (uint64_t)longest[dimensions] : 5);
        const uint64_t widths = plan.least[d] < 3 ? (uint64_t)plan.least[d] + 1 : 3;
        plan.below[d] = (int)draw(seed, widths);
        plan.above[d] = draw(seed, 2) ? plan.below[d] : (int)draw(seed, widths);
    }
    return plan;
}

grid grid_create(grid_plan plan)
{
    grid self = {.plan = plan};
    self.plan.dimensions = queue_dimensions;
    for (int d = 0; d < queue_dimensions; d++) {
        self.ranks[d] = queue_ranks[d];
        self.plan.periodic[d] = queue_periodic[d];
        for (int place = 0; place < self.ranks[d]; place++)
            self.global[d] += extent(&plan, d, place);
    }
    self.mine = grid_tile(&self, rank);
    self.bytes = self.mine.cells * (size_t)plan.numbers * number_bytes(&plan);
    for (int i = 0; i < plan.fields; i++)
        self.fields[i] = alloc_memory(plan.memory, self.bytes + plan.skew) + plan.skew;

    MPI_Datatype cell;
    MPI_Type_contiguous(plan.numbers, plan.type, &cell);
    MPI_Type_commit(&cell);
    OK(MPIX_GpuHalo_create_grid(queue_dimensions, self.mine.sizes, self.mine.owned,
                                self.mine.starts, plan.order, plan.below, plan.above, plan.corners,
                                plan.numbers > 1 ? cell : plan.type, plan.fields, MPI_INFO_NULL,
                                QUEUE, &self.halo));
    MPI_Type_free(&cell);
    return self;
}

void grid_destroy(grid *self)
{
    if (self->halo)
        OK(MPIX_GpuHalo_free(&self->halo));
    EXPECT_DATA();
    for (int i = 0; i < self->plan.fields; i++)
        free_memory(self->plan.memory, (char *)self->fields[i] - self->plan.skew);
}

/* Small whole numbers, so that a sum is exact in every type and order. */
static int first_value(int round, int owner, int field, size_t number)
{
    return harness_pattern(((uint64_t)round * size + owner) * MOST_GRID_FIELDS + field, number) -
           128;
}

static void put(const grid_plan *plan, char *field, size_t number, int value)
{
    if (plan->type == MPI_DOUBLE)
        ((double *)field)[number] = value;
    else if (plan->type == MPI_FLOAT)
        ((float *)field)[number] = (float)value;
    else if (plan->type == MPI_SHORT)
        ((short *)field)[number] = (short)value;
    else
        ((signed char *)field)[number] = (signed char)value;
}

void grid_fill(const grid *self, int round)
{
    char *values = host_memory(self->bytes);
    for (int field = 0; field < self->plan.fields; field++) {
        for (size_t i = 0; i < self->mine.cells * (size_t)self->plan.numbers; i++)
            put(&self->plan, values, i, first_value(round, rank, field, i));
        copy_now(self->fields[field], values, self->bytes);
    }
    free(values);
}

static int fastest(const grid_plan *plan, int i)
{
    return plan->order == MPI_ORDER_FORTRAN ? i : plan->dimensions - 1 - i;
}

/* Whether the cell is a ghost that the halo serves, and if so of which global cell. */
static bool is_ghost(const grid *self, const tile *part, size_t cell, int global[])
{
    const grid_plan *plan = &self->plan;
    int outside = 0;
    for (int i = 0; i < plan->dimensions; i++) {
        const int d = fastest(plan, i), at = (int)(cell % (size_t)part->sizes[d]) - part->starts[d];
        cell /= (size_t)part->sizes[d];
        global[d] = part->origin[d] + at;
        if (at < -plan->below[d] || at >= part->owned[d] + plan->above[d] ||
            (!plan->periodic[d] && (global[d] < 0 || global[d] >= self->global[d])))
            return false;
        global[d] = (global[d] + self->global[d]) % self->global[d];
        outside += at < 0 || at >= part->owned[d];
    }
    return outside == 1 || (outside > 1 && plan->corners);
}

static bool owns(const grid *self, const tile *part, const int global[], size_t *cell)
{
    *cell = 0;
    for (int i = self->plan.dimensions - 1; i >= 0; i--) {
        const int d = fastest(&self->plan, i), at = global[d] - part->origin[d];
        if (at < 0 || at >= part->owned[d])
            return false;
        *cell = *cell * (size_t)part->sizes[d] + (size_t)(part->starts[d] + at);
    }
    return true;
}

static int combine(MPI_Op op, int own, int other)
{
    if (op == MPI_SUM)
        return own + other;
    return op == MPI_OP_NULL || op == MPI_REPLACE || (op == MPI_MIN) == (other < own) ? other : own;
}

/* Applies to this rank's values all that comes from one other rank. */
static void model(const grid *self, int round, MPI_Op op, int other, int field, int values[])
{
    const bool gathers = op == MPI_OP_NULL;
    const size_t numbers = (size_t)self->plan.numbers;
    const tile theirs = grid_tile(self, other);
    const tile *ghosts = gathers ? &self->mine : &theirs, *owner = gathers ? &theirs : &self->mine;
    int global[MOST_DIMENSIONS];
    for (size_t ghost = 0, cell; ghost < ghosts->cells; ghost++) {
        if (!is_ghost(self, ghosts, ghost, global) || !owns(self, owner, global, &cell))
            continue;
        const size_t to = gathers ? ghost : cell, from = gathers ? cell : ghost;
        for (size_t i = 0; i < numbers; i++)
            values[to * numbers + i] = combine(
                op, values[to * numbers + i], first_value(round, other, field, from * numbers + i));
    }
}

void grid_check(const grid *self, int round, MPI_Op op)
{
    const size_t count = self->mine.cells * (size_t)self->plan.numbers;
    int *values = host_memory(count * sizeof *values);
    char *wanted = host_memory(self->bytes);
    for (int field = 0; field < self->plan.fields; field++) {
        for (size_t i = 0; i < count; i++)
            values[i] = first_value(round, rank, field, i);
        for (int other = 0; other < size && !(self->left_out >> field & 1); other++)
            model(self, round, op, other, field, values);
        for (size_t i = 0; i < count; i++)
            put(&self->plan, wanted, i, values[i]);
        EXPECT_BYTES(self->fields[field], wanted, self->bytes);
    }
    free(values);
    free(wanted);
}

static void exchange_in_stream(MPIX_GpuHalo halo, void *const fields[], MPI_Op op, bool split)
{
    if (op == MPI_OP_NULL)
        OK((split ? MPIX_GpuHalo_start_gather : MPIX_GpuHalo_gather)(halo, fields));
    else
        OK((split ? MPIX_GpuHalo_start_scatter : MPIX_GpuHalo_scatter)(halo, fields, op));
    if (split)
        OK(MPIX_GpuHalo_wait(halo));
}

static void exchange_in_kernel(MPIX_GpuHalo halo, void *const fields[], MPI_Op op)
{
    user_kernel kernel = {.scope = on_gpu() ? SCOPE_BLOCK : SCOPE_THREAD,
                          .rounds = 1,
                          .answer = (int *)alloc_memory(HARNESS_PINNED, sizeof(int))};
    OK(op == MPI_OP_NULL ? MPIX_GpuHalo_get_device_gather(halo, fields, &kernel.receive)
                         : MPIX_GpuHalo_get_device_scatter(halo, fields, op, &kernel.receive));
    *kernel.answer = -1;
    user_kernel_launch(stream, kernel);
    EXPECT_DATA();
    assert_int_equal(*kernel.answer, 0);
    free_memory(HARNESS_PINNED, (char *)kernel.answer);
}

void halo_exchange(MPIX_GpuHalo halo, void *const fields[], MPI_Op op, enum halo_way way)
{
    /* The check of the order wants a kernel on all neighbours or on none. */
    if (way == HALO_IN_KERNEL && !getenv("MPIX_GPU_CHECK")) {
        exchange_in_kernel(halo, fields, op);
    } else if (way == HALO_IN_GRAPH && on_gpu()) {
        harness_capture(stream);
        exchange_in_stream(halo, fields, op, false);
        void *graph = harness_capture_end(stream);
        harness_replay(stream, graph);
        EXPECT_DATA();
        harness_graph_free(stream, graph);
    } else {
        exchange_in_stream(halo, fields, op, way == HALO_SPLIT);
    }
}

void expect_one_launch(MPIX_GpuHalo halo, void *const fields[])
{
    const long long before = info_number(QUEUE, rank, "launches");
    OK(MPIX_GpuHalo_gather(halo, fields));
    const long long launches = info_number(QUEUE, rank, "launches") - before;
    if (!getenv("MPIX_GPU_CHECK"))
        assert_in_range(launches, 1, info_is(QUEUE, rank, "wait", "stream") ? 2 : 1);
}
