/* Joined halos, and fields that a call leaves out. */
#include <string.h>

#include "grid.h"

enum kind_of_part { GRID, INDEXED, PIECES, ADDRESSES, KINDS_OF_PART };
enum { MOST_PARTS = 5, MOST_LIST_FIELDS = 3, MOST_FIELDS = 256 };

/* Each field has three runs of `cells` ints. The first is owned. The second has ghosts of the
 * previous rank's, as `picked` says, and the third of the next rank's, in order. */
typedef struct list {
    enum kind_of_part kind;
    int cells, fields;
    int *memory;
} list;

/* Some cells come twice, and others never. */
static int picked(const list *self, int ghost)
{
    return (int)((long)ghost * ghost % self->cells);
}

static int *field_of(const list *self, int field)
{
    return self->memory + (size_t)field * 3 * (size_t)self->cells;
}

static size_t bytes_of(const list *self)
{
    return (size_t)self->fields * 3 * (size_t)self->cells * sizeof(int);
}

/* `indices` has four runs: the owned cells for the next and the previous rank, and the ghosts for
 * the previous and the next. */
static void create_as_pieces(const list *self, MPI_Aint indices[], MPIX_GpuHalo *halo)
{
    MPIX_GpuHaloPiece pieces[2][2 * MOST_LIST_FIELDS] = {0};
    const bool addresses = self->kind == ADDRESSES;
    for (int i = 0; i < 4 * self->cells; i++)
        indices[i] *= sizeof(int);
    for (int i = 0; i < 4 * self->fields; i++) {
        const int run = i % 4, field = i / 4;
        MPIX_GpuHaloPiece *piece = &pieces[run / 2][2 * field + run % 2];
        MPI_Aint start = 0;
        MPI_Datatype cells;
        if (addresses)
            MPI_Get_address(field_of(self, field), &start);
        *piece = (MPIX_GpuHaloPiece){run % 3 ? previous : next, .field = addresses ? -1 : field};
        MPI_Type_create_hindexed_block(self->cells, 1, indices + (size_t)run * (size_t)self->cells,
                                       MPI_INT, &cells);
        MPI_Type_create_hindexed_block(1, 1, &start, cells, &piece->type);
        MPI_Type_free(&cells);
    }
    OK(MPIX_GpuHalo_create_pieces(2 * self->fields, pieces[0], 2 * self->fields, pieces[1],
                                  addresses ? 0 : self->fields, MPI_INFO_NULL, QUEUE, halo));
    for (int i = 0; i < 4 * self->fields; i++)
        MPI_Type_free(&pieces[i % 2][i / 2].type);
}

static MPIX_GpuHalo list_halo(const list *self)
{
    const int cells = self->cells;
    MPIX_GpuHalo halo;
    MPI_Aint *indices = host_memory(4 * (size_t)cells * sizeof *indices);
    for (int i = 0; i < 4 * cells; i++)
        indices[i] = i < cells ? picked(self, i) : i - cells;
    if (self->kind == INDEXED)
        OK(MPIX_GpuHalo_create_indexed(3, (int[]){next, previous, next}, (int[]){cells, cells, 0},
                                       indices, (int[]){0, cells, cells}, indices + cells + cells,
                                       MPI_INT, self->fields, MPI_INFO_NULL, QUEUE, &halo));
    else
        create_as_pieces(self, indices, &halo);
    free(indices);
    return halo;
}

static list list_create(enum kind_of_part way, int cells, int fields)
{
    list self = {way, cells, fields, NULL};
    self.memory = (int *)alloc_memory(HARNESS_NATIVE, bytes_of(&self));
    return self;
}

static int first_value(int round, int owner, int field, int cell)
{
    uint64_t seed =
        (((uint64_t)cell * 100 + (uint64_t)round) * 1000 + (uint64_t)owner) * 3 + (uint64_t)field;
    draw(&seed, 2);
    return 1 + (int)draw(&seed, 1000000);
}

static list first_values(const list *self, int round)
{
    list copy = *self;
    copy.memory = host_memory(bytes_of(self));
    for (int field = 0; field < self->fields; field++)
        for (int cell = 0; cell < 3 * self->cells; cell++)
            field_of(&copy, field)[cell] = first_value(round, rank, field, cell);
    return copy;
}

static void list_fill(const list *self, int round)
{
    const list values = first_values(self, round);
    copy_now(self->memory, values.memory, bytes_of(self));
    free(values.memory);
}

