/* The collectives with a block for each edge of a graph, compared with a plain reference: those of
 * neighbours, and Alltoallw, whose graph is complete. */
#include <string.h>

#include "forms.h"
#include "harness/pattern.h"
#include "topologies.h"

enum call { ALLGATHER, ALLGATHERV, ALLTOALL, ALLTOALLV, ALLTOALLW, CALLS, ALLTOALLW_OF_ALL };
enum { GUARD = 64, LAYOUTS = 3, UNIT_BYTES = 3 * sizeof(int) };

typedef struct side {
    int counts[MOST_EDGES], displacements[MOST_EDGES];
    MPI_Count large_counts[MOST_EDGES];
    MPI_Aint large_displacements[MOST_EDGES];
    MPI_Datatype types[MOST_EDGES];
    mirrored data;
} side;

typedef struct trial {
    enum call call;
    uint64_t seed;
    int most_units;
    bool in_place;
} trial;

static MPI_Datatype layouts[LAYOUTS];

static int count_units(const trial *self, int block)
{
    const int from = block / size, to = block % size;
    uint64_t seed = self->seed + (uint64_t)(self->in_place && to < from ? to * size + from : block);
    if (self->call == ALLGATHER || self->call == ALLTOALL)
        return self->most_units;
    return draw(&seed, 4) ? (int)draw(&seed, (uint64_t)self->most_units + 1) : 0;
}

static void put_block(const side *self, int index, uint64_t pattern, char *to)
{
    const size_t bytes = (size_t)self->counts[index] * UNIT_BYTES;
    char *packed = host_memory(bytes + 1);
    for (size_t i = 0; i < bytes; i++)
        packed[i] = (char)harness_pattern(pattern, i);
    if (bytes)
        MPI_Unpack(packed, (int)bytes, &(int){0}, to, self->counts[index], self->types[index],
                   MPI_COMM_SELF);
    free(packed);
}

/* Blocks that vary lie backwards, with gaps. `theirs` gets what `ours` must hold after the call. */
static void lay_out(const trial *call, const edge_list *list, bool sends, uint64_t *seed,
                    side *self)
{
    const bool gathers = call->call <= ALLGATHERV, is_typed = call->call >= ALLTOALLW;
    const bool varies = call->call != ALLGATHER && call->call != ALLTOALL;
    const int count = sends && gathers ? 1 : list->count;
    int blocks[MOST_EDGES];
    MPI_Aint offsets[MOST_EDGES], end = 0, low, extent;
    MPI_Datatype type = self->types[0] = layouts[draw(seed, LAYOUTS)];
    for (int turn = 0; turn < count; turn++) {
        const int i = varies ? count - 1 - turn : turn;
        blocks[i] = !gathers ? list->numbers[i] : sends ? rank : list->peers[i];
        self->large_counts[i] = self->counts[i] = count_units(call, blocks[i]);
        type = is_typed ? layouts[draw(seed, LAYOUTS)] : type;
        self->types[i] = is_typed && !self->counts[i] ? MPI_DATATYPE_NULL : type;
        MPI_Type_get_extent(type, &low, &extent);
        offsets[i] = end;
        self->large_displacements[i] = self->displacements[i] =
            (int)(is_typed ? end : end / extent);
        end += extent * (self->counts[i] + (varies ? (int)draw(seed, 3) : 0));
    }
    const size_t bytes = (size_t)end + 2 * (size_t)GUARD;
    char *contents = memset(host_memory(bytes), 'x', bytes);
    for (int i = 0; i < count && (sends || call->in_place); i++)
        put_block(self, i, call->seed + (uint64_t)(sends ? blocks[i] : rank * size + i),
                  contents + GUARD + offsets[i]);
    self->data = mirrored_create(draw_memory(seed), contents, bytes);
    for (int i = 0; i < count && !sends; i++)
        if (list->peers[i] != MPI_PROC_NULL)
            put_block(self, i, call->seed + (uint64_t)blocks[i], contents + GUARD + offsets[i]);
}

#define AT(side) ((side)->data.ours + GUARD)
#define SMALL(side) (side)->counts, (side)->displacements
#define LARGE(side) (side)->large_counts, (side)->large_displacements
#define MIXED(side) (side)->counts, (side)->large_displacements

