/* Halos from lists of datatypes, compared with MPI_Pack and MPI_Unpack. */
#include <string.h>

#include "grid.h"
#include "types.h"

enum { OWNED, GHOST, SIDES };
/* The fields hold doubles, floats and ints. Their owned cells come first, around their origin. */
enum { FIELDS = 3, MOST_TRANSFERS = 400, SHORT_ROOM = 4096, LONG_NUMBERS = 20000 };

/* An owned piece and its ghost piece. The types count from the start of the field's memory. */
typedef struct transfer {
    int ranks[SIDES], field;
    MPI_Datatype types[SIDES];
} transfer;

/* All ranks' pieces, which every rank works out from one seed. */
typedef struct program {
    bool has_numbers; /* or else any types, which can only be replaced */
    size_t owned_bytes, (*bytes)[FIELDS];
    unsigned addressed; /* a bit for each field that the even ranks give by its addresses */
    int count;
    transfer transfers[MOST_TRANSFERS];
    enum harness_memory memories[FIELDS];
    char *fields[FIELDS];
} program;

static MPI_Datatype number_of(int field)
{
    return (MPI_Datatype[]){MPI_DOUBLE, MPI_FLOAT, MPI_INT}[field];
}

static MPI_Datatype moved(MPI_Datatype type, MPI_Aint offset)
{
    MPI_Datatype made;
    MPI_Type_create_hindexed_block(1, 1, &offset, type, &made);
    MPI_Type_commit(&made);
    return made;
}

/* It reaches over at most twice its numbers. */
static MPI_Datatype random_shape(uint64_t *seed, MPI_Datatype number, int count)
{
    MPI_Datatype made;
    const int way = count ? (int)draw(seed, 4) : 0, rows = count % 2 ? 1 : 2;
    int *places = host_memory((size_t)count * sizeof *places);
    for (int i = 0; way == 3 && i < count; i++) {
        const int at = (int)draw(seed, (uint64_t)i + 1);
        places[i] = places[at];
        places[at] = 2 * i + (int)draw(seed, 2);
    }
    if (way == 0)
        MPI_Type_contiguous(count, number, &made);
    else if (way == 1)
        MPI_Type_vector(count, 1, draw(seed, 2) ? 2 : -2, number, &made);
    else if (way == 2)
        MPI_Type_create_subarray(2, (int[]){rows, count / rows + 1}, (int[]){rows, count / rows},
                                 (int[]){0, 1}, MPI_ORDER_C, number, &made);
    else
        MPI_Type_create_indexed_block(count, 1, places, number, &made);
    free(places);
    return made;
}

static MPI_Datatype short_random_type(uint64_t *seed)
{
    for (;;) {
        MPI_Datatype type = random_type(seed);
        const typed one = typed_of(type, 1, 0);
        if (one.room <= SHORT_ROOM && !typed_overlaps(&one))
            return type;
        MPI_Type_free(&type);
    }
}

/* Owned pieces lie anywhere, and so overlap. Each ghost piece lengthens its field. This frees the
 * shapes. */
static void add_transfer(program *self, uint64_t *seed, transfer wanted)
{
    transfer *made = &self->transfers[self->count++];
    assert_true(self->count <= MOST_TRANSFERS);
    *made = wanted;
    for (int side = 0; side < SIDES; side++) {
        MPI_Aint low = 0, extent = 0;
        int bytes;
        MPI_Type_size(wanted.types[side], &bytes);
        if (bytes)
            MPI_Type_get_true_extent(wanted.types[side], &low, &extent);
        const size_t room = ((size_t)extent + 7) / 8 * 8;
        size_t *end = &self->bytes[wanted.ranks[side]][wanted.field];
        const size_t at = side == GHOST ? *end : 8 * draw(seed, (self->owned_bytes - room) / 8 + 1);
        *end += side == GHOST ? room + 8 * draw(seed, 2) : 0;
        made->types[side] = moved(wanted.types[side], (MPI_Aint)at - low);
        MPI_Type_free(&wanted.types[side]);
    }
}