static void model(const list *self, int round, MPI_Op op, int field)
{
    int *values = field_of(self, field);
    for (int ghost = self->cells; ghost < 3 * self->cells; ghost++) {
        const bool in_order = ghost >= 2 * self->cells;
        const int cell = in_order ? ghost - 2 * self->cells : picked(self, ghost - self->cells);
        const int other = first_value(round, in_order ? previous : next, field, ghost);
        if (op == MPI_OP_NULL)
            values[ghost] = first_value(round, in_order ? next : previous, field, cell);
        else if (op == MPI_SUM)
            values[cell] += other;
        else if (op == MPI_REPLACE || (op == MPI_MIN) == (other < values[cell]))
            values[cell] = other;
    }
}

static void list_check(const list *self, int round, MPI_Op op, uint64_t left_out)
{
    const list wanted = first_values(self, round);
    for (int field = 0; field < self->fields; field++)
        if (!(left_out >> field & 1))
            model(&wanted, round, op, field);
    EXPECT_BYTES(self->memory, wanted.memory, bytes_of(self));
    free(wanted.memory);
}

static void list_destroy(const list *self)
{
    free_memory(HARNESS_NATIVE, (char *)self->memory);
}

/* A grid or a list. */
typedef struct part {
    enum kind_of_part kind;
    int fields; /* that a call names */
    uint64_t left_out;
    grid grid;
    list list;
} part;

/* In one dimension no cell has two ghosts, so that a replacing scatter has one result. */
static part random_part(uint64_t *seed, int dimensions, MPIX_GpuHalo *halo)
{
    part self = {.kind = draw(seed, 3) ? (enum kind_of_part)draw(seed, KINDS_OF_PART) : GRID};
    if (self.kind == GRID) {
        grid_plan plan = grid_random_plan(seed, dimensions);
        plan.least[0] += dimensions == 1 ? plan.below[0] + plan.above[0] : 0;
        self.grid = grid_create(plan);
        self.fields = plan.fields;
        *halo = self.grid.halo;
        self.grid.halo = MPIX_GPU_HALO_NULL;
        return self;
    }
    const int cells = 1 + (int)draw(seed, draw(seed, 6) ? 50 : 8000);
    self.list = list_create(self.kind, cells, 1 + (int)draw(seed, MOST_LIST_FIELDS));
    self.fields = self.kind == ADDRESSES ? 0 : self.list.fields;
    *halo = list_halo(&self.list);
    return self;
}

/* This frees the parts. */
static MPIX_GpuHalo join(int count, MPIX_GpuHalo parts[])
{
    MPIX_GpuHalo all;
    OK(MPIX_GpuHalo_join(count, parts, MPI_INFO_NULL, &all));
    for (int i = 0; i < count; i++)
        OK(MPIX_GpuHalo_free(&parts[i]));
    return all;
}

static void fill_parts(part parts[], int count, int round, void *fields[])
{
    for (part *each = parts; each < parts + count; each++) {
        if (each->kind == GRID)
            grid_fill(&each->grid, round);
        else
            list_fill(&each->list, round);
        for (int field = 0; field < each->fields; field++)
            *fields++ = each->left_out >> field & 1 ? NULL
                        : each->kind == GRID        ? each->grid.fields[field]
                                                    : field_of(&each->list, field);
    }
}

static void check_parts(part parts[], int count, int round, MPI_Op op)
{
    for (part *each = parts; each < parts + count; each++) {
        each->grid.left_out = each->left_out;
        if (each->kind == GRID)
            grid_check(&each->grid, round, op);
        else
            list_check(&each->list, round, op, each->left_out);
    }
}

static void run_random_join(uint64_t *seed, int dimensions)
{
    const MPI_Op ops[] = {MPI_OP_NULL, MPI_OP_NULL, MPI_SUM, MPI_MIN, MPI_MAX, MPI_REPLACE};
    const int count = 1 + (int)draw(seed, MOST_PARTS), inner = (int)draw(seed, (uint64_t)count);
    part parts[MOST_PARTS];
    MPIX_GpuHalo halos[MOST_PARTS];
    void *fields[MOST_FIELDS];
    unsigned ways = HALO_WAYS;
    for (int i = 0; i < count; i++) {
        parts[i] = random_part(seed, dimensions, &halos[i]);
        ways = on_gpu() && parts[i].grid.plan.memory == HARNESS_PAGEABLE ? HALO_IN_KERNEL : ways;
    }
    if (inner)
        halos[inner] = join(count - inner, halos + inner);
    MPIX_GpuHalo all = join(inner ? inner + 1 : count, halos);
    for (int round = 0; round < 5; round++) {
        const MPI_Op op = ops[draw(seed, COUNT_OF(ops) - (dimensions > 1))];
        const bool leaves_out = draw(seed, 2);
        for (int i = 0; i < count; i++)
            parts[i].left_out = leaves_out ? draw(seed, UINT64_C(1) << parts[i].fields) : 0;
        fill_parts(parts, count, round, fields);
        halo_exchange(all, fields, op, (draw(seed, ways) + (unsigned)rank) % ways);
        check_parts(parts, count, round, op);
    }
    OK(MPIX_GpuHalo_free(&all));
    for (int i = 0; i < count; i++)
        if (parts[i].kind == GRID)
            grid_destroy(&parts[i].grid);
        else
            list_destroy(&parts[i].list);
}

