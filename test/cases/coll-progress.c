/* How collectives make progress: with late ranks, beside other messages, in graphs, and with no
 * CPU. */
#include <time.h>

#include "collective-buffers.h"
#include "stop.h"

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

/* When the late rank comes, all blocks but the leader have exited, and the other ranks' calls have
 * long returned. */
TEST(a_late_rank_finds_every_slice_served)
{
    for (int i = 0; i < COUNT_OF(sum_counts); i++) {
        const sums vector = sums_create(sum_counts[i]);
        if (rank == 0) {
            barrier();
            harness_delay(stream, 100000);
        }
        OK(sum_up(&vector));
        if (rank != 0)
            barrier();
        expect_sums(&vector);
    }
}

/* The first launch of each call gives up its helpers. From its third use the allgather reads in
 * place. */
TEST(a_large_collective_resumes_when_the_last_rank_comes)
{
    const size_t piece = 16 * MIB / (size_t)size + 16;
    if (!on_gpu())
        reopen_with("blocks", "4");
    const sums vector = sums_create(4 * MIB);
    char *own = buffer(piece), *all = buffer(piece * (size_t)size);
    for (int round = 0; round < 4; round++) {
        harness_fill(stream, vector.out, vector.count * sizeof(int), (uint64_t)round);
        harness_delay(stream, rank == round % size ? 30000 : 0);
        OK(sum_up(&vector));
        harness_fill(stream, own, piece, (uint64_t)round * size + rank);
        harness_delay(stream, rank == round % size ? 30000 : 0);
        OK(MPIX_GpuAllgather(own, (MPI_Count)piece, MPI_BYTE, all, (MPI_Count)piece, MPI_BYTE,
                             QUEUE));
        for (int from = 0; from < size; from++)
            harness_check(stream, all + (size_t)from * piece, piece, (uint64_t)round * size + from,
                          0);
        EXPECT_DATA();
        expect_sums(&vector);
    }
}

/* Only the blocks that have left can copy the send, which rank 1 needs before it answers. */
TEST(a_suspended_wait_watches_the_slices_of_its_helpers)
{
    NEED(size > 1);
    if (!on_gpu())
        reopen_with("blocks", "4");
    const size_t bytes = on_gpu() ? 200 * KIB : 40 * KIB;
    char *large = buffer(16 * MIB), *data = buffer(bytes);
    MPIX_GpuRequest open, pairs[2];
    if (rank > 1)
        return;
    if (rank == 0) {
        OK(MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, 1, 1, QUEUE, &pairs[0]));
        OK(MPIX_GpuSend_init(data, bytes, MPI_BYTE, 1, 2, QUEUE, &pairs[1]));
    } else {
        OK(MPIX_GpuSend_init(NULL, 0, MPI_BYTE, 0, 1, QUEUE, &pairs[0]));
        OK(MPIX_GpuRecv_init(data, bytes, MPI_BYTE, 0, 2, QUEUE, &pairs[1]));
    }
    OK(MPIX_GpuMatchall(2, pairs));
    harness_fill(stream, data, bytes, (uint64_t)rank);
    if (rank == 0) {
        OK(MPIX_GpuIrecv(large, 16 * MIB, MPI_BYTE, 1, 3, QUEUE, &open));
        OK(MPIX_GpuExchange(2, pairs, MPI_STATUSES_IGNORE));
        OK(MPIX_GpuWait(&open, MPI_STATUS_IGNORE));
    } else {
        harness_delay(stream, 50000);
        OK(MPIX_GpuExchange(1, &pairs[1], MPI_STATUSES_IGNORE));
        OK(MPIX_GpuExchange(1, &pairs[0], MPI_STATUSES_IGNORE));
        OK(MPIX_GpuSend(large, 8, MPI_BYTE, 0, 3, QUEUE));
    }
    harness_check(stream, data, bytes, 0, 0);
    EXPECT_DATA();
}

TEST(a_fast_root_cannot_overrun_the_others)
{
    enum { BYTES = 9000 };
    char *data = buffer(BYTES);
    for (int round = 0; round < rounds(200); round++) {
        const size_t bytes = round % 3 ? 8 : BYTES;
        if (rank == 0)
            harness_fill(stream, data, bytes, (uint64_t)round);
        else if (round % 50 == rank)
            harness_delay(stream, 3000);
        OK(MPIX_GpuBcast(data, (MPI_Count)bytes, MPI_BYTE, 0, QUEUE));
        harness_check(stream, data, bytes, (uint64_t)round, 0);
    }
    EXPECT_DATA();
}