static int make_call(form *how, const trial *self, const side *in, const side *out, bool large)
{
    const void *sent = self->in_place ? MPI_IN_PLACE : AT(in);
    MPI_Datatype from = in->types[0], to = out->types[0];
    const int units = self->most_units;
    switch (self->call) {
    case ALLGATHER:
        return IN_FORM(how, Neighbor_allgather, Ineighbor_allgather, , sent, units, from, AT(out),
                       units, to);
    case ALLGATHERV:
        return large ? IN_FORM(how, Neighbor_allgatherv, Ineighbor_allgatherv, _c, sent,
                               in->counts[0], from, AT(out), LARGE(out), to)
                     : IN_FORM(how, Neighbor_allgatherv, Ineighbor_allgatherv, , sent,
                               in->counts[0], from, AT(out), SMALL(out), to);
    case ALLTOALL:
        return IN_FORM(how, Neighbor_alltoall, Ineighbor_alltoall, , sent, units, from, AT(out),
                       units, to);
    case ALLTOALLV:
        return large ? IN_FORM(how, Neighbor_alltoallv, Ineighbor_alltoallv, _c, sent, LARGE(in),
                               from, AT(out), LARGE(out), to)
                     : IN_FORM(how, Neighbor_alltoallv, Ineighbor_alltoallv, , sent, SMALL(in),
                               from, AT(out), SMALL(out), to);
    case ALLTOALLW:
        return large ? IN_FORM(how, Neighbor_alltoallw, Ineighbor_alltoallw, _c, sent, LARGE(in),
                               in->types, AT(out), LARGE(out), out->types)
                     : IN_FORM(how, Neighbor_alltoallw, Ineighbor_alltoallw, , sent, MIXED(in),
                               in->types, AT(out), MIXED(out), out->types);
    default:
        return large ? IN_FORM(how, Alltoallw, Ialltoallw, _c, sent, LARGE(in), in->types, AT(out),
                               LARGE(out), out->types)
                     : IN_FORM(how, Alltoallw, Ialltoallw, , sent, SMALL(in), in->types, AT(out),
                               SMALL(out), out->types);
    }
}

/* A unit is three ints. */
static void create_layouts(void)
{
    MPI_Type_contiguous(3, MPI_INT, &layouts[0]);
    MPI_Type_vector(3, 1, 2, MPI_INT, &layouts[1]);
    MPI_Type_indexed(2, (int[]){1, 2}, (int[]){4, 0}, MPI_INT, &layouts[2]);
    for (int i = 0; i < LAYOUTS; i++)
        MPI_Type_commit(&layouts[i]);
}

static void perform(const graph *edges, enum call call, uint64_t seed, size_t bytes)
{
    const bool in_place = call == ALLTOALLW_OF_ALL && !draw(&seed, 3);
    const trial self = {call, draw(&seed, UINT32_MAX), (int)(bytes / UNIT_BYTES), in_place};
    form how = draw_form(&seed, !in_place);
    uint64_t own_seed = self.seed * MOST_RANKS + (uint64_t)rank;
    side in = {0}, out = {0};
    create_layouts();
    lay_out(&self, &edges->out, true, &own_seed, &in);
    lay_out(&self, &edges->in, false, &own_seed, &out);
    OK(make_call(&how, &self, &in, &out, draw(&own_seed, 2)));
    for (int i = 0; i < LAYOUTS; i++)
        MPI_Type_free(&layouts[i]);
    form_run(&how);
    form_free(&how);
    EXPECT_BYTES(out.data.ours, out.data.theirs, out.data.bytes);
    EXPECT_BYTES(in.data.ours, in.data.theirs, in.data.bytes);
    mirrored_free(&in.data);
    mirrored_free(&out.data);
}

static void perform_each(const graph edges, uint64_t seed)
{
    for (int i = 0; i < (int)setting("TEST_PROGRAMS", (uint64_t)rounds(100)) / 4 + CALLS; i++) {
        const size_t bytes = draw_bytes(&seed);
        perform(&edges, i % CALLS, seed, bytes);
    }
}

TEST(cartesian_neighbours_get_their_blocks)
{
    const uint64_t seed = setting("TEST_SEED", 1);
    perform_each(open_cartesian(3, (int[]){1, 1, 1}), seed);
    perform_each(open_cartesian(2, (int[]){0, 1}), seed + 1);
}

TEST(neighbours_in_graphs_get_their_blocks)
{
    const uint64_t seed = setting("TEST_SEED", 1);
    perform_each(open_star(), seed);
    for (uint64_t i = 1; i < 3; i++)
        perform_each(open_directed(seed + i), seed + i);
}

TEST(blocks_of_several_chunks_reach_one_neighbour_twice)
{
    const graph edges = open_cartesian(2, (int[]){1, 0});
    perform(&edges, ALLTOALLW, setting("TEST_SEED", 1), 5 * MIB / 2);
}