TEST(random_joins_match_the_models_with_any_fields_left_out)
{
    uint64_t seed = setting("TEST_SEED", 1) * 100 + (uint64_t)size;
    for (int dimensions = 1; dimensions <= 3; dimensions++) {
        const unsigned periodic = (unsigned)draw(&seed, 8);
        reopen_as_grid(dimensions, periodic | (unsigned)draw(&seed, 8), MPI_INFO_NULL);
        for (int i = 0;
             i <= (int)setting("TEST_PROGRAMS", (uint64_t)rounds(100)) / (size > 4 ? 30 : 10); i++)
            run_random_join(&seed, dimensions);
    }
}

TEST(four_staggered_grids_are_one_launch_and_still_work_apart)
{
    enum { PARTS = 4 };
    part parts[PARTS] = {0};
    MPIX_GpuHalo halos[PARTS], all;
    void *fields[PARTS];
    reopen_as_grid(3, 7, MPI_INFO_NULL);
    for (int i = 0; i < PARTS; i++) {
        grid_plan plan = grid_cube(4, 1 + i % 2);
        plan.least[i]++;
        plan.type = i < 2 ? MPI_DOUBLE : MPI_FLOAT;
        parts[i] = (part){GRID, 1, .grid = grid_create(plan)};
        halos[i] = parts[i].grid.halo;
    }
    OK(MPIX_GpuHalo_join(PARTS, halos, MPI_INFO_NULL, &all));
    fill_parts(parts, PARTS, 0, fields);
    expect_one_launch(all, fields);
    check_parts(parts, PARTS, 0, MPI_OP_NULL);

    MPIX_GpuQueue queue;
    MPI_Aint low, high, most = 0;
    int count;
    fill_parts(parts, PARTS, 1, fields);
    for (int i = 0; i < PARTS; i++) {
        OK(MPIX_GpuHalo_scatter(halos[i], &fields[i], MPI_SUM));
        OK(MPIX_GpuHalo_query_field(all, i, &low, &high));
        assert_true(low == 0 && high == (MPI_Aint)parts[i].grid.bytes);
        most = high > most ? high : most;
    }
    check_parts(parts, PARTS, 1, MPI_SUM);
    OK(MPIX_GpuHalo_query(all, &queue, &count, &high));
    assert_true(queue == QUEUE && count == PARTS && high == most);
    for (int i = 0; i < PARTS; i++)
        grid_destroy(&parts[i].grid);
}

/* Each ghost alone is half a step of the owned cell, and would be rounded away. */
TEST(parts_that_name_the_same_addresses_add_up_in_their_order)
{
    MPIX_GpuHalo parts[2];
    const uint16_t one = 0x3c00, half_a_step = 0x1000, cells[] = {one, half_a_step};
    char *memory = buffer(sizeof cells);
    MPIX_GpuHaloPiece pieces[] = {{next, .field = -1}, {previous, .field = -1}};
    for (int i = 0; i < 2; i++) {
        MPI_Aint address;
        MPI_Get_address(memory + i * sizeof one, &address);
        MPI_Type_create_hindexed_block(1, 1, &address, MPIX_GPU_FLOAT16, &pieces[i].type);
    }
    for (int i = 0; i < 2; i++)
        OK(MPIX_GpuHalo_create_pieces(1, pieces, 1, pieces + 1, 0, MPI_INFO_NULL, QUEUE,
                                      &parts[i]));
    copy_now(memory, cells, sizeof cells);
    OK(MPIX_GpuHalo_scatter(join(2, parts), NULL, MPI_SUM));
    EXPECT_BYTES(memory, ((uint16_t[]){one + 1, half_a_step}), sizeof cells);
    MPI_Type_free(&pieces[0].type);
    MPI_Type_free(&pieces[1].type);
}

