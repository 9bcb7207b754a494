/* Halos from index lists. */
#include <complex.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "footprint.h"
#include "support.h"

enum { OWNED = 50, MOST_ENTRIES = 64, FIELDS = 2 };

/* Entries of one rank, in which any rank may come twice or not at all. Every rank can work out any
 * other's, since they come of one seed. */
typedef struct mesh {
    int entries, ranks[MOST_ENTRIES], owned_counts[MOST_ENTRIES], ghost_counts[MOST_ENTRIES];
    MPI_Aint *owned, *ghosts;
    size_t cells;
} mesh;

/* How many of `owner`'s cells are ghosts at `other`. */
static int shared_cells(uint64_t seed, int owner, int other)
{
    seed = seed * 1000003 + (uint64_t)owner * 1009 + (uint64_t)other;
    draw(&seed, 2);
    const uint64_t choice = draw(&seed, size > 8 ? 24 : 6);
    return choice == 0 ? 9000 : choice < 4 ? (int)draw(&seed, 40) : 0;
}

static void add_entry(mesh *self, int peer, int owned, int ghosts)
{
    self->ranks[self->entries] = peer;
    self->owned_counts[self->entries] = owned;
    self->ghost_counts[self->entries++] = ghosts;
}

static mesh mesh_of(uint64_t seed, int owner)
{
    mesh self = {0};
    size_t owned = 1, ghosts = 1;
    add_entry(&self, MPI_PROC_NULL, 1, 1);
    for (int i = 0; i < 2 * size; i++) {
        const int peer = (owner + i) % size, part = 2 + owner % 2;
        const int out = shared_cells(seed, owner, peer), in = shared_cells(seed, peer, owner);
        if (i < size ? out || in || owner % 2 : out / part || in / 2)
            add_entry(&self, peer, i < size ? out - out / part : out / part,
                      i < size ? in - in / 2 : in / 2);
        owned += i < size ? (size_t)out : 0;
        ghosts += i < size ? (size_t)in : 0;
    }
    self.owned = host_memory(owned * sizeof(MPI_Aint));
    self.ghosts = host_memory(ghosts * sizeof(MPI_Aint));
    self.cells = OWNED + ghosts;
    seed += (uint64_t)owner;
    for (size_t i = 0; i < owned; i++)
        self.owned[i] = (MPI_Aint)draw(&seed, OWNED);
    for (size_t i = 0, shuffled = draw(&seed, 2); i < ghosts; i++) {
        const size_t at = shuffled ? draw(&seed, i + 1) : i;
        self.ghosts[i] = self.ghosts[at];
        self.ghosts[at] = (MPI_Aint)(OWNED + i);
    }
    return self;
}

static void mesh_destroy(mesh *self)
{
    free(self->owned);
    free(self->ghosts);
}

/* The k-th of a list's indices for a peer. */
static MPI_Aint index_for(const mesh *self, bool ghosts, int peer, int k)
{
    const int *counts = ghosts ? self->ghost_counts : self->owned_counts;
    const MPI_Aint *indices = ghosts ? self->ghosts : self->owned;
    for (int i = 0;; indices += counts[i++]) {
        assert_true(i < self->entries);
        if (self->ranks[i] == peer && k < counts[i])
            return indices[k];
        k -= self->ranks[i] == peer ? counts[i] : 0;
    }
}

/* The values differ so much in size that a sum in another order has other bits. */
static double first_value(int owner, int field, MPI_Aint cell)
{
    uint64_t seed = ((uint64_t)cell * size + owner) * FIELDS + field;
    draw(&seed, 2);
    const double fraction = (double)draw(&seed, 1000003) / 7 - 70000;
    return fraction * (double)(UINT64_C(1) << draw(&seed, 40));
}

static void model(const mesh meshes[], MPI_Op op, int field, double values[])
{
    const mesh *mine = &meshes[rank];
    const bool gathers = op == MPI_OP_NULL;
    const int *counts = gathers ? mine->ghost_counts : mine->owned_counts;
    const MPI_Aint *indices = gathers ? mine->ghosts : mine->owned;
    int done[MOST_ENTRIES] = {0};
    for (int i = 0; i < mine->entries; indices += counts[i++]) {
        const int peer = mine->ranks[i];
        for (int k = 0; peer != MPI_PROC_NULL && k < counts[i]; k++) {
            const double other =
                first_value(peer, field, index_for(&meshes[peer], !gathers, rank, done[peer]++));
            double *own = &values[indices[k]];
            if (op == MPI_SUM)
                *own += other;
            else if (gathers || op == MPI_REPLACE || (op == MPI_MIN) == (other < *own))
                *own = other;
        }
    }
}