static void add_random_transfer(program *self, uint64_t *seed, bool is_long)
{
    transfer wanted = {.field = (int)draw(seed, FIELDS)};
    const int count = is_long ? LONG_NUMBERS : (int)draw(seed, draw(seed, 2) ? 4 : 250);
    for (int side = 0; side < SIDES; side++) {
        wanted.ranks[side] = (int)draw(seed, (uint64_t)size);
        if (self->has_numbers)
            wanted.types[side] = random_shape(seed, number_of(wanted.field), count);
    }
    if (!self->has_numbers) {
        int bytes;
        wanted.types[OWNED] = short_random_type(seed);
        MPI_Type_size(wanted.types[OWNED], &bytes);
        if (draw(seed, 2))
            MPI_Type_dup(wanted.types[OWNED], &wanted.types[GHOST]);
        else
            wanted.types[GHOST] = random_shape(seed, MPI_BYTE, bytes);
    }
    add_transfer(self, seed, wanted);
}

/* Where a field has a piece of bytes, its other pieces may overlap in any way. */
static void add_bytes_to_each_field(program *self, uint64_t *seed)
{
    for (int i = 0; i < size * FIELDS; i++) {
        transfer wanted = {{i / FIELDS, i / FIELDS}, .field = i % FIELDS};
        for (int side = 0; side < SIDES; side++)
            MPI_Type_contiguous(8, MPI_BYTE, &wanted.types[side]);
        add_transfer(self, seed, wanted);
    }
}

static program *program_create(uint64_t *seed, int number)
{
    program *self = host_memory(sizeof *self);
    const bool has_long = number % 8 == 2;
    self->has_numbers = number % 2 == 0;
    self->owned_bytes = has_long ? 2 * sizeof(double) * LONG_NUMBERS : SHORT_ROOM;
    self->addressed = number % 5 == 4 ? (1U << FIELDS) - 1
                      : number % 3    ? 0
                                      : 1U << draw(seed, FIELDS);
    self->bytes = host_memory((size_t)size * sizeof *self->bytes);
    for (int i = 0; i < size * FIELDS; i++)
        self->bytes[i / FIELDS][i % FIELDS] = self->owned_bytes;
    for (int left = 1 + (int)draw(seed, 8 * (uint64_t)size); left--;)
        add_random_transfer(self, seed, has_long && left < 2);
    if (!self->has_numbers)
        add_bytes_to_each_field(self, seed);
    for (int field = 0; field < FIELDS; field++) {
        const enum harness_memory any = (enum harness_memory)draw(seed, HARNESS_POOL + 1);
        self->memories[field] = number % 3 == 1 && !self->addressed ? any : HARNESS_NATIVE;
        self->fields[field] = alloc_memory(self->memories[field], self->bytes[rank][field]);
    }
    return self;
}

static void program_destroy(program *self)
{
    for (int i = 0; i < SIDES * self->count; i++)
        MPI_Type_free(&self->transfers[i / SIDES].types[i % SIDES]);
    for (int field = 0; field < FIELDS; field++)
        free_memory(self->memories[field], self->fields[field]);
    free(self->bytes);
    free(self);
}

/* The odd ranks have an unused field before the others. */
static int index_of(const program *self, int field)
{
    return rank % 2 ? field + 1 : self->addressed >> field & 1 ? -1 : field;
}

static int count_fields(const program *self)
{
    return rank % 2 ? FIELDS + 1 : self->addressed == (1U << FIELDS) - 1 ? 0 : FIELDS;
}

static MPI_Aint origin_of(const program *self)
{
    return (MPI_Aint)self->owned_bytes / 2;
}

static MPIX_GpuHalo create_halo(const program *self)
{
    MPIX_GpuHaloPiece pieces[SIDES][MOST_TRANSFERS + 1];
    int counts[SIDES] = {1, 1};
    for (int side = 0; side < SIDES; side++) {
        pieces[side][0] = (MPIX_GpuHaloPiece){MPI_PROC_NULL, 99, MPI_DATATYPE_NULL};
        for (const transfer *each = self->transfers; each < self->transfers + self->count; each++) {
            const int field = index_of(self, each->field);
            MPI_Aint offset = -origin_of(self);
            if (field < 0)
                MPI_Get_address(self->fields[each->field], &offset);
            if (each->ranks[side] == rank)
                pieces[side][counts[side]++] = (MPIX_GpuHaloPiece){
                    each->ranks[!side], field, moved(each->types[side], offset)};
        }
    }
    MPIX_GpuHalo halo;
    OK(MPIX_GpuHalo_create_pieces(counts[OWNED], pieces[OWNED], counts[GHOST], pieces[GHOST],
                                  count_fields(self), MPI_INFO_NULL, QUEUE, &halo));
    for (int side = 0; side < SIDES; side++)
        for (int i = 1; i < counts[side]; i++)
            MPI_Type_free(&pieces[side][i].type);
    return halo;
}