/* Only rank 0 has cells in the part of bytes. */
TEST(an_operation_need_not_suit_the_fields_that_are_left_out)
{
    const list ints = list_create(INDEXED, 5, 1);
    MPIX_GpuHalo parts[] = {list_halo(&ints), MPIX_GPU_HALO_NULL};
    OK(MPIX_GpuHalo_create_indexed(!rank, &rank, (int[]){1}, (MPI_Aint[]){0}, (int[]){1},
                                   (MPI_Aint[]){1}, MPI_BYTE, 1, MPI_INFO_NULL, QUEUE, &parts[1]));
    MPIX_GpuHalo all = join(2, parts);
    list_fill(&ints, 0);
    FAILS(MPIX_GpuHalo_scatter(all, (void *[]){ints.memory, buffer(2)}, MPI_SUM), MPI_ERR_OP,
          "field 1");
    OK(MPIX_GpuHalo_scatter(all, (void *[]){ints.memory, NULL}, MPI_SUM));
    list_check(&ints, 0, MPI_SUM, 0);
    list_destroy(&ints);
}

/* The flags of the third round are 0, as in lines that were never written. Its sender is late, so
 * that the receiver would take those lines for data. */
TEST(fields_that_were_left_out_arrive_when_the_counters_wrap)
{
    reopen_with("wrap", "1");
    for (int i = 0; i < 2 * HALO_WAYS; i++) {
        const list self = list_create(INDEXED, i % 2 ? 900 : 170, 3);
        MPIX_GpuHalo halo = list_halo(&self);
        for (int round = 0; round < 4; round++) {
            const uint64_t left_out = round > 1 ? 0 : round ? 7 : 5;
            part whole = {INDEXED, 3, left_out, .list = self};
            void *fields[3];
            fill_parts(&whole, 1, round, fields);
            harness_delay(stream, round > 1 && rank == 0 ? 500 : 0);
            halo_exchange(halo, fields, MPI_OP_NULL, (enum halo_way)(i / 2));
            check_parts(&whole, 1, round, MPI_OP_NULL);
        }
        OK(MPIX_GpuHalo_free(&halo));
        list_destroy(&self);
    }
}

/* The stream runs the graph's exchange and the others in turn, on the same pairs. */
TEST(a_graph_keeps_its_own_choice_of_fields)
{
    NEED_GPU();
    part parts[] = {{PIECES, 2, 1, .list = list_create(PIECES, 30, 2)},
                    {INDEXED, 3, 2, .list = list_create(INDEXED, 9000, 3)}};
    MPIX_GpuHalo all =
        join(2, (MPIX_GpuHalo[]){list_halo(&parts[0].list), list_halo(&parts[1].list)});
    void *fields[5];
    fill_parts(parts, 2, 0, fields);
    harness_capture(stream);
    halo_exchange(all, fields, MPI_SUM, HALO_SPLIT);
    void *graph = harness_capture_end(stream);
    for (int round = 0; round < 5; round++) {
        parts[0].left_out = round % 2 ? 0 : 1;
        parts[1].left_out = round % 2 ? 5 : 2;
        fill_parts(parts, 2, round, fields);
        if (round % 2)
            halo_exchange(all, fields, MPI_MAX, HALO_AT_ONCE);
        else
            harness_replay(stream, graph);
        check_parts(parts, 2, round, round % 2 ? MPI_MAX : MPI_SUM);
    }
    harness_graph_free(stream, graph);
    list_destroy(&parts[0].list);
    list_destroy(&parts[1].list);
}

/* Cell 0 of each field goes to the next rank's cell 1. */
static MPIX_GpuHalo ring_with(int fields, MPIX_GpuQueue queue)
{
    MPIX_GpuHalo halo;
    OK(MPIX_GpuHalo_create_indexed(2, (int[]){next, previous}, (int[]){1, 0}, (MPI_Aint[]){0},
                                   (int[]){0, 1}, (MPI_Aint[]){1}, MPI_INT, fields, MPI_INFO_NULL,
                                   queue, &halo));
    return halo;
}

