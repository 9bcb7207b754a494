/* Collectives among the queue's other work, and when ranks are late or wrong. */
#include <string.h>
#include <time.h>

#include "footprint.h"
#include "log.h"
#include "stop.h"
#include "twins.h"

/* Rank r gives r + 1 in every place. */
typedef struct sums {
    size_t count;
    char *in, *out;
} sums;

static sums sums_create(size_t count)
{
    const sums self = {count, buffer(count * sizeof(int)), buffer(count * sizeof(int))};
    int *values = host_memory(count * sizeof(int));
    for (size_t i = 0; i < count; i++)
        values[i] = rank + 1;
    copy_now(self.in, values, count * sizeof(int));
    free(values);
    return self;
}

static int sum_up(const sums *self)
{
    return MPIX_GpuAllreduce(self->in, self->out, (MPI_Count)self->count, MPI_INT, MPI_SUM, QUEUE);
}

static void expect_all(const sums *self, int value)
{
    int *wanted = host_memory(self->count * sizeof(int));
    for (size_t i = 0; i < self->count; i++)
        wanted[i] = value;
    EXPECT_BYTES(self->out, wanted, self->count * sizeof(int));
    free(wanted);
}

static void expect_sums(const sums *self)
{
    expect_all(self, size * (size + 1) / 2);
}

static const size_t counts[] = {1, 300000};

TEST(no_stream_leaves_a_barrier_before_all_have_entered)
{
    for (int late = 0; late<size; late += size> 2 ? size - 1 : 1) {
        int done = 0;
        if (rank == late)
            hold_stream();
        OK(MPIX_GpuBarrier(QUEUE));
        barrier();
        nanosleep(&(struct timespec){0, 20000000}, NULL);
        OK(MPIX_GpuQueue_test(QUEUE, &done));
        assert_false(done);
        barrier();
        if (rank == late)
            release_stream();
        OK(MPIX_GpuQueue_wait(QUEUE));
    }
}

/* By then all blocks but one have left, and the others' hosts have long returned. */
TEST(a_late_rank_finds_every_lane_served)
{
    for (int i = 0; i < COUNT_OF(counts); i++) {
        const sums vector = sums_create(counts[i]);
        if (rank == 0) {
            barrier();
            rig_delay(stream, 100000);
        }
        OK(sum_up(&vector));
        if (rank != 0)
            barrier();
        expect_sums(&vector);
    }
}

TEST(a_fast_root_cannot_overrun_the_others)
{
    enum { BYTES = 9000 };
    char *data = buffer(BYTES);
    for (int round = 0; round < rounds(200); round++) {
        const size_t bytes = round % 3 ? 8 : BYTES;
        if (rank == 0)
            rig_fill(stream, data, bytes, (uint64_t)round);
        else if (round % 50 == rank)
            rig_delay(stream, 3000);
        OK(MPIX_GpuBcast(data, (MPI_Count)bytes, MPI_BYTE, 0, QUEUE));
        rig_check(stream, data, bytes, (uint64_t)round, 0);
    }
    EXPECT_DATA();
}

/* Enough receives for an index of them, too. */
TEST(no_wildcard_takes_a_collectives_messages)
{
    enum { RECEIVES = 20 };
    int ones[MOST_RANKS], places[MOST_RANKS];
    MPIX_GpuRequest requests[RECEIVES];
    MPI_Status statuses[RECEIVES];
    char *all = buffer(MOST_RANKS), *in = buffer(RECEIVES);
    for (int i = 0; i < size; i++) {
        ones[i] = 1;
        places[i] = i;
    }
    rig_fill(stream, all, MOST_RANKS, 1);
    for (int i = 0; i < RECEIVES; i++) {
        OK(MPIX_GpuIrecv(in + i, 1, MPI_BYTE, i % 2 ? previous : MPI_ANY_SOURCE, MPI_ANY_TAG, QUEUE,
                         &requests[i]));
        if (i == 0 || i == RECEIVES - 1)
            OK(MPIX_GpuAllgatherv(MPI_IN_PLACE, 0, MPI_BYTE, all, ones, places, MPI_BYTE, QUEUE));
    }
    for (int i = 0; i < RECEIVES; i++)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, next, i, QUEUE));
    OK(MPIX_GpuWaitall(RECEIVES, requests, statuses));
    rig_check(stream, all, MOST_RANKS, 1, 0);
    EXPECT_DATA();
    for (int i = 0; i < RECEIVES; i++)
        EXPECT_STATUS(&statuses[i], previous, i, 0);
}