TEST(an_alltoallw_gives_each_block_its_own_type)
{
    const graph complete = complete_graph();
    for (int i = 0; i < (int)setting("TEST_PROGRAMS", (uint64_t)rounds(100)); i++) {
        uint64_t seed = setting("TEST_SEED", 1) + (uint64_t)i;
        const size_t bytes = draw_bytes(&seed);
        perform(&complete, ALLTOALLW_OF_ALL, seed, bytes);
    }
}

TEST(displacements_from_mpi_bottom_are_addresses)
{
    open_cartesian(1, (int[]){1});
    char *out = buffer(8), *in = buffer(8);
    const MPI_Aint from[] = {(MPI_Aint)out, 0}, to[] = {0, (MPI_Aint)in};
    const MPI_Datatype types[] = {MPI_DOUBLE, MPI_DOUBLE};
    harness_fill(stream, out, 8, (uint64_t)rank);
    OK(MPIX_GpuNeighbor_alltoallw(MPI_BOTTOM, (int[]){1, 0}, from, types, MPI_BOTTOM, (int[]){0, 1},
                                  to, types, QUEUE));
    harness_check(stream, in, 8, (uint64_t)next, 0);
    EXPECT_DATA();
}

/* Each call takes a place in the receiver's store of unexpected messages, unless it is held back.
 */
TEST(a_rank_that_only_sends_does_not_run_ahead)
{
    NEED(size > 1 && !has_network());
    MPI_Comm comm;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, rank == 1, (int[]){0}, (int[]){1}, rank == 0,
                                   (int[]){1}, (int[]){1}, MPI_INFO_NULL, 0, &comm);
    reopen_on(comm, MPI_INFO_NULL);
    char *data = buffer(2);
    int done = true;
    if (rank == 0) {
        OK(MPIX_GpuNeighbor_allgather(data, 1, MPI_BYTE, data + 1, 1, MPI_BYTE, QUEUE));
        for (const double end = MPI_Wtime() + 0.05; MPI_Wtime() < end;)
            OK(MPIX_GpuQueue_test(QUEUE, &done));
        assert_false(done);
    }
    barrier();
    if (rank != 0)
        OK(MPIX_GpuNeighbor_allgather(data, 1, MPI_BYTE, data + 1, 1, MPI_BYTE, QUEUE));
    OK(MPIX_GpuQueue_wait(QUEUE));
}

TEST(a_bad_topology_type_or_buffer_enqueues_nothing)
{
    const int ones[] = {1, 1};
    const MPI_Aint places[] = {0, 4};
    const MPI_Datatype types[] = {MPI_INT, MPI_INT}, one_null[] = {MPI_INT, MPI_DATATYPE_NULL};
    FAILS(MPIX_GpuNeighbor_alltoall(NULL, 0, MPI_INT, NULL, 0, MPI_INT, QUEUE), MPI_ERR_TOPOLOGY,
          "has no neighbours");
    const graph edges = open_cartesian(1, (int[]){1});
    char *in = buffer(8), *out = buffer(8);
    if (rank == 0) {
        FAILS(MPIX_GpuNeighbor_alltoall(MPI_IN_PLACE, 1, MPI_INT, out, 1, MPI_INT, QUEUE),
              MPI_ERR_BUFFER, "MPI_IN_PLACE");
        FAILS(MPIX_GpuNeighbor_alltoall(in, 1, MPI_INT, in, 1, MPI_INT, QUEUE), MPI_ERR_BUFFER,
              "the same");
        FAILS(
            MPIX_GpuNeighbor_allgatherv(in, 1, MPI_INT, out, (int[]){1, -1}, ones, MPI_INT, QUEUE),
            MPI_ERR_COUNT, "negative");
        FAILS(
            MPIX_GpuNeighbor_alltoallw(in, ones, places, types, out, ones, places, one_null, QUEUE),
            MPI_ERR_TYPE, "piece 1 of the receive buffer");
        FAILS(MPIX_GpuNeighbor_alltoallw(in, ones, places, NULL, out, ones, places, types, QUEUE),
              MPI_ERR_ARG, "the send types are null");
        FAILS(
            MPIX_GpuNeighbor_alltoallw(NULL, ones, places, types, out, ones, places, types, QUEUE),
            MPI_ERR_BUFFER, "null");
    }
    perform(&edges, ALLTOALL, 1, 100);
}

GROUP(coll_neighbours, CASE(cartesian_neighbours_get_their_blocks),
      CASE(neighbours_in_graphs_get_their_blocks),
      CASE(blocks_of_several_chunks_reach_one_neighbour_twice),
      CASE(an_alltoallw_gives_each_block_its_own_type),
      CASE(displacements_from_mpi_bottom_are_addresses),
      CASE(a_rank_that_only_sends_does_not_run_ahead),
      CASE(a_bad_topology_type_or_buffer_enqueues_nothing));
