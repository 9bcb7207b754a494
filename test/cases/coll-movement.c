/* The collectives that only move data, compared with plain MPI's. */
#include <stdio.h>
#include <stdlib.h>

#include "collective-buffers.h"
#include "forms.h"
#include "harness/pattern.h"

enum movement { BCAST, GATHER, SCATTER, ALLGATHER, ALLTOALL, MOVEMENTS };
enum { GUARD = 64, LAYOUTS = 4 };

/* One buffer argument. Whatever its type, its counts are of units with the same signature. */
typedef struct side {
    MPI_Datatype type;
    int per_unit, count;
    int counts[MOST_RANKS], displacements[MOST_RANKS];
    MPI_Count large_counts[MOST_RANKS];
    MPI_Aint large_displacements[MOST_RANKS];
    mirrored data;
    size_t start;
    bool in_place;
} side;

typedef struct collective {
    enum movement movement;
    bool varies, large, in_place, of_bytes;
    int root;
    int units[MOST_RANKS][MOST_RANKS]; /* from one rank for another */
    side in, out;
} collective;

/* A unit is a byte, or three ints. */
static void choose_type(const collective *call, uint64_t *seed, side *self)
{
    const uint64_t layout = call->of_bytes ? 0 : draw(seed, LAYOUTS);
    self->per_unit = layout || call->of_bytes ? 1 : 3;
    if (layout == 0)
        MPI_Type_dup(call->of_bytes ? MPI_BYTE : MPI_INT, &self->type);
    else if (layout == 1)
        MPI_Type_contiguous(3, MPI_INT, &self->type);
    else if (layout == 2)
        MPI_Type_vector(3, 1, 2, MPI_INT, &self->type);
    else
        MPI_Type_indexed(2, (int[]){1, 2}, (int[]){4, 1}, MPI_INT, &self->type);
    MPI_Type_commit(&self->type);
}

/* Pieces that vary lie end to end, or backwards with gaps. */
static void lay_out(const collective *call, uint64_t *seed, int pieces, const int units[],
                    side *self)
{
    const bool backwards = call->varies && pieces > 1 && draw(seed, 2);
    MPI_Aint low, extent;
    int end = 0;
    choose_type(call, seed, self);
    for (int i = 0; i < pieces; i++) {
        const int piece = backwards ? pieces - 1 - i : i;
        self->large_counts[piece] = self->counts[piece] = units[piece] * self->per_unit;
        self->large_displacements[piece] = self->displacements[piece] = end;
        end += self->counts[piece] + (backwards ? (int)draw(seed, 3) : 0);
    }
    self->count = self->counts[0];
    self->start = GUARD + draw(seed, 4) * (call->of_bytes ? 1 : sizeof(int));
    MPI_Type_get_extent(self->type, &low, &extent);
    const size_t bytes = self->start + (size_t)(end * extent) + GUARD;
    const uint64_t pattern = draw(seed, 1000000);
    char *contents = host_memory(bytes);
    for (size_t i = 0; i < bytes; i++)
        contents[i] = (char)harness_pattern(pattern, i);
    self->data = mirrored_create(draw_memory(seed), contents, bytes);
}

static void draw_units(collective *call, uint64_t *seed, size_t bytes)
{
    const int most = (int)(bytes / (call->of_bytes ? 1 : 3 * sizeof(int)));
    for (int from = 0; from < size; from++)
        for (int to = 0; to < size; to++) {
            int *units = &call->units[from][to];
            *units = !call->varies ? most : draw(seed, 4) ? (int)draw(seed, (uint64_t)most + 1) : 0;
            if (call->movement == ALLGATHER)
                *units = call->units[from][0];
            if (call->movement == ALLTOALL && call->in_place && to < from)
                *units = call->units[to][from];
        }
}

static void prepare(collective *call, uint64_t *seed, size_t bytes)
{
    const enum movement movement = call->movement;
    uint64_t own_seed = draw(seed, UINT32_MAX) * MOST_RANKS + (uint64_t)rank;
    int sent[MOST_RANKS] = {0}, received[MOST_RANKS] = {0};
    const bool spreads = movement == SCATTER || movement == ALLTOALL;
    const bool gathers = movement != SCATTER && movement != BCAST;
    draw_units(call, seed, bytes);
    for (int peer = 0; peer < size; peer++) {
        sent[peer] = call->units[rank][spreads ? peer : call->root];
        received[peer] = call->units[gathers ? peer : call->root][rank];
    }
    lay_out(call, &own_seed, spreads ? size : 1, sent, &call->in);
    lay_out(call, &own_seed, gathers ? size : 1, received, &call->out);
    (movement == SCATTER ? &call->out : &call->in)->in_place =
        call->in_place && (movement >= ALLGATHER || rank == call->root);
}

static void *argument(const side *self, bool ours)
{
    return self->in_place ? MPI_IN_PLACE
                          : (ours ? self->data.ours : self->data.theirs) + self->start;
}

#define EVEN(side) argument(side, ours), (side)->count, (side)->type
#define VARIED(side) argument(side, ours), (side)->counts, (side)->displacements, (side)->type
#define LARGE(side)                                                                                \
    argument(side, ours), (side)->large_counts, (side)->large_displacements, (side)->type