/* Rank 0 waits for a late message, with an earlier one unmatched, while the others could go on. */
TEST(ranks_that_run_ahead_leave_the_store_of_unmatched_messages_to_the_program)
{
    enum { BYTES = 300, CALLS = 320 };
    NEED(size > 2 && rounds(CALLS) == CALLS);
    int lengths[MOST_RANKS], places[MOST_RANKS];
    char *own = buffer(BYTES), *all = buffer((size_t)size * BYTES);
    for (int i = 0; i < size; i++) {
        lengths[i] = BYTES;
        places[i] = i * BYTES;
    }
    rig_fill(stream, own, BYTES, (uint64_t)rank);
    rig_delay(stream, rank == 2 ? 200000 : 0);
    for (int tag = 1; tag <= 2; tag++)
        if (rank == 2)
            OK(MPIX_GpuSend(own, BYTES, MPI_BYTE, 0, tag, QUEUE));
        else if (rank == 0)
            OK(MPIX_GpuRecv(all, BYTES, MPI_BYTE, 2, 3 - tag, QUEUE, MPI_STATUS_IGNORE));
    for (int i = 0; i < CALLS; i++)
        OK(MPIX_GpuGatherv(own, BYTES, MPI_BYTE, all, lengths, places, MPI_BYTE, 0, QUEUE));
    for (int i = 0; rank == 0 && i < size; i++)
        rig_check(stream, all + places[i], BYTES, (uint64_t)i, 0);
    EXPECT_DATA();
}

