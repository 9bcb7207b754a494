/* MPI's own collectives on device memory, in the patched MPICH. */
#include "device-memory.h"

enum { MOST_RANKS = 16, MOST_INTS = 1 << 16 };
enum form { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };

#define INIT(name, ...) MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, &call->request)
#define IN_FORM(name, nonblocking, ...)                                                            \
    (call->form == BLOCKING      ? MPI_##name(__VA_ARGS__)                                         \
     : call->form == NONBLOCKING ? MPI_##nonblocking(__VA_ARGS__, &call->request)                  \
                                 : INIT(name, __VA_ARGS__))

typedef struct collective {
    enum form form;
    MPI_Comm comm;
    MPI_Request request;
    MPI_Datatype type, types[MOST_RANKS];
    MPI_Op op;
    int count, root;
    int counts[MOST_RANKS], places[MOST_RANKS], offsets[MOST_RANKS];
    MPI_Aint addresses[MOST_RANKS];
    char *in, *out;
    const void *in_or_place, *in_or_root_place;
} collective;

static int move(collective *call, int which)
{
#define SEND(in) call->in, call->count, call->type
#define RECEIVE call->out, call->count, call->type
#define PIECES(buffer) call->buffer, call->counts, call->places, call->type
#define TYPED(buffer, places) call->buffer, call->counts, call->places, call->types
    switch (which) {
    case 0:
        return IN_FORM(Bcast, Ibcast, RECEIVE, call->root, call->comm);
    case 1:
        return IN_FORM(Gather, Igather, SEND(in_or_root_place), RECEIVE, call->root, call->comm);
    case 2:
        return IN_FORM(Gatherv, Igatherv, SEND(in_or_root_place), PIECES(out), call->root,
                       call->comm);
    case 3:
        return IN_FORM(Scatter, Iscatter, SEND(in), RECEIVE, call->root, call->comm);
    case 4:
        return IN_FORM(Scatterv, Iscatterv, PIECES(in), RECEIVE, call->root, call->comm);
    case 5:
        return IN_FORM(Allgather, Iallgather, SEND(in_or_place), RECEIVE, call->comm);
    case 6:
        return IN_FORM(Allgatherv, Iallgatherv, SEND(in_or_place), PIECES(out), call->comm);
    case 7:
        return IN_FORM(Alltoall, Ialltoall, SEND(in_or_place), RECEIVE, call->comm);
    case 8:
        return IN_FORM(Alltoallv, Ialltoallv, PIECES(in_or_place), PIECES(out), call->comm);
    case 9:
        return IN_FORM(Alltoallw, Ialltoallw, TYPED(in_or_place, offsets), TYPED(out, offsets),
                       call->comm);
    case 10:
        return IN_FORM(Neighbor_allgather, Ineighbor_allgather, SEND(in), RECEIVE, call->comm);
    case 11:
        return IN_FORM(Neighbor_allgatherv, Ineighbor_allgatherv, SEND(in), PIECES(out),
                       call->comm);
    case 12:
        return IN_FORM(Neighbor_alltoall, Ineighbor_alltoall, SEND(in), RECEIVE, call->comm);
    case 13:
        return IN_FORM(Neighbor_alltoallv, Ineighbor_alltoallv, PIECES(in), PIECES(out),
                       call->comm);
    default:
        return IN_FORM(Neighbor_alltoallw, Ineighbor_alltoallw, TYPED(in, addresses),
                       TYPED(out, addresses), call->comm);
    }
}

static int reduce(collective *call, int which)
{
#define VECTORS(in) call->in, call->out, call->count, call->type, call->op
    switch (which) {
    case 0:
        return IN_FORM(Reduce, Ireduce, VECTORS(in_or_root_place), call->root, call->comm);
    case 1:
        return IN_FORM(Allreduce, Iallreduce, VECTORS(in_or_place), call->comm);
    case 2:
        return IN_FORM(Reduce_scatter_block, Ireduce_scatter_block, VECTORS(in), call->comm);
    case 3:
        return IN_FORM(Reduce_scatter, Ireduce_scatter, call->in, call->out, call->counts,
                       call->type, call->op, call->comm);
    case 4:
        return IN_FORM(Scan, Iscan, VECTORS(in_or_place), call->comm);
    case 5:
        return IN_FORM(Exscan, Iexscan, VECTORS(in), call->comm);
    default:
        return call->form = BLOCKING, MPI_Reduce_local(VECTORS(in));
    }
}

/* MPICH 4.0's large MPI_Reduce crashes in place on any other root than 0, on any memory. */
static int root_for(bool in_place, int choice)
{
    return in_place && MPICH_NUMVERSION < 40100000 ? 0 : choice % size;
}