static void exchange(const mesh meshes[], MPIX_GpuHalo halo, void *const fields[], MPI_Op op)
{
    const size_t cells = meshes[rank].cells;
    double *values[FIELDS];
    for (int field = 0; field < FIELDS; field++) {
        values[field] = host_memory(cells * sizeof(double));
        for (size_t i = 0; i < cells; i++)
            values[field][i] = first_value(rank, field, (MPI_Aint)i);
        copy_now(fields[field], values[field], cells * sizeof(double));
    }
    OK(op == MPI_OP_NULL ? MPIX_GpuHalo_gather(halo, fields)
                         : MPIX_GpuHalo_scatter(halo, fields, op));
    for (int field = 0; field < FIELDS; field++) {
        model(meshes, op, field, values[field]);
        EXPECT_BYTES(fields[field], values[field], cells * sizeof(double));
        free(values[field]);
    }
}

TEST(random_meshes_combine_in_list_order)
{
    const MPI_Op ops[] = {MPI_OP_NULL, MPI_SUM, MPI_REPLACE, MPI_MIN, MPI_OP_NULL, MPI_MAX};
    assert_true(2 * size < MOST_ENTRIES);
    for (int seed = 0; seed < rounds(10); seed++) {
        mesh *meshes = host_memory((size_t)size * sizeof *meshes);
        for (int owner = 0; owner < size; owner++)
            meshes[owner] = mesh_of((uint64_t)seed, owner);
        const mesh *mine = &meshes[rank];
        void *fields[FIELDS] = {buffer(mine->cells * sizeof(double)),
                                buffer_of((enum harness_memory)(seed % (HARNESS_POOL + 1)),
                                          mine->cells * sizeof(double))};
        MPIX_GpuHalo halo;
        OK(MPIX_GpuHalo_create_indexed(mine->entries, mine->ranks, mine->owned_counts, mine->owned,
                                       mine->ghost_counts, mine->ghosts, MPI_DOUBLE, FIELDS,
                                       MPI_INFO_NULL, QUEUE, &halo));
        for (int i = 0; i < COUNT_OF(ops); i++)
            exchange(meshes, halo, fields, ops[i]);
        OK(MPIX_GpuHalo_free(&halo));
        for (int owner = 0; owner < size; owner++)
            mesh_destroy(&meshes[owner]);
        free(meshes);
    }
}

/* Cell 1 is a ghost of the next rank's cell 0. */
static MPIX_GpuHalo ring_of(MPI_Datatype cell)
{
    MPIX_GpuHalo halo;
    OK(MPIX_GpuHalo_create_indexed(2, (int[]){previous, next}, (int[]){1, 0}, (MPI_Aint[]){0},
                                   (int[]){0, 1}, (MPI_Aint[]){1}, cell, 1, MPI_INFO_NULL, QUEUE,
                                   &halo));
    return halo;
}

/* Returns the error of the scatter. `cells` has the owned cell and the ghost, and is updated. */
static int scatter_once(MPI_Datatype cell, MPI_Op op, void *cells, size_t bytes)
{
    MPIX_GpuHalo halo = ring_of(cell);
    void *field = buffer(bytes);
    copy_now(field, cells, bytes);
    const int status = MPIX_GpuHalo_scatter(halo, &field, op);
    copy_now(cells, field, bytes);
    return status;
}

#define EXPECT_RESULT(type, cell, op, own, ghost, wanted)                                          \
    do {                                                                                           \
        type cells[] = {own, ghost};                                                               \
        OK(scatter_once(cell, op, cells, sizeof cells));                                           \
        assert_true(cells[0] == (type)(wanted) && cells[1] == (type)(ghost));                      \
    } while (0)

TEST(each_kind_of_number_has_its_own_arithmetic)
{
    EXPECT_RESULT(int, MPI_INT, MPI_MIN, 5, -7, -7);
    EXPECT_RESULT(unsigned, MPI_UNSIGNED, MPI_MIN, 5, 4000000000, 5);
    EXPECT_RESULT(int64_t, MPI_INT64_T, MPI_MAX, -1, INT64_MAX, INT64_MAX);
    EXPECT_RESULT(int64_t, MPI_LONG_LONG, MPI_SUM, INT64_C(1) << 60, -1, (INT64_C(1) << 60) - 1);
    EXPECT_RESULT(uint8_t, MPI_UINT8_T, MPI_SUM, 200, 100, 44);
    EXPECT_RESULT(float, MPI_FLOAT, MPI_MAX, -2.5F, -1.5F, -1.5F);
    EXPECT_RESULT(double complex, MPI_C_DOUBLE_COMPLEX, MPI_SUM, 1 + 2 * I, 3 - 5 * I, 4 - 3 * I);
    EXPECT_RESULT(long double, MPI_LONG_DOUBLE, MPI_REPLACE, 1, 0.1L, 0.1L);
    if (on_gpu())
        FAILS(scatter_once(MPI_LONG_DOUBLE, MPI_SUM, (long double[2]){0}, 2 * sizeof(long double)),
              MPI_ERR_TYPE, "long double");
    else
        EXPECT_RESULT(long double, MPI_LONG_DOUBLE, MPI_SUM, 1, 0x1p-60L, 1 + 0x1p-60L);
}

