/* The exchanges whose counts only the stream knows, compared with a plain reference. */
#include <string.h>

#include "harness/pattern.h"
#include "stop.h"
#include "topologies.h"

enum { GUARD = 64, SENDS = 0, RECEIVES = 1 };

/* The same buffers serve rounds with different counts. */
typedef struct exchange {
    graph edges;
    bool of_neighbours;
    MPI_Datatype type;
    size_t element_bytes, extent;
    int most; /* elements on an edge */
    MPI_Count capacities[2], *counts[2];
    mirrored buffers[2];
    MPI_Count wanted[MOST_EDGES];
} exchange;

static MPI_Datatype create_type(uint64_t which)
{
    MPI_Datatype type;
    if (which == 0)
        MPI_Type_dup(MPI_BYTE, &type);
    else if (which == 1)
        MPI_Type_contiguous(7, MPI_DOUBLE, &type);
    else
        MPI_Type_vector(3, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static const edge_list *list_of(const exchange *self, int direction)
{
    return direction == SENDS ? &self->edges.out : &self->edges.in;
}

static exchange exchange_create(graph edges, bool of_neighbours, uint64_t *seed, size_t bytes,
                                bool any_memory)
{
    exchange self = {edges, of_neighbours, .type = create_type(draw(seed, 3))};
    uint64_t own_seed = draw(seed, UINT32_MAX) + (uint64_t)rank;
    MPI_Aint low, extent;
    int element_bytes;
    MPI_Type_get_extent(self.type, &low, &extent);
    MPI_Type_size(self.type, &element_bytes);
    self.extent = (size_t)extent;
    self.element_bytes = (size_t)element_bytes;
    self.most = (int)(bytes / self.element_bytes) + 1;
    for (int direction = SENDS; direction <= RECEIVES; direction++) {
        self.capacities[direction] = (MPI_Count)self.most * list_of(&self, direction)->count;
        const size_t whole = (size_t)self.capacities[direction] * self.extent + 2 * (size_t)GUARD;
        self.buffers[direction] = mirrored_create(
            any_memory ? draw_memory(&own_seed) : HARNESS_NATIVE, host_memory(whole), whole);
        self.counts[direction] = (MPI_Count *)buffer(sizeof self.wanted);
    }
    return self;
}

static void exchange_free(exchange *self)
{
    MPI_Type_free(&self->type);
    mirrored_free(&self->buffers[SENDS]);
    mirrored_free(&self->buffers[RECEIVES]);
}

/* Writes the pieces that fit into `theirs`, and gives all their counts. */
static void lay_out(const exchange *self, int direction, uint64_t round, MPI_Count counts[])
{
    const edge_list *list = list_of(self, direction);
    const mirrored *data = &self->buffers[direction];
    MPI_Count end = 0;
    memset(data->theirs, 'x', data->bytes);
    for (int i = 0; i < list->count; end += counts[i++]) {
        uint64_t seed = round * 1000 + (uint64_t)list->numbers[i];
        const bool is_empty =
            !draw(&seed, 4) || (direction == RECEIVES && list->peers[i] == MPI_PROC_NULL);
        counts[i] = is_empty ? 0 : (MPI_Count)draw(&seed, (uint64_t)self->most + 1);
        const size_t bytes = (size_t)counts[i] * self->element_bytes;
        char *packed = host_memory(bytes + 1);
        for (size_t at = 0; at < bytes; at++)
            packed[at] = (char)harness_pattern(seed, at);
        MPI_Unpack(packed, (int)bytes, &(int){0}, data->theirs + GUARD + (size_t)end * self->extent,
                   (int)counts[i], self->type, MPI_COMM_SELF);
        free(packed);
    }
}

static void prepare(exchange *self, uint64_t round)
{
    const mirrored *sent = &self->buffers[SENDS], *received = &self->buffers[RECEIVES];
    MPI_Count counts[MOST_EDGES] = {0};
    lay_out(self, SENDS, round, counts);
    copy_now(self->counts[SENDS], counts, sizeof counts);
    copy_now(sent->ours, sent->theirs, sent->bytes);
    memset(self->wanted, -1, sizeof self->wanted);
    copy_now(self->counts[RECEIVES], self->wanted, sizeof self->wanted);
    copy_now(received->ours, memset(received->theirs, 'x', received->bytes), received->bytes);
    lay_out(self, RECEIVES, round, self->wanted);
}

static int make_call(const exchange *self)
{
    return (self->of_neighbours ? MPIX_GpuNeighbor_alltoallv_counted : MPIX_GpuAlltoallv_counted)(
        self->buffers[SENDS].ours + GUARD, self->counts[SENDS], self->capacities[SENDS],
        self->buffers[RECEIVES].ours + GUARD, self->counts[RECEIVES], self->capacities[RECEIVES],
        self->type, QUEUE);
}

static void expect_results(const exchange *self)
{
    EXPECT_BYTES(self->counts[RECEIVES], self->wanted, sizeof self->wanted);
    for (const mirrored *each = self->buffers; each <= &self->buffers[RECEIVES]; each++)
        EXPECT_BYTES(each->ours, each->theirs, each->bytes);
}

/* One graph serves all rounds. Among all ranks the host reads the counts if `max_peers` is low. */
static void perform(graph edges, bool of_neighbours, uint64_t seed, size_t bytes)
{
    const bool captures = draw(&seed, 2) && on_gpu() && !getenv("MPIX_GPU_MAX_PEERS");
    exchange self = exchange_create(edges, of_neighbours, &seed, bytes, true);
    void *captured = NULL;
    if (captures) {
        harness_capture(stream);
        OK(make_call(&self));
        captured = harness_capture_end(stream);
    }
    for (int round = 0; round < 2; round++) {
        prepare(&self, draw(&seed, UINT32_MAX));
        if (captures)
            harness_replay(stream, captured);
        else
            OK(make_call(&self));
        expect_results(&self);
    }
    if (captures)
        harness_graph_free(stream, captured);
    exchange_free(&self);
}

static void perform_random(graph edges, bool of_neighbours, int share)
{
    for (int i = 0; i <= (int)setting("TEST_PROGRAMS", (uint64_t)rounds(100)) / share; i++) {
        uint64_t seed = setting("TEST_SEED", 1) + (uint64_t)(i * share);
        const size_t bytes = draw_bytes(&seed);
        perform(edges, of_neighbours, seed, bytes);
    }
}

TEST(every_rank_gets_its_pieces_and_their_counts)
{
    perform_random(complete_graph(), false, 2);
    perform(complete_graph(), false, setting("TEST_SEED", 1),
            (on_gpu() ? 20 * MIB : 3 * MIB) / (size_t)size);
}

TEST(every_neighbour_gets_its_pieces_and_their_counts)
{
    NEED(!getenv("MPIX_GPU_MAX_PEERS"));
    perform_random(open_cartesian(3, (int[]){1, 0, 1}), true, 5);
    perform_random(open_star(), true, 7);
    perform_random(open_directed(setting("TEST_SEED", 1)), true, 6);
}

static void enqueue_rounds(void *context)
{
    for (int round = 0; round < 4; round++)
        OK(make_call(context));
}

TEST(it_needs_no_cpu)
{
    NEED_CPU_FREE();
    uint64_t seed = setting("TEST_SEED", 1);
    for (int i = 0; i < 4; i++) {
        const graph edges = i < 2 ? complete_graph() : open_cartesian(2, (int[]){1, 1});
        exchange self = exchange_create(edges, i >= 2, &seed, i % 2 ? 2 * MIB : 500, false);
        prepare(&self, seed);
        run_while_stopped(enqueue_rounds, &self);
        expect_results(&self);
        exchange_free(&self);
    }
}

/* Every rank sends `count` bytes to every rank, and rank 0 has room for all but `missing`. */
static void truncate_at_rank_0(size_t count, size_t missing)
{
    MPI_Count counts[MOST_RANKS];
    const size_t whole = count * (size_t)size, room = whole - (rank == 0 ? missing : 0);
    const guarded received = guarded_create(HARNESS_NATIVE, whole, 0);
    MPI_Count *sent_counts = (MPI_Count *)buffer(sizeof counts),
              *received_counts = (MPI_Count *)buffer(sizeof counts);
    char *sent = buffer(whole), *pattern = host_memory(whole);
    for (int i = 0; i < size; i++)
        counts[i] = (MPI_Count)count;
    for (size_t i = 0; i < whole; i++)
        pattern[i] = (char)harness_pattern(7, (size_t)rank * count + i % count);
    copy_now(sent, pattern, whole);
    copy_now(sent_counts, counts, (size_t)size * sizeof *counts);
    guarded_poison(&received);
    const int status = MPIX_GpuAlltoallv_counted(sent, sent_counts, (MPI_Count)whole, received.data,
                                                 received_counts, (MPI_Count)room, MPI_BYTE, QUEUE);
    FAILS(status ? status : MPIX_GpuQueue_wait(QUEUE), rank == 0 ? MPI_ERR_TRUNCATE : MPI_SUCCESS,
          NULL);
    EXPECT_BYTES(received_counts, counts, (size_t)size * sizeof *counts);
    guarded_check(&received, room, 7);
    EXPECT_DATA();
    free(pattern);
}

TEST(a_full_buffer_truncates_and_the_counts_say_what_was_sent)
{
    truncate_at_rank_0(10, 1);
    truncate_at_rank_0(10, 10 * (size_t)size);
    truncate_at_rank_0(100 * KIB, size > 1 ? 150 * KIB : 1);
}

static void fail_with_last_count(MPI_Count last, const char *words)
{
    MPI_Count counts[MOST_RANKS] = {0}, *sent_counts = (MPI_Count *)buffer(sizeof counts);
    const guarded received = guarded_create(HARNESS_NATIVE, 8, 0);
    counts[size - 1] = rank == 0 ? last : 0;
    guarded_poison(&received);
    copy_now(sent_counts, counts, sizeof counts);
    barrier();
    int status = MPIX_GpuAlltoallv_counted(buffer(8), sent_counts, 8, received.data,
                                           (MPI_Count *)buffer(sizeof counts), 8, MPI_BYTE, QUEUE);
    status = status ? status : MPIX_GpuQueue_wait(QUEUE);
    if (rank == 0) {
        FAILS(status, MPI_ERR_COUNT, words);
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_COUNT, words);
    } else if (rank == size - 1) {
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, "rank 0");
    }
    barrier();
    MPIX_GpuQueue_free(&QUEUE);
}