/* The reals differ so much in size that a sum in another order has other bits. */
static char *first_values(const program *self, int round, int owner, int field)
{
    const size_t bytes = self->bytes[owner][field];
    char *values = host_memory(bytes);
    uint64_t seed = ((uint64_t)round * (uint64_t)size + (uint64_t)owner) * FIELDS + (uint64_t)field;
    for (size_t i = 0; i < bytes / (field ? sizeof(int) : sizeof(double)); i++) {
        const int whole = (int)draw(&seed, 1 << 20) - (1 << 19);
        const double real = (whole + 0.5) / 7 * (1 << (whole & 15));
        if (field == 0)
            ((double *)values)[i] = real;
        else if (field == 1)
            ((float *)values)[i] = (float)real;
        else
            ((int *)values)[i] = whole;
    }
    return values;
}

static void apply(const transfer *each, int to, MPI_Op op, const char *theirs, char *mine)
{
    int bytes, number_bytes;
    MPI_Type_size(each->types[to], &bytes);
    MPI_Type_size(number_of(each->field), &number_bytes);
    if (!bytes)
        return;
    char *arrived = host_memory((size_t)bytes), *own = host_memory((size_t)bytes);
    pack_by_mpi(theirs, 1, each->types[!to], arrived, bytes);
    pack_by_mpi(mine, 1, each->types[to], own, bytes);
    if (op != MPI_OP_NULL && op != MPI_REPLACE)
        MPI_Reduce_local(own, arrived, bytes / number_bytes, number_of(each->field), op);
    MPI_Unpack(arrived, bytes, &(int){0}, mine, 1, each->types[to], MPI_COMM_SELF);
    free(arrived);
    free(own);
}

static void model(const program *self, int round, MPI_Op op, int field, char *mine)
{
    const int to = op == MPI_OP_NULL ? GHOST : OWNED;
    for (const transfer *each = self->transfers; each < self->transfers + self->count; each++) {
        if (each->field != field || each->ranks[to] != rank)
            continue;
        char *theirs = first_values(self, round, each->ranks[!to], field);
        apply(each, to, op, theirs, mine);
        free(theirs);
    }
}

static void exchange(const program *self, MPIX_GpuHalo halo, int round, MPI_Op op,
                     unsigned left_out, enum halo_way way)
{
    void *fields[FIELDS + 1] = {NULL};
    char *wanted[FIELDS];
    for (int field = 0; field < FIELDS; field++) {
        wanted[field] = first_values(self, round, rank, field);
        copy_now(self->fields[field], wanted[field], self->bytes[rank][field]);
        if (index_of(self, field) >= 0 && !(left_out >> field & 1))
            fields[index_of(self, field)] = self->fields[field] + origin_of(self);
        if (on_gpu() && self->memories[field] == HARNESS_PAGEABLE && way == HALO_IN_KERNEL)
            way = HALO_IN_GRAPH;
    }
    halo_exchange(halo, count_fields(self) ? fields : NULL, op, way);
    for (int field = 0; field < FIELDS; field++) {
        if (!(left_out >> field & 1))
            model(self, round, op, field, wanted[field]);
        EXPECT_BYTES(self->fields[field], wanted[field], self->bytes[rank][field]);
        free(wanted[field]);
    }
}

static void expect_range(const program *self, MPIX_GpuHalo halo, int field)
{
    MPI_Aint low = 0, high = 0, seen[2];
    for (int i = 0; i < SIDES * self->count; i++) {
        const transfer *each = &self->transfers[i / SIDES];
        MPI_Aint first, extent;
        int bytes;
        MPI_Type_size(each->types[i % SIDES], &bytes);
        if (!bytes || each->field != field || each->ranks[i % SIDES] != rank)
            continue;
        MPI_Type_get_true_extent(each->types[i % SIDES], &first, &extent);
        first -= origin_of(self);
        const bool is_first = low == high;
        low = is_first || first < low ? first : low;
        high = is_first || first + extent > high ? first + extent : high;
    }
    OK(MPIX_GpuHalo_query_field(halo, index_of(self, field), &seen[0], &seen[1]));
    assert_int_equal(seen[0], low);
    assert_int_equal(seen[1], high);
}