static int call_ours(const collective *call, form *how)
{
    const side *in = &call->in, *out = &call->out;
    const bool ours = true;
    switch (call->movement) {
    case BCAST:
        return IN_FORM(how, Bcast, Ibcast, , EVEN(out), call->root);
    case GATHER:
        return !call->varies ? IN_FORM(how, Gather, Igather, , EVEN(in), EVEN(out), call->root)
               : call->large ? IN_FORM(how, Gatherv, Igatherv, _c, EVEN(in), LARGE(out), call->root)
                             : IN_FORM(how, Gatherv, Igatherv, , EVEN(in), VARIED(out), call->root);
    case SCATTER:
        return !call->varies ? IN_FORM(how, Scatter, Iscatter, , EVEN(in), EVEN(out), call->root)
               : call->large
                   ? IN_FORM(how, Scatterv, Iscatterv, _c, LARGE(in), EVEN(out), call->root)
                   : IN_FORM(how, Scatterv, Iscatterv, , VARIED(in), EVEN(out), call->root);
    case ALLGATHER:
        return !call->varies ? IN_FORM(how, Allgather, Iallgather, , EVEN(in), EVEN(out))
               : call->large ? IN_FORM(how, Allgatherv, Iallgatherv, _c, EVEN(in), LARGE(out))
                             : IN_FORM(how, Allgatherv, Iallgatherv, , EVEN(in), VARIED(out));
    default:
        return !call->varies ? IN_FORM(how, Alltoall, Ialltoall, , EVEN(in), EVEN(out))
               : call->large ? IN_FORM(how, Alltoallv, Ialltoallv, _c, LARGE(in), LARGE(out))
                             : IN_FORM(how, Alltoallv, Ialltoallv, , VARIED(in), VARIED(out));
    }
}

/* Even pieces are a case of varied ones. */
static int call_theirs(const collective *call, const side *in, MPI_Request *request)
{
    const side *out = &call->out;
    const bool ours = false;
    switch (call->movement) {
    case BCAST:
        return MPI_Ibcast(EVEN(out), call->root, MPI_COMM_WORLD, request);
    case GATHER:
        return MPI_Igatherv(EVEN(in), VARIED(out), call->root, MPI_COMM_WORLD, request);
    case SCATTER:
        return MPI_Iscatterv(VARIED(in), EVEN(out), call->root, MPI_COMM_WORLD, request);
    case ALLGATHER:
        return MPI_Iallgatherv(EVEN(in), VARIED(out), MPI_COMM_WORLD, request);
    default:
        return MPI_Ialltoallv(VARIED(in), VARIED(out), MPI_COMM_WORLD, request);
    }
}

static void perform(collective *call, uint64_t *seed, size_t bytes)
{
    MPI_Request request;
    assert_true(size <= MOST_RANKS);
    prepare(call, seed, bytes);
    /* Open MPI 5.0 can give wrong data for an MPI_Ialltoallv in place, so it sends a copy. */
    side sent = call->in;
    char *copy = NULL;
    if (call->movement == ALLTOALL && call->in_place) {
        sent = call->out;
        sent.data.theirs = copy = host_memory(sent.data.bytes);
        copy_now(copy, sent.data.ours, sent.data.bytes);
    }
    form how = draw_form(seed, !call->in_place);
    OK(call_ours(call, &how));
    form_run(&how);
    OK(call_theirs(call, &sent, &request));
    harness_await(&request, MPI_STATUS_IGNORE);
    free(copy);
    form_free(&how);
    for (side *each = &call->in; each <= &call->out; each++) {
        MPI_Type_free(&each->type);
        EXPECT_BYTES(each->data.ours, each->data.theirs, each->data.bytes);
        mirrored_free(&each->data);
    }
}

static collective draw_collective(uint64_t *seed, enum movement movement)
{
    collective call = {.movement = movement};
    call.varies = movement != BCAST && !draw(seed, 3);
    call.large = draw(seed, 2);
    call.in_place = movement != BCAST && !draw(seed, 3);
    call.of_bytes = draw(seed, 2);
    call.root = (int)draw(seed, (uint64_t)size);
    return call;
}

TEST(random_calls_agree_with_plain_mpi)
{
    for (int i = 0; i < (int)setting("TEST_PROGRAMS", 2 * (uint64_t)rounds(150)); i++) {
        uint64_t seed = setting("TEST_SEED", 1) + (uint64_t)i;
        collective call = draw_collective(&seed, i % MOVEMENTS);
        perform(&call, &seed, draw_bytes(&seed));
    }
}

/* The messages are larger than the staging buffers of a node collective. */
TEST(long_messages_take_many_rounds)
{
    uint64_t seed = setting("TEST_SEED", 1);
    for (enum movement movement = 0; movement < MOVEMENTS; movement++) {
        collective call = draw_collective(&seed, movement);
        call.varies = false;
        perform(&call, &seed, (on_gpu() ? 5 * MIB : 600 * KIB) + 13);
    }
}

/* An alltoall sends to the ranks 1, 2, 4, ... up and down, which from 6 ranks on leaves some
 * out. */
TEST(an_alltoall_needs_no_channel_to_every_rank)
{
    char peers[16];
    NEED(has_network() && size >= 6 && size <= 9);
    snprintf(peers, sizeof peers, "%d", size == 7 ? size - 1 : size - 2);
    reopen_with("max_peers", peers);
    for (int i = 0; i < 12; i++) {
        uint64_t seed = setting("TEST_SEED", 1) + (uint64_t)i;
        collective call = draw_collective(&seed, ALLTOALL);
        call.varies = false;
        perform(&call, &seed, draw_bytes(&seed));
    }
}

GROUP(coll_movement, CASE(random_calls_agree_with_plain_mpi), CASE(long_messages_take_many_rounds),
      CASE(an_alltoall_needs_no_channel_to_every_rank));