TEST(a_negative_count_fails_the_queue)
{
    fail_with_last_count(-3, "-3");
}

TEST(counts_above_the_capacity_fail_the_queue)
{
    fail_with_last_count(9, "sendcapacity");
}

TEST(a_bad_argument_enqueues_nothing)
{
    char *in = buffer(8), *out = buffer(8);
    MPI_Count *sent = (MPI_Count *)buffer(MOST_RANKS * sizeof *sent),
              *received = (MPI_Count *)buffer(MOST_RANKS * sizeof *sent), pageable[MOST_RANKS];
    if (rank == 0) {
        FAILS(MPIX_GpuAlltoallv_counted(in, NULL, 8, out, received, 8, MPI_BYTE, QUEUE),
              MPI_ERR_ARG, "sendcounts");
        FAILS(MPIX_GpuAlltoallv_counted(in, sent, 8, out, received, -1, MPI_BYTE, QUEUE),
              MPI_ERR_COUNT, "recvcapacity");
        FAILS(MPIX_GpuAlltoallv_counted(in, sent, 8, out, received, 8, MPI_DATATYPE_NULL, QUEUE),
              MPI_ERR_TYPE, NULL);
        FAILS(MPIX_GpuAlltoallv_counted(in, sent, 8, in, received, 8, MPI_BYTE, QUEUE),
              MPI_ERR_BUFFER, "the same");
        FAILS(MPIX_GpuNeighbor_alltoallv_counted(in, sent, 8, out, received, 8, MPI_BYTE, QUEUE),
              MPI_ERR_TOPOLOGY, NULL);
        if (on_gpu())
            FAILS(MPIX_GpuAlltoallv_counted(in, sent, 8, out, pageable, 8, MPI_BYTE, QUEUE),
                  MPI_ERR_BUFFER, "recvcounts");
    }
    perform(complete_graph(), false, 1, 100);
}

GROUP(coll_counted, CASE(every_rank_gets_its_pieces_and_their_counts),
      CASE(every_neighbour_gets_its_pieces_and_their_counts), CASE(it_needs_no_cpu),
      CASE(a_full_buffer_truncates_and_the_counts_say_what_was_sent),
      CASE(a_negative_count_fails_the_queue), CASE(counts_above_the_capacity_fail_the_queue),
      CASE(a_bad_argument_enqueues_nothing));