TEST(random_pieces_match_plain_packing_with_any_fields_left_out)
{
    const MPI_Op ops[] = {MPI_OP_NULL, MPI_REPLACE, MPI_SUM, MPI_SUM, MPI_MIN, MPI_MAX};
    uint64_t seed = setting("TEST_SEED", 1) * 100 + (uint64_t)size;
    for (int i = 0; i < 5 + (int)setting("TEST_PROGRAMS", (uint64_t)rounds(100)) / 4; i++) {
        program *self = program_create(&seed, i);
        MPIX_GpuHalo halo = create_halo(self);
        for (int field = 0; self->has_numbers && field < FIELDS; field++)
            if (index_of(self, field) >= 0)
                expect_range(self, halo, field);
        for (int round = 0; round < 5; round++) {
            const MPI_Op op =
                ops[round < 2 ? round : (int)draw(&seed, self->has_numbers ? COUNT_OF(ops) : 2)];
            const unsigned left_out = draw(&seed, 2) ? 0 : (unsigned)draw(&seed, 1 << FIELDS);
            const enum halo_way way = (draw(&seed, HALO_WAYS) + (unsigned)rank) % HALO_WAYS;
            exchange(self, halo, round, op, left_out & ~self->addressed, way);
        }
        OK(MPIX_GpuHalo_free(&halo));
        program_destroy(self);
    }
}

/* The pieces have 1 to 3 ints, and take turns in two fields and among the ranks. */
TEST(ten_thousand_pieces_are_one_launch)
{
    enum { PIECES = 10000, ROOM = 4, INTS = PIECES * ROOM };
    MPIX_GpuHaloPiece *owned = host_memory(SIDES * sizeof *owned * PIECES), *ghost = owned + PIECES;
    int *values = host_memory(2 * sizeof *values * INTS),
        *wanted = host_memory(2 * sizeof *values * INTS);
    for (int i = 0; i < 2 * INTS; i++)
        values[i] = wanted[i] = rank * 2 * INTS + i;
    for (int i = 0; i < PIECES; i++) {
        const int field = i % 2, length = 1 + i % 3, distance = i / 5 % size;
        const int places[SIDES] = {i / 2 * ROOM, INTS - (i / 2 + 1) * ROOM};
        owned[i] = (MPIX_GpuHaloPiece){(rank + distance) % size, .field = field};
        ghost[i] = (MPIX_GpuHaloPiece){(rank + size - distance) % size, .field = field};
        MPI_Type_create_indexed_block(1, length, &places[OWNED], MPI_INT, &owned[i].type);
        MPI_Type_create_indexed_block(1, length, &places[GHOST], MPI_INT, &ghost[i].type);
        for (int k = 0; k < length; k++)
            wanted[field * INTS + places[GHOST] + k] =
                (ghost[i].rank * 2 + field) * INTS + places[OWNED] + k;
    }
    MPIX_GpuHalo halo;
    int *memory = (int *)buffer(2 * sizeof *values * INTS);
    OK(MPIX_GpuHalo_create_pieces(PIECES, owned, PIECES, ghost, 2, MPI_INFO_NULL, QUEUE, &halo));
    copy_now(memory, values, 2 * sizeof *values * INTS);
    expect_one_launch(halo, (void *[]){memory, memory + INTS});
    EXPECT_BYTES(memory, wanted, 2 * sizeof *values * INTS);
    for (int i = 0; i < SIDES * PIECES; i++)
        MPI_Type_free(&owned[i].type);
    free(owned);
    free(values);
    free(wanted);
}

/* Each of these types is at those places in one field, as an owned piece for the next rank and as a
 * ghost piece for the previous one. */
static MPIX_GpuHalo ring_of(int count, const MPI_Datatype types[], const MPI_Aint places[][SIDES])
{
    MPIX_GpuHaloPiece pieces[SIDES][4] = {0};
    MPIX_GpuHalo halo;
    for (int i = 0; i < SIDES * count; i++)
        pieces[i % SIDES][i / SIDES] = (MPIX_GpuHaloPiece){
            i % SIDES ? previous : next, 0, moved(types[i / SIDES], places[i / SIDES][i % SIDES])};
    OK(MPIX_GpuHalo_create_pieces(count, pieces[OWNED], count, pieces[GHOST], 1, MPI_INFO_NULL,
                                  QUEUE, &halo));
    for (int i = 0; i < SIDES * count; i++)
        MPI_Type_free(&pieces[i % SIDES][i / SIDES].type);
    return halo;
}