static void describe(trial *self, collective *call)
{
    const int periodic = true, pieces = size + 1;
    MPI_Aint lower, extent;
    MPI_Type_get_extent(call->type, &lower, &extent);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &periodic, false, &call->comm);
    call->request = MPI_REQUEST_NULL;
    call->count = trial_size(self, MOST_INTS);
    for (int i = 0; i < pieces; i++) {
        call->counts[i] = call->count;
        call->places[i] = (pieces - 1 - i) * (call->count + 1);
        call->addresses[i] = call->offsets[i] = call->places[i] * (int)extent;
        call->types[i] = call->type;
    }
    call->in = trial_buffer(self, (size_t)(pieces * extent) * (size_t)(call->count + 1));
    call->out = trial_buffer(self, (size_t)(pieces * extent) * (size_t)(call->count + 1));
    const bool in_place = !draw(&self->seed, 3);
    call->root = root_for(in_place, (int)draw(&self->seed, (uint64_t)size));
    call->in_or_place = in_place ? MPI_IN_PLACE : call->in;
    call->in_or_root_place = rank == call->root ? call->in_or_place : call->in;
}

/* A persistent one has other data in each run. */
static void finish(trial *self, collective *call, int runs)
{
    for (int run = 0; call->form == PERSISTENT && run < runs; run++) {
        device_copy(call->in, &run, sizeof run);
        OK(MPI_Start(&call->request));
        harness_await(&call->request, MPI_STATUS_IGNORE);
    }
    if (call->form == PERSISTENT)
        OK(MPI_Request_free(&call->request));
    harness_await(&call->request, MPI_STATUS_IGNORE);
    trial_note(self, call->count);
    MPI_Comm_free(&call->comm);
}

/* They have a gap between them. */
static MPI_Datatype two_ints(void)
{
    MPI_Datatype type;
    MPI_Type_vector(2, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void move_data(trial *self, int variant)
{
    const bool is_derived =
        draw(&self->seed, 2) && (variant % FORMS != PERSISTENT || MPICH_KEEPS_TYPES);
    collective call = {.form = variant % FORMS, .type = is_derived ? two_ints() : MPI_2INT};
    describe(self, &call);
    OK(move(&call, variant / FORMS));
    /* MPICH's persistent scatter and allgather go wrong at their second start, on any memory. */
    finish(self, &call, 1);
    if (is_derived)
        MPI_Type_free(&call.type);
}

TEST(every_movement_gives_what_host_memory_does)
{
    NEED(size < MOST_RANKS);
    compare_with_host(move_data, 15 * FORMS);
}

/* It composes affine maps, which does not commute. It runs on the host. */
static void compose(void *in, void *inout, int *count,
                    MPI_Datatype *type) /* NOLINT(readability-non-const-parameter): MPI's type */
{
    (void)type;
    const unsigned *first = in;
    for (unsigned *second = inout; second < (unsigned *)inout + 3L * *count;
         first += 3, second += 3) {
        second[2] += second[0] * first[2];
        second[0] *= first[0];
    }
}

/* As doubles, the buffers' small ints are tiny numbers whose sums are exact. */
static void reduce_data(trial *self, int variant)
{
    const struct {
        MPI_Datatype type;
        MPI_Op op;
    } kinds[] = {{MPI_INT, MPI_SUM},
                 {MPI_DOUBLE, MPI_SUM},
                 {MPI_UNSIGNED_SHORT, MPI_BXOR},
                 {MPI_INT64_T, MPI_MAX},
                 {MPI_2INT, MPI_MINLOC}};
    const int choice = (int)draw(
        &self->seed, COUNT_OF(kinds) + (variant % FORMS != PERSISTENT || MPICH_KEEPS_TYPES));
    const bool is_users = choice == COUNT_OF(kinds);
    collective call = {.form = variant % FORMS, .type = is_users ? two_ints() : kinds[choice].type};
    if (is_users)
        MPI_Op_create(compose, false, &call.op);
    else
        call.op = kinds[choice].op;
    describe(self, &call);
    OK(reduce(&call, variant / FORMS));
    finish(self, &call, 2);
    /* MPI leaves these undefined. */
    if (variant / FORMS == 5 && rank == 0)
        device_copy(call.out, call.in, self->buffers[0].bytes);
    if (is_users) {
        MPI_Op_free(&call.op);
        MPI_Type_free(&call.type);
    }
}

TEST(every_reduction_gives_what_host_memory_does)
{
    NEED(size < MOST_RANKS);
    compare_with_host(reduce_data, 7 * FORMS);
}

/* The vectors are staged at their first use, and lent from the second on. */
static void reduce_again_and_again(trial *self, int variant)
{
    const int count = variant == 0 ? (17 << 18) + 3 : (1 << 14) + trial_size(self, 1 << 17);
    const int root = root_for(variant & 1, variant);
    const size_t skew = draw(&self->seed, 4) * sizeof(int),
                 bytes = (size_t)count * sizeof(int) + skew;
    char *in = trial_buffer(self, bytes) + skew, *out = trial_buffer(self, bytes);
    for (int use = 0; use < 3; use++) {
        const void *source = variant & 1 && (variant < 4 || rank == root) ? MPI_IN_PLACE : in;
        OK(variant < 4 ? MPI_Allreduce(source, out, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD)
                       : MPI_Reduce(source, rank == root ? out : NULL, count, MPI_INT, MPI_SUM,
                                    root, MPI_COMM_WORLD));
    }
}

TEST(large_reductions_give_what_host_memory_does)
{
    compare_with_host(reduce_again_and_again, 8);
}

GROUP(plain_collectives, CASE(every_movement_gives_what_host_memory_does),
      CASE(every_reduction_gives_what_host_memory_does),
      CASE(large_reductions_give_what_host_memory_does));