TEST(a_join_takes_256_fields_and_addresses_beside_them)
{
    const list addressed = list_create(ADDRESSES, 3, 1);
    MPIX_GpuHalo half = ring_with(MOST_FIELDS / 2, QUEUE), all;
    OK(MPIX_GpuHalo_join(3, (MPIX_GpuHalo[]){half, list_halo(&addressed), half}, MPI_INFO_NULL,
                         &all));
    int values[MOST_FIELDS][2], (*memory)[2] = (int(*)[2])buffer(sizeof values);
    void *fields[MOST_FIELDS];
    for (int round = 0; round < HALO_WAYS; round++) {
        const MPI_Op op = round % 2 ? MPI_SUM : MPI_OP_NULL;
        for (int i = 0; i < MOST_FIELDS; i++) {
            fields[i] = round && i % 5 == round ? NULL : memory[i];
            values[i][0] = values[i][1] = rank * MOST_FIELDS + i;
        }
        copy_now(memory, values, sizeof values);
        list_fill(&addressed, round);
        halo_exchange(all, fields, op, (enum halo_way)round);
        for (int i = 0; i < MOST_FIELDS; i++)
            if (fields[i] && op == MPI_SUM)
                values[i][0] += next * MOST_FIELDS + i;
            else if (fields[i])
                values[i][1] = previous * MOST_FIELDS + i;
        EXPECT_BYTES(memory, values, sizeof values);
        list_check(&addressed, round, op, 0);
    }
    list_destroy(&addressed);
}

/* Only the last rank names these parts, and all must say what is wrong with them. */
#define REFUSED(class, words, count, ...)                                                          \
    do {                                                                                           \
        const MPIX_GpuHalo bad[] = {__VA_ARGS__};                                                  \
        FAILS(rank == size - 1 ? MPIX_GpuHalo_join(count, bad, MPI_INFO_NULL, &all)                \
                               : MPIX_GpuHalo_join(2, good, MPI_INFO_NULL, &all),                  \
              class, words);                                                                       \
        assert_null(all);                                                                          \
    } while (0)

TEST(a_bad_join_fails_on_every_rank)
{
    harness other;
    OK(harness_open(&other, kind, MPI_COMM_WORLD, MPI_INFO_NULL));
    MPIX_GpuHalo good[] = {ring_with(1, QUEUE), ring_with(1, QUEUE)}, all = MPIX_GPU_HALO_NULL;
    MPIX_GpuHalo wide = ring_with(MOST_FIELDS, QUEUE), foreign = ring_with(1, other.queue);
    MPIX_GpuHalo freed = ring_with(1, QUEUE);
    OK(MPIX_GpuHalo_free(&(MPIX_GpuHalo){freed}));
    REFUSED(MPI_ERR_ARG, "parts[1] belongs to another queue", 2, good[0], foreign);
    REFUSED(MPI_ERR_REQUEST, "parts[0] is null", 2, MPIX_GPU_HALO_NULL, good[1]);
    REFUSED(MPI_ERR_REQUEST, "parts[1] is null, has been freed", 2, good[0], freed);
    REFUSED(MPI_ERR_ARG, "more than 256 fields", 2, good[0], wide);
    if (size > 1) {
        REFUSED(MPI_ERR_ARG, "disagree on the parts", 2, good[1], good[0]);
        REFUSED(MPI_ERR_ARG, "disagree on the parts", 1, good[0]);
        FAILS(rank ? MPIX_GpuHalo_join(2, good, MPI_INFO_NULL, &all)
                   : MPIX_GpuHalo_create_pieces(0, NULL, 0, NULL, 2, MPI_INFO_NULL, QUEUE, &all),
              MPI_ERR_ARG, "a halo of pieces, and one a joined halo");
    }
    FAILS(MPIX_GpuHalo_join(2, good, MPI_INFO_NULL, rank ? &all : NULL), MPI_ERR_ARG,
          "halo is null");
    FAILS(MPIX_GpuHalo_join(0, good, MPI_INFO_NULL, &all), MPI_ERR_COUNT, "at least 1");
    FAILS(MPIX_GpuHalo_join(2, NULL, MPI_INFO_NULL, &all), MPI_ERR_ARG, "parts is null");
    harness_close(&other);

    int values[] = {rank, 0, -rank, 0}, *memory = (int *)buffer(sizeof values);
    copy_now(memory, values, sizeof values);
    OK(MPIX_GpuHalo_gather(join(2, good), (void *[]){memory, memory + 2}));
    EXPECT_BYTES(memory, ((int[]){rank, previous, -rank, -previous}), sizeof values);
}

GROUP(halo_joins, CASE(random_joins_match_the_models_with_any_fields_left_out),
      CASE(four_staggered_grids_are_one_launch_and_still_work_apart),
      CASE(parts_that_name_the_same_addresses_add_up_in_their_order),
      CASE(an_operation_need_not_suit_the_fields_that_are_left_out),
      CASE(fields_that_were_left_out_arrive_when_the_counters_wrap),
      CASE(a_graph_keeps_its_own_choice_of_fields),
      CASE(a_join_takes_256_fields_and_addresses_beside_them),
      CASE(a_bad_join_fails_on_every_rank));