TEST(a_collective_advances_a_large_message)
{
    NEED(size > 1);
    char *data = buffer(MIB);
    for (int i = 0; i < COUNT_OF(counts); i++) {
        const sums vector = sums_create(counts[i]);
        MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
        rig_fill(stream, data, MIB, rank == 1 ? 9 : (uint64_t)i);
        if (rank == 0)
            OK(MPIX_GpuIsend(data, MIB, MPI_BYTE, 1, 0, QUEUE, &request));
        if (rank == 1)
            OK(MPIX_GpuRecv(data, MIB, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
        OK(sum_up(&vector));
        OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
        rig_check(stream, data, MIB, (uint64_t)i, 0);
        EXPECT_DATA();
        expect_sums(&vector);
    }
}

/* Each rank's piece for rank r is the r-th part of its own pattern. */
static void trade_pieces(char *in, char *out, size_t piece, int round)
{
    const uint64_t seed = (uint64_t)round * MOST_RANKS;
    const bool spreads = round % 3;
    rig_fill(stream, in, piece * (size_t)size, seed + (uint64_t)rank);
    rig_delay(stream, round == 4 && rank == 1 ? 50000 : 0);
    OK((spreads ? MPIX_GpuAlltoall : MPIX_GpuAllgather)(in, (MPI_Count)piece, MPI_BYTE, out,
                                                        (MPI_Count)piece, MPI_BYTE, QUEUE));
    rig_fill(stream, in, piece * (size_t)size, UINT32_MAX);
    for (size_t from = 0; from < (size_t)size; from++)
        rig_check(stream, out + from * piece, piece, seed + from,
                  spreads ? (size_t)rank * piece : 0);
    OK(MPIX_GpuGather(out, (MPI_Count)piece, MPI_BYTE, in, (MPI_Count)piece, MPI_BYTE, 1, QUEUE));
    for (size_t from = 0; rank == 1 && from < (size_t)size; from++)
        rig_check(stream, in + from * piece, piece, seed, spreads ? from * piece : 0);
    OK(MPIX_GpuBcast(out, (MPI_Count)piece, MPI_BYTE, round % size, QUEUE));
    rig_check(stream, out, piece, seed, spreads ? (size_t)(round % size) * piece : 0);
    EXPECT_DATA();
}

#define LENT_PIECE (MIB + 40)
#define LENT_BYTES (LENT_PIECE * (size_t)size + 8)

/* Rank 0 gets a new buffer each time, as a rule at the address of the last. */
static void lend_for_a_life(int life, void *kept)
{
    char **buffers = kept, *out = buffers[1];
    char *in = rank ? buffers[0] : rig_alloc(stream, RIG_NATIVE, LENT_BYTES);
    for (int round = 0; round < 2; round++)
        trade_pieces(in, out, LENT_PIECE, round);
    if (life == 0 || rank == 0)
        log_end("in place");
    barrier();
    for (int round = 2; round < (life ? 3 : 6); round++)
        trade_pieces(in + 8, out, LENT_PIECE, round);
    if (rank == 0) {
        rig_free(stream, RIG_NATIVE, in);
        log_begin();
    }
}

TEST(buffers_that_are_used_again_are_read_in_place_until_they_are_freed)
{
    const bool lends = size > 1 && !has_network() && kind != MPIX_GPU_STREAM_HIP &&
                       !getenv("MPIX_GPU_COPY_ENGINE") &&
                       (!on_gpu() || info_is(QUEUE, next, "transport", "ipc"));
    NEED(lends);
    setenv("MPIX_GPU_LOG", "debug", 1);
    log_begin();
    reopen_with("name", "loans");
    unsetenv("MPIX_GPU_LOG");
    char *kept[] = {buffer(LENT_BYTES), buffer(LENT_BYTES)};
    const bool grows = heap_grows(lend_for_a_life, kept, 2, 8);
    if (rank == 0)
        log_end(NULL);
    assert_false(grows);
}

TEST(no_more_is_lent_than_the_limit)
{
    NEED(size > 1);
    reopen_with("max_lent", "1");
    char *in = buffer(MIB * (size_t)size), *out = buffer(MIB * (size_t)size);
    trade_pieces(in, out, MIB, 0);
    const footprint before = measure_footprint();
    for (int round = 1; round < 4; round++)
        trade_pieces(in, out, MIB, round);
    assert_int_equal(measure_footprint().segments, before.segments);
}

TEST(collectives_replay)
{
    NEED_GPU();
    for (int i = 0; i < COUNT_OF(counts); i++) {
        const sums vector = sums_create(counts[i]);
        const MPI_Count share = (MPI_Count)vector.count / size;
        void *graph = NULL;
        copy_now(vector.out, vector.in, vector.count * sizeof(int));
        for (int run = 0; run < 3; run++) {
            /* The last rank makes the calls each time. */
            if (!graph && rank < size - 1)
                rig_capture(stream);
            if (!graph) {
                OK(MPIX_GpuAllreduce(MPI_IN_PLACE, vector.out, (MPI_Count)vector.count, MPI_INT,
                                     MPI_SUM, QUEUE));
                OK(MPIX_GpuAlltoall(MPI_IN_PLACE, 0, MPI_INT, vector.out, share, MPI_INT, QUEUE));
                OK(MPIX_GpuBarrier(QUEUE));
            }
            if (!graph && rank < size - 1)
                graph = rig_capture_end(stream);
            if (graph)
                rig_replay(stream, graph);
        }
        expect_all(&vector, size * (size + 1) / 2 * size * size);
        if (graph)
            rig_graph_free(stream, graph);
    }
}

static void sum_often(void *vector)
{
    for (int round = 0; round < 8; round++)
        OK(sum_up(vector));
}

TEST(an_allreduce_needs_no_cpu)
{
    NEED_CPU_FREE();
    for (int i = 0; i < COUNT_OF(counts); i++) {
        sums vector = sums_create(counts[i]);
        run_while_stopped(sum_often, &vector);
        expect_sums(&vector);
    }
}

TEST(a_bad_argument_enqueues_nothing)
{
    const sums vector = sums_create(4 * (size_t)size);
    char *in = vector.in, *out = vector.out;
    int zeros[MOST_RANKS] = {0}, negative[MOST_RANKS] = {-1};
    MPI_Datatype gaps;
    MPI_Type_vector(2, 1, 2, MPI_INT, &gaps);
    MPI_Type_commit(&gaps);
    if (rank == 0) {
        FAILS(MPIX_GpuBcast(in, 1, MPI_INT, size, QUEUE), MPI_ERR_ROOT, "the root is rank");
        FAILS(MPIX_GpuReduce(in, out, 1, MPI_INT, MPI_SUM, -1, QUEUE), MPI_ERR_ROOT, NULL);
        FAILS(MPIX_GpuBcast(in, -1, MPI_INT, 0, QUEUE), MPI_ERR_COUNT, "negative");
        FAILS(MPIX_GpuAllgather(in, INT64_MAX, MPI_INT, out, INT64_MAX, MPI_INT, QUEUE),
              MPI_ERR_COUNT, "more than memory");
        FAILS(MPIX_GpuAlltoallv(in, negative, zeros, MPI_INT, out, zeros, zeros, MPI_INT, QUEUE),
              MPI_ERR_COUNT, "negative");
        FAILS(MPIX_GpuGatherv(in, 0, MPI_INT, out, NULL, zeros, MPI_INT, 0, QUEUE), MPI_ERR_ARG,
              "null");
        FAILS(MPIX_GpuScatter(in, 1, MPI_DATATYPE_NULL, out, 1, MPI_INT, 0, QUEUE), MPI_ERR_TYPE,
              "null");
        FAILS(MPIX_GpuAllreduce(in, out, 1, MPI_DATATYPE_NULL, MPI_SUM, QUEUE), MPI_ERR_TYPE,
              "null");
        FAILS(MPIX_GpuAllreduce(in, out, 1, gaps, MPI_SUM, QUEUE), MPI_ERR_TYPE, "predefined");
        FAILS(MPIX_GpuAllreduce(in, out, 1, MPI_INT, MPI_OP_NULL, QUEUE), MPI_ERR_OP,
              "MPI_OP_NULL");
        FAILS(MPIX_GpuAllreduce(in, out, 1, MPI_INT, MPI_REPLACE, QUEUE), MPI_ERR_OP,
              "MPI_REPLACE");
        FAILS(MPIX_GpuAllreduce(in, out, 1, MPI_PACKED, MPI_BOR, QUEUE), MPI_ERR_OP, "not defined");
        FAILS(MPIX_GpuAllreduce(in, NULL, 1, MPI_INT, MPI_SUM, QUEUE), MPI_ERR_BUFFER, "null");
        FAILS(MPIX_GpuAllreduce(in, in, 1, MPI_INT, MPI_SUM, QUEUE), MPI_ERR_BUFFER,
              "MPI_IN_PLACE");
        FAILS(MPIX_GpuAllreduce(in, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, QUEUE), MPI_ERR_BUFFER,
              "MPI_IN_PLACE");
        FAILS(MPIX_GpuAllgather(in, 2, MPI_INT, out, 1, MPI_INT, QUEUE), MPI_ERR_TRUNCATE,
              "itself");
        FAILS(MPIX_GpuAllgather(in, 1, MPI_INT, out, 2, MPI_INT, QUEUE), MPI_ERR_COUNT, "itself");
        FAILS(MPIX_GpuBarrier(MPIX_GPU_QUEUE_NULL), MPI_ERR_COMM, "NULL");
#ifdef MPI_REAL16
        FAILS(MPIX_GpuAllreduce(in, out, 1, MPI_REAL16, MPI_SUM, QUEUE), MPI_ERR_TYPE, NULL);
#endif
        if (size > 1)
            FAILS(MPIX_GpuReduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, 1, QUEUE), MPI_ERR_BUFFER,
                  "on this rank");
        if (on_gpu())
            FAILS(MPIX_GpuBcast(in, 1 << 30, MPI_INT, 0, QUEUE), MPI_ERR_BUFFER, "allocation ends");
    }
    MPI_Type_free(&gaps);
    OK(sum_up(&vector));
    expect_sums(&vector);
}

/* At least one rank's error has the words. */
static void expect_failure(bool must_fail, const char *words)
{
    const int status = MPIX_GpuQueue_wait(QUEUE);
    int found = status != MPI_SUCCESS && strstr(MPIX_GpuLast_error(), words);
    assert_true(!must_fail || status == MPI_ERR_OTHER);
    rig_allreduce(&found, 1, MPI_INT, MPI_SUM);
    if (!found)
        EXPECT_WORDS(MPIX_GpuLast_error(), words);
    MPIX_GpuQueue_wait(QUEUE);
    MPIX_GpuQueue_free(&QUEUE);
}

TEST(a_rank_that_never_calls_is_named)
{
    NEED(size > 1);
    for (int i = 0; i < COUNT_OF(counts); i++) {
        reopen_with("timeout", "0.6");
        const sums vector = sums_create(counts[i]);
        barrier();
        if (rank != 0)
            OK(sum_up(&vector));
        expect_failure(rank != 0, "MPIX_GpuAllreduce's wait for rank 0 (never started");
    }
}

TEST(collectives_that_differ_fail_instead_of_mixing)
{
    NEED(size > 1);
    const char *timeout = has_network() ? "0.6" : "0";
    for (int i = 0; i < COUNT_OF(counts); i++) {
        reopen_with("timeout", timeout);
        const sums vector = sums_create(counts[i]);
        barrier();
        OK(MPIX_GpuAllreduce(vector.in, vector.out, (MPI_Count)vector.count, MPI_INT,
                             rank ? MPI_SUM : MPI_MAX, QUEUE));
        expect_failure(true, "collectives differ");
    }
}

TEST(a_check_names_collectives_in_different_orders)
{
    NEED(size > 1);
    reopen_with("check", "1", "timeout", "0");
    const sums vector = sums_create(counts[1]);
    OK(sum_up(&vector));
    expect_sums(&vector);
    barrier();
    OK(rank ? sum_up(&vector) : MPIX_GpuBarrier(QUEUE));
    expect_failure(true, "collectives are called in different orders: call 2 with rank");
}

GROUP(meetings, CASE(no_stream_leaves_a_barrier_before_all_have_entered),
      CASE(a_late_rank_finds_every_lane_served), CASE(a_fast_root_cannot_overrun_the_others),
      CASE(no_wildcard_takes_a_collectives_messages),
      CASE(ranks_that_run_ahead_leave_the_store_of_unmatched_messages_to_the_program),
      CASE(a_collective_advances_a_large_message), CASE(no_more_is_lent_than_the_limit),
      CASE(buffers_that_are_used_again_are_read_in_place_until_they_are_freed),
      CASE(collectives_replay), CASE(an_allreduce_needs_no_cpu),
      CASE(a_bad_argument_enqueues_nothing), CASE(a_rank_that_never_calls_is_named),
      CASE(collectives_that_differ_fail_instead_of_mixing),
      CASE(a_check_names_collectives_in_different_orders));