TEST(each_piece_of_a_field_has_its_own_arithmetic)
{
    struct {
        double real;
        int whole;
        float single;
    } cells[] = {{0.5, -3, 2}, {0.25, 10, -8}};
    void *field = buffer(sizeof cells);
    MPIX_GpuHalo halo = ring_of(3, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_FLOAT},
                                (const MPI_Aint[][SIDES]){{0, 16}, {8, 24}, {12, 28}});
    copy_now(field, cells, sizeof cells);
    OK(MPIX_GpuHalo_scatter(halo, &field, MPI_SUM));
    copy_now(cells, field, sizeof cells);
    assert_true(cells[0].real == 0.75 && cells[0].whole == 7 && cells[0].single == -6);

    halo = ring_of(2, (MPI_Datatype[]){MPI_DOUBLE, MPI_BYTE},
                   (const MPI_Aint[][SIDES]){{0, 16}, {8, 24}});
    FAILS(MPIX_GpuHalo_scatter(halo, &field, MPI_SUM), MPI_ERR_OP, "MPI_REPLACE");
    OK(MPIX_GpuHalo_scatter(halo, &(void *){NULL}, MPI_SUM));
    EXPECT_BYTES(field, cells, sizeof cells);
}

TEST(the_last_piece_wins_where_numbers_and_bytes_overlap)
{
    char text[] = "........aaaaaaaabcccc";
    void *field = buffer(sizeof text);
    MPIX_GpuHalo halo = ring_of(4, (MPI_Datatype[]){MPI_BYTE, MPI_DOUBLE, MPI_INT, MPI_BYTE},
                                (const MPI_Aint[][SIDES]){{0, 16}, {0, 8}, {2, 17}, {3, 16}});
    copy_now(field, text, sizeof text);
    OK(MPIX_GpuHalo_scatter(halo, &field, MPI_REPLACE));
    EXPECT_BYTES(field, "aacbccaaaaaaaaaabcccc", sizeof text);
}

TEST(a_scatter_refuses_numbers_that_overlap_in_part_or_differ_in_kind)
{
    const MPI_Datatype seconds[] = {MPI_DOUBLE, MPI_INT64_T, MPI_FLOAT};
    const MPI_Aint places[] = {4, 0, 4};
    void *field = buffer(32);
    for (int i = 0; i < COUNT_OF(seconds); i++) {
        MPIX_GpuHalo halo = ring_of(2, (MPI_Datatype[]){MPI_DOUBLE, seconds[i]},
                                    (const MPI_Aint[][SIDES]){{0, 16}, {places[i], 24}});
        harness_fill(stream, field, 32, (uint64_t)rank);
        FAILS(MPIX_GpuHalo_scatter(halo, &field, MPI_SUM), MPI_ERR_TYPE, "owned[0] and owned[1]");
        OK(MPIX_GpuHalo_gather(halo, &field));
        harness_check(stream, field, 16, (uint64_t)rank, 0);
        harness_check(stream, (char *)field + 16, 8, (uint64_t)previous, 0);
    }
}

/* The arguments for a ring with two pieces each way. */
typedef struct wish {
    int counts[SIDES], fields;
    MPIX_GpuHaloPiece pieces[SIDES][2], *lists[SIDES];
    MPIX_GpuHalo *halo;
} wish;

static void wish_a_ring(wish *asked, MPIX_GpuHalo *halo)
{
    *asked = (wish){{2, 2},
                    4,
                    {{{next, 0, MPI_INT}, {next, 1, MPI_INT}},
                     {{previous, 2, MPI_INT}, {previous, 3, MPI_INT}}},
                    {asked->pieces[OWNED], asked->pieces[GHOST]},
                    halo};
}

static int create(const wish *asked)
{
    return MPIX_GpuHalo_create_pieces(asked->counts[OWNED], asked->lists[OWNED],
                                      asked->counts[GHOST], asked->lists[GHOST], asked->fields,
                                      MPI_INFO_NULL, QUEUE, asked->halo);
}

/* Only the last rank is wrong, and all must say why. */
#define REFUSED(change, class, words)                                                              \
    do {                                                                                           \
        wish_a_ring(&asked, &halo);                                                                \
        if (rank == size - 1)                                                                      \
            (change);                                                                              \
        FAILS(create(&asked), class, words);                                                       \
        assert_null(halo);                                                                         \
    } while (0)