/* There are enough receives for the posted queue to build its hash index. */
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
    harness_fill(stream, all, MOST_RANKS, 1);
    for (int i = 0; i < RECEIVES; i++) {
        OK(MPIX_GpuIrecv(in + i, 1, MPI_BYTE, i % 2 ? previous : MPI_ANY_SOURCE, MPI_ANY_TAG, QUEUE,
                         &requests[i]));
        if (i == 0 || i == RECEIVES - 1)
            OK(MPIX_GpuAllgatherv(MPI_IN_PLACE, 0, MPI_BYTE, all, ones, places, MPI_BYTE, QUEUE));
    }
    for (int i = 0; i < RECEIVES; i++)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, next, i, QUEUE));
    OK(MPIX_GpuWaitall(RECEIVES, requests, statuses));
    harness_check(stream, all, MOST_RANKS, 1, 0);
    EXPECT_DATA();
    for (int i = 0; i < RECEIVES; i++)
        EXPECT_STATUS(&statuses[i], previous, i, 0);
}

/* Rank 0 waits for a late message, with an earlier one in its unexpected queue, while the others
 * could go on. */
TEST(ranks_that_run_ahead_leave_the_unexpected_queue_to_the_program)
{
    enum { BYTES = 300, CALLS = 320 };
    NEED(size > 2 && rounds(CALLS) == CALLS);
    int lengths[MOST_RANKS], places[MOST_RANKS];
    char *own = buffer(BYTES), *all = buffer((size_t)size * BYTES);
    for (int i = 0; i < size; i++) {
        lengths[i] = BYTES;
        places[i] = i * BYTES;
    }
    harness_fill(stream, own, BYTES, (uint64_t)rank);
    harness_delay(stream, rank == 2 ? 200000 : 0);
    for (int tag = 1; tag <= 2; tag++)
        if (rank == 2)
            OK(MPIX_GpuSend(own, BYTES, MPI_BYTE, 0, tag, QUEUE));
        else if (rank == 0)
            OK(MPIX_GpuRecv(all, BYTES, MPI_BYTE, 2, 3 - tag, QUEUE, MPI_STATUS_IGNORE));
    for (int i = 0; i < CALLS; i++)
        OK(MPIX_GpuGatherv(own, BYTES, MPI_BYTE, all, lengths, places, MPI_BYTE, 0, QUEUE));
    for (int i = 0; rank == 0 && i < size; i++)
        harness_check(stream, all + places[i], BYTES, (uint64_t)i, 0);
    EXPECT_DATA();
}

TEST(a_collective_advances_a_large_message)
{
    NEED(size > 1);
    char *data = buffer(MIB);
    for (int i = 0; i < COUNT_OF(sum_counts); i++) {
        const sums vector = sums_create(sum_counts[i]);
        MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
        harness_fill(stream, data, MIB, rank == 1 ? 9 : (uint64_t)i);
        if (rank == 0)
            OK(MPIX_GpuIsend(data, MIB, MPI_BYTE, 1, 0, QUEUE, &request));
        if (rank == 1)
            OK(MPIX_GpuRecv(data, MIB, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
        OK(sum_up(&vector));
        OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
        harness_check(stream, data, MIB, (uint64_t)i, 0);
        EXPECT_DATA();
        expect_sums(&vector);
    }
}

TEST(collectives_replay)
{
    NEED_GPU();
    for (int i = 0; i < COUNT_OF(sum_counts); i++) {
        const sums vector = sums_create(sum_counts[i]);
        const MPI_Count share = (MPI_Count)vector.count / size;
        void *graph = NULL;
        copy_now(vector.out, vector.in, vector.count * sizeof(int));
        for (int run = 0; run < 3; run++) {
            /* The last rank makes the calls each time. */
            if (!graph && rank < size - 1)
                harness_capture(stream);
            if (!graph) {
                OK(MPIX_GpuAllreduce(MPI_IN_PLACE, vector.out, (MPI_Count)vector.count, MPI_INT,
                                     MPI_SUM, QUEUE));
                OK(MPIX_GpuAlltoall(MPI_IN_PLACE, 0, MPI_INT, vector.out, share, MPI_INT, QUEUE));
                OK(MPIX_GpuBarrier(QUEUE));
            }
            if (!graph && rank < size - 1)
                graph = harness_capture_end(stream);
            if (graph)
                harness_replay(stream, graph);
        }
        expect_all(&vector, size * (size + 1) / 2 * size * size);
        if (graph)
            harness_graph_free(stream, graph);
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
    for (int i = 0; i < COUNT_OF(sum_counts); i++) {
        sums vector = sums_create(sum_counts[i]);
        run_while_stopped(sum_often, &vector);
        expect_sums(&vector);
    }
}

GROUP(coll_progress, CASE(no_stream_leaves_a_barrier_before_all_have_entered),
      CASE(a_late_rank_finds_every_slice_served),
      CASE(a_large_collective_resumes_when_the_last_rank_comes),
      CASE(a_suspended_wait_watches_the_slices_of_its_helpers),
      CASE(a_fast_root_cannot_overrun_the_others), CASE(no_wildcard_takes_a_collectives_messages),
      CASE(ranks_that_run_ahead_leave_the_unexpected_queue_to_the_program),
      CASE(a_collective_advances_a_large_message), CASE(collectives_replay),
      CASE(an_allreduce_needs_no_cpu));