TEST(other_cells_can_only_be_replaced)
{
    struct {
        double value;
        int index;
    } pairs[] = {{1, 2}, {3, 4}};
    FAILS(scatter_once(MPI_DOUBLE_INT, MPI_SUM, pairs, sizeof pairs), MPI_ERR_OP, "MPI_REPLACE");
    FAILS(scatter_once(MPI_C_DOUBLE_COMPLEX, MPI_MIN, pairs, sizeof pairs), MPI_ERR_OP, "complex");
    FAILS(scatter_once(MPI_DOUBLE, MPI_PROD, pairs, sizeof pairs), MPI_ERR_OP, "MPI_SUM");
    assert_true(pairs[0].value == 1);
    OK(scatter_once(MPI_DOUBLE_INT, MPI_REPLACE, pairs, sizeof pairs));
    assert_true(pairs[0].value == 3 && pairs[0].index == 4);

    MPI_Datatype three;
    char text[] = "abcdef";
    MPI_Type_contiguous(3, MPI_BYTE, &three);
    OK(scatter_once(three, MPI_REPLACE, text, sizeof text));
    assert_string_equal(text, "defdef");
    MPI_Type_free(&three);
}

TEST(a_rank_with_no_neighbours_needs_no_arrays)
{
    MPIX_GpuHalo halo;
    OK(MPIX_GpuHalo_create_indexed(0, NULL, NULL, NULL, NULL, NULL, MPI_INT, 1, MPI_INFO_NULL,
                                   QUEUE, &halo));
    OK(MPIX_GpuHalo_gather(halo, (void *[]){NULL}));
    OK(MPIX_GpuHalo_start_scatter(halo, NULL, MPI_SUM));
    FAILS(MPIX_GpuHalo_gather(halo, NULL), MPI_ERR_REQUEST, "active");
    OK(MPIX_GpuHalo_free(&halo));
    assert_null(halo);
}

/* Each halo needs more memory than the queue has at first. */
TEST(halos_that_come_and_go_leave_nothing_behind)
{
    enum { CELLS = 4, FIELD_BYTES = 2 * CELLS << 20 };
    MPI_Datatype cell;
    MPI_Type_contiguous(FIELD_BYTES / 2, MPI_BYTE, &cell);
    char *field = buffer(FIELD_BYTES);
    const int before = count_descriptors();
    for (int round = 0; round < rounds(16); round++) {
        MPIX_GpuHalo halo = ring_of(cell);
        harness_fill(stream, field, FIELD_BYTES / 2, (uint64_t)round + rank);
        OK(MPIX_GpuHalo_gather(halo, (void *[]){field}));
        OK(MPIX_GpuHalo_free(&halo));
        harness_check(stream, field + FIELD_BYTES / 2, FIELD_BYTES / 2, (uint64_t)round + next, 0);
        EXPECT_DATA();
    }
    assert_in_range(count_descriptors(), 0, before + 4 + (has_network() ? 2 * size : 0));
    MPI_Type_free(&cell);
}

TEST(a_nan_wins_a_scatters_minimum_or_maximum)
{
    for (int ghost = 0; ghost < 2; ghost++) {
        double wide[] = {1, 1};
        float narrow[] = {1, 1};
        wide[ghost] = narrow[ghost] = NAN;
        OK(scatter_once(MPI_DOUBLE, MPI_MIN, wide, sizeof wide));
        OK(scatter_once(MPI_FLOAT, MPI_MAX, narrow, sizeof narrow));
        assert_true(isnan(wide[0]) && isnan(narrow[0]));
    }
}

GROUP(meshes, CASE(random_meshes_combine_in_list_order),
      CASE(each_kind_of_number_has_its_own_arithmetic), CASE(other_cells_can_only_be_replaced),
      CASE(a_rank_with_no_neighbours_needs_no_arrays),
      CASE(halos_that_come_and_go_leave_nothing_behind),
      CASE(a_nan_wins_a_scatters_minimum_or_maximum));