TEST(a_bad_piece_is_named_on_every_rank_and_nothing_is_enqueued)
{
    wish asked;
    MPIX_GpuHalo halo = MPIX_GPU_HALO_NULL;
    MPIX_GpuHaloPiece *owned = asked.pieces[OWNED], *ghost = asked.pieces[GHOST];
    MPI_Aint address = 0;
    MPI_Get_address(&address, &address);
    MPI_Datatype pageable = moved(MPI_INT, address), far = moved(MPI_INT, INT64_MAX - 8);
    OK(MPIX_GpuQueue_connect(QUEUE, 0, NULL));
    const long long launches = info_number(QUEUE, rank, "launches");
    REFUSED(owned[1].rank = size, MPI_ERR_RANK, "owned[1]: the rank is");
    REFUSED(ghost[0].rank = MPI_ANY_SOURCE, MPI_ERR_RANK, "ghost[0]: the rank is");
    REFUSED(owned[0].field = 4, MPI_ERR_ARG, "owned[0]: the field is 4");
    REFUSED(ghost[1].field = -2, MPI_ERR_ARG, "ghost[1]: the field is -2");
    REFUSED(asked.fields = 0, MPI_ERR_ARG, "owned[0]: the field is 0");
    REFUSED(asked.fields = -1, MPI_ERR_ARG, "nfields is -1");
    REFUSED(asked.fields = 257, MPI_ERR_ARG, "0 to 256");
    REFUSED(ghost[1].type = MPI_DATATYPE_NULL, MPI_ERR_TYPE, "ghost[1]: the datatype is null");
    REFUSED(owned[1].type = far, MPI_ERR_COUNT, "owned[1]: the data reaches");
    REFUSED(owned[1].field = -1, MPI_ERR_BUFFER, "owned[1]: the field is -1, but the datatype");
    if (on_gpu())
        REFUSED((ghost[0] = (MPIX_GpuHaloPiece){previous, -1, pageable}), MPI_ERR_BUFFER,
                "ghost[0]: its addresses are of pageable memory");
    REFUSED(asked.counts[OWNED] = -1, MPI_ERR_COUNT, "nowned is -1");
    REFUSED(asked.counts[GHOST] = -2, MPI_ERR_COUNT, "nghost is -2");
    REFUSED(asked.lists[GHOST] = NULL, MPI_ERR_ARG, "ghost is null");
    REFUSED(asked.halo = NULL, MPI_ERR_ARG, "halo is null");
    REFUSED(asked.counts[GHOST] = 1, MPI_ERR_ARG, "owned[1] of rank");
    REFUSED(asked.counts[OWNED] = 1, MPI_ERR_ARG, "ghost[1] of rank 0 has no partner");
    REFUSED(ghost[1].type = MPI_DOUBLE, MPI_ERR_ARG, "owned[1] of rank");
    REFUSED(owned[0].type = MPI_SHORT, MPI_ERR_ARG,
            "has 2 bytes, but its ghost piece at rank 0 has 4");
    assert_int_equal(info_number(QUEUE, rank, "launches"), launches);
    MPI_Type_free(&pageable);
    MPI_Type_free(&far);

    int values[] = {rank, -rank, 0, 0}, *memory = (int *)buffer(sizeof values);
    wish_a_ring(&asked, &halo);
    OK(create(&asked));
    copy_now(memory, values, sizeof values);
    FAILS(MPIX_GpuHalo_gather(halo, NULL), MPI_ERR_ARG, "fields is null");
    OK(MPIX_GpuHalo_gather(halo, (void *[]){memory, memory + 1, memory + 2, memory + 3}));
    EXPECT_BYTES(memory, ((int[]){rank, -rank, previous, -previous}), sizeof values);
    FAILS(MPIX_GpuHalo_query_field(halo, 4, &address, &address), MPI_ERR_ARG, "the field is 4");
    FAILS(MPIX_GpuHalo_query_field(halo, -1, &address, &address), MPI_ERR_ARG, "the field is -1");
    FAILS(MPIX_GpuHalo_query_field(halo, 0, NULL, &address), MPI_ERR_ARG, "low is null");
    FAILS(MPIX_GpuHalo_query_field(MPIX_GPU_HALO_NULL, 0, &address, &address), MPI_ERR_REQUEST,
          "NULL");
}

GROUP(halo_pieces, CASE(random_pieces_match_plain_packing_with_any_fields_left_out),
      CASE(ten_thousand_pieces_are_one_launch), CASE(each_piece_of_a_field_has_its_own_arithmetic),
      CASE(the_last_piece_wins_where_numbers_and_bytes_overlap),
      CASE(a_scatter_refuses_numbers_that_overlap_in_part_or_differ_in_kind),
      CASE(a_bad_piece_is_named_on_every_rank_and_nothing_is_enqueued));
