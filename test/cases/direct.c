/* Direct calls: the data, at every size and alignment, and when it may move. */
#include "support.h"

static const size_t sizes[] = {0,        1,     7,        8,     9,      255, 257,        4099,
                               16 * KIB, 16385, 32 * KIB, 32769, 100003, MIB, 5 * MIB + 3};

TEST(every_size_and_alignment_arrives)
{
    static const size_t skews[][2] = {{0, 0}, {3, 3}, {1, 2}, {4, 8}, {0, 8}};
    char *out = buffer(6 * MIB);
    for (int i = 0; i < COUNT_OF(sizes); i++)
        for (int j = 0; j < COUNT_OF(skews) && (j < 3 || sizes[i] < MIB); j++) {
            const guarded in = guarded_create(HARNESS_NATIVE, sizes[i], skews[j][1]);
            const MPI_Count count = (MPI_Count)sizes[i];
            harness_fill(stream, out + skews[j][0], sizes[i], (uint64_t)rank + i);
            OK(MPIX_GpuSendrecv(out + skews[j][0], count, MPI_BYTE, next, i, in.data, count,
                                MPI_BYTE, previous, i, QUEUE, MPI_STATUS_IGNORE));
            guarded_check(&in, sizes[i], (uint64_t)previous + i);
        }
}

TEST(a_message_passes_round_the_ring_in_stream_order)
{
    char *token = buffer(MIB), *seen = buffer_of(HARNESS_PINNED, 1);
    const int laps = rounds(60);
    *seen = 0;
    harness_copy(stream, token, seen, 1);
    for (int lap = 0; lap < laps; lap++) {
        const MPI_Count bytes = lap % 3 == 2 ? (MPI_Count)MIB : 8;
        if (rank != 0)
            OK(MPIX_GpuRecv(token, bytes, MPI_BYTE, previous, 0, QUEUE, MPI_STATUS_IGNORE));
        harness_step(stream, token, token);
        OK(MPIX_GpuSend(token, bytes, MPI_BYTE, next, 0, QUEUE));
        if (rank == 0)
            OK(MPIX_GpuRecv(token, bytes, MPI_BYTE, previous, 0, QUEUE, MPI_STATUS_IGNORE));
    }
    harness_copy(stream, seen, token, 1);
    OK(MPIX_GpuQueue_wait(QUEUE));
    assert_int_equal(*seen, (char)(rank ? (laps - 1) * size + rank + 1 : laps * size));
}

TEST(sixteen_small_sends_complete_without_their_receives)
{
    enum { MEDIUM = 20 };
    char *medium = buffer(32 * KIB), *small = buffer(16 * KIB), *in = buffer(32 * KIB);
    MPIX_GpuRequest requests[MEDIUM];
    harness_fill(stream, medium, 32 * KIB, 99);
    /* These may use the FIFO too, but not the room that is reserved for the small ones. */
    for (int i = 0; i < MEDIUM; i++)
        OK(MPIX_GpuIsend(medium, 32 * KIB, MPI_BYTE, next, 99, QUEUE, &requests[i]));
    for (int i = 0; i < 16; i++) {
        harness_fill(stream, small, 16 * KIB, (uint64_t)i);
        OK(MPIX_GpuSend(small, 16 * KIB, MPI_BYTE, next, i, QUEUE));
    }
    OK(MPIX_GpuQueue_wait(QUEUE));
    barrier();
    for (int i = 0; i < 16 + MEDIUM; i++) {
        const size_t bytes = i < 16 ? 16 * KIB : 32 * KIB;
        const int tag = i < 16 ? i : 99;
        OK(MPIX_GpuRecv(in, (MPI_Count)bytes, MPI_BYTE, previous, tag, QUEUE, MPI_STATUS_IGNORE));
        harness_check(stream, in, bytes, (uint64_t)tag, 0);
    }
    OK(MPIX_GpuWaitall(MEDIUM, requests, MPI_STATUSES_IGNORE));
}

TEST(a_fast_sender_is_held_back_and_loses_nothing)
{
    char *data = buffer(32 * KIB);
    uint64_t seed = 1;
    if (rank == 1)
        harness_delay(stream, 30000);
    for (int i = 0; rank < 2 && i < 200 + rounds(1000); i++) {
        const size_t bytes = draw(&seed, i % 8 ? 16 * KIB : 32 * KIB);
        if (rank == 0) {
            harness_fill(stream, data, bytes, (uint64_t)i);
            OK(MPIX_GpuSend(data, (MPI_Count)bytes, MPI_BYTE, 1, i, QUEUE));
        } else {
            OK(MPIX_GpuRecv(data, 32 * KIB, MPI_BYTE, 0, i, QUEUE, MPI_STATUS_IGNORE));
            harness_check(stream, data, bytes, (uint64_t)i, 0);
        }
    }
}

TEST(a_shorter_message_leaves_the_rest_alone)
{
    static const size_t lengths[] = {0, 5, 20 * KIB, 70001};
    char *out = buffer(MIB);
    harness_fill(stream, out, MIB, 1);
    const guarded in = guarded_create(HARNESS_NATIVE, MIB, 0);
    for (int i = 0; i < COUNT_OF(lengths); i++) {
        MPI_Status status;
        OK(MPIX_GpuSendrecv(out, (MPI_Count)lengths[i], MPI_BYTE, next, 4, in.data, MIB, MPI_BYTE,
                            previous, 4, QUEUE, &status));
        guarded_check(&in, lengths[i], 1);
        EXPECT_DATA();
        EXPECT_STATUS(&status, previous, 4, lengths[i]);
    }
}

/* A receive may read ahead, as far as its buffer is long. The large messages wrap round the
 * FIFO. */
TEST(a_receive_takes_nothing_of_the_messages_behind_its_own)
{
    enum { BATCH = 12 };
    static const size_t rooms[] = {60, 4000, 16 * KIB};
    char *out = buffer(16 * KIB);
    uint64_t seed = 5;
    for (int round = 0; round < 9 * COUNT_OF(rooms); round++) {
        const size_t room = rooms[round % COUNT_OF(rooms)];
        const guarded in = guarded_create(HARNESS_NATIVE, room, round % 2 ? 0 : (size_t)round);
        size_t lengths[BATCH];
        MPI_Status statuses[BATCH];
        for (int i = 0; i < BATCH; i++) {
            lengths[i] = i % 2 ? room : draw(&seed, room);
            harness_fill(stream, out, lengths[i], (uint64_t)round + i);
            OK(MPIX_GpuSend(out, (MPI_Count)lengths[i], MPI_BYTE, next, i, QUEUE));
        }
        OK(MPIX_GpuQueue_wait(QUEUE));
        barrier();
        for (int i = 0; i < BATCH; i++) {
            guarded_poison(&in);
            OK(MPIX_GpuRecv(in.data, (MPI_Count)room, MPI_BYTE, previous, MPI_ANY_TAG, QUEUE,
                            &statuses[i]));
            guarded_check(&in, lengths[i], (uint64_t)round + i);
        }
        EXPECT_DATA();
        for (int i = 0; i < BATCH; i++)
            EXPECT_STATUS(&statuses[i], previous, i, lengths[i]);
    }
}

static void truncate_once(size_t length, size_t room, bool arrives_first)
{
    char *out = buffer(length);
    const guarded in = guarded_create(HARNESS_NATIVE, room, 1);
    MPIX_GpuRequest send;
    MPI_Status status;
    harness_fill(stream, out, length, 2);
    OK(MPIX_GpuIsend(out, (MPI_Count)length, MPI_BYTE, next, 7, QUEUE, &send));
    if (arrives_first)
        OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, next, 8, NULL, 0, MPI_BYTE, previous, 8, QUEUE,
                            MPI_STATUS_IGNORE));
    OK(MPIX_GpuRecv(in.data, (MPI_Count)room, MPI_BYTE, previous, 7, QUEUE, &status));
    OK(MPIX_GpuWait(&send, MPI_STATUS_IGNORE));
    FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_TRUNCATE, "tag 7");
    assert_int_equal(status.MPI_ERROR, MPI_ERR_TRUNCATE);
    EXPECT_STATUS(&status, previous, 7, room);
    guarded_check(&in, room, 2);
    EXPECT_DATA();
}

TEST(a_longer_message_is_truncated_and_the_queue_goes_on)
{
    static const size_t pairs[][2] = {{9, 8},   {100, 0}, {16 * KIB, 1001},
                                      {MIB, 0}, {MIB, 5}, {MIB, MIB - 1}};
    for (int i = 0; i < COUNT_OF(pairs); i++) {
        truncate_once(pairs[i][0], pairs[i][1], false);
        truncate_once(pairs[i][0], pairs[i][1], true);
    }
}

TEST(a_rank_sends_to_itself)
{
    char *out = buffer(6 * MIB);
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        const guarded in = guarded_create(HARNESS_NATIVE, sizes[i], 0);
        MPIX_GpuRequest receive;
        harness_fill(stream, out, sizes[i], (uint64_t)i);
        OK(MPIX_GpuIrecv(in.data, (MPI_Count)sizes[i], MPI_BYTE, rank, 0, QUEUE, &receive));
        OK(MPIX_GpuSend(out, (MPI_Count)sizes[i], MPI_BYTE, rank, 0, QUEUE));
        OK(MPIX_GpuWait(&receive, MPI_STATUS_IGNORE));
        assert_null(receive);
        guarded_check(&in, sizes[i], (uint64_t)i);
    }
}

TEST(no_peer_and_null_requests_do_nothing)
{
    const guarded in = guarded_create(HARNESS_NATIVE, 8, 0);
    MPIX_GpuRequest requests[3] = {MPIX_GPU_REQUEST_NULL};
    MPI_Status statuses[3], status;
    OK(MPIX_GpuSend(NULL, 8, MPI_BYTE, MPI_PROC_NULL, 0, QUEUE));
    OK(MPIX_GpuRecv(in.data, 8, MPI_BYTE, MPI_PROC_NULL, 0, QUEUE, &status));
    OK(MPIX_GpuIrecv(in.data, 8, MPI_BYTE, MPI_PROC_NULL, 3, QUEUE, &requests[1]));
    OK(MPIX_GpuIsend(in.data, 8, MPI_BYTE, MPI_PROC_NULL, 3, QUEUE, &requests[2]));
    OK(MPIX_GpuWaitall(3, requests, statuses));
    guarded_check(&in, 0, 0);
    EXPECT_DATA();
    assert_true(!requests[1] && !requests[2]);
    EXPECT_STATUS(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0);
    EXPECT_STATUS(&statuses[0], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    EXPECT_STATUS(&statuses[1], MPI_PROC_NULL, MPI_ANY_TAG, 0);
    OK(MPIX_GpuWaitall(3, requests, statuses));
    EXPECT_STATUS(&statuses[1], MPI_ANY_SOURCE, MPI_ANY_TAG, 0);
    OK(MPIX_GpuWaitall(0, NULL, MPI_STATUSES_IGNORE));
}

/* The peer is so late that the idle blocks exit, and leave their slices to the leader. */
TEST(a_large_message_survives_a_late_peer)
{
    char *out = buffer(MIB);
    const guarded in = guarded_create(HARNESS_NATIVE, MIB, 0);
    for (int late = 0; late < 2; late++) {
        harness_fill(stream, out, MIB, (uint64_t)late);
        if (rank == late)
            harness_delay(stream, 150000);
        OK(MPIX_GpuSendrecv(out, MIB, MPI_BYTE, next, 0, in.data, MIB, MPI_BYTE, previous, 0, QUEUE,
                            MPI_STATUS_IGNORE));
        guarded_check(&in, MIB, (uint64_t)late);
    }
}

/* Rank 0 waits only for a reply that comes after its large message has been received. */
static void await_reply_behind(size_t bytes, size_t reply_bytes, bool persistent)
{
    char *large = buffer(bytes), *reply = buffer(reply_bytes);
    const MPI_Count count = (MPI_Count)reply_bytes;
    MPIX_GpuRequest send = MPIX_GPU_REQUEST_NULL, answer;
    if (persistent && rank == 0)
        OK(MPIX_GpuRecv_init(reply, count, MPI_BYTE, 1, 1, QUEUE, &answer));
    if (persistent && rank == 1)
        OK(MPIX_GpuSend_init(reply, count, MPI_BYTE, 0, 1, QUEUE, &answer));
    if (persistent)
        OK(MPIX_GpuMatchall(1, &answer));
    harness_fill(stream, rank ? reply : large, rank ? reply_bytes : bytes, 3);
    if (rank == 0)
        OK(MPIX_GpuIsend(large, (MPI_Count)bytes, MPI_BYTE, 1, 0, QUEUE, &send));
    else
        OK(MPIX_GpuRecv(large, (MPI_Count)bytes, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
    if (persistent)
        OK(MPIX_GpuExchange(1, &answer, MPI_STATUSES_IGNORE));
    else if (rank == 0)
        OK(MPIX_GpuRecv(reply, count, MPI_BYTE, 1, 1, QUEUE, MPI_STATUS_IGNORE));
    else
        OK(MPIX_GpuSend(reply, count, MPI_BYTE, 0, 1, QUEUE));
    OK(MPIX_GpuWait(&send, MPI_STATUS_IGNORE));
    harness_check(stream, large, bytes, 3, 0);
    harness_check(stream, reply, reply_bytes, 3, 0);
}

TEST(any_wait_advances_a_large_message)
{
    if (rank >= 2)
        return;
    await_reply_behind(3 * MIB, 8, false);
    await_reply_behind(3 * MIB, 8, true);
    await_reply_behind(3 * MIB, MIB, true);
}

TEST(a_freed_request_still_completes)
{
    char *out = buffer(MIB);
    const guarded in = guarded_create(HARNESS_NATIVE, MIB, 0);
    MPIX_GpuRequest send, receive;
    harness_fill(stream, out, MIB, (uint64_t)rank);
    OK(MPIX_GpuIsend(out, MIB, MPI_BYTE, next, 0, QUEUE, &send));
    OK(MPIX_GpuIrecv(in.data, MIB, MPI_BYTE, previous, 0, QUEUE, &receive));
    OK(MPIX_GpuRequest_free(&send));
    OK(MPIX_GpuRequest_free(&receive));
    assert_true(!send && !receive);
    OK(MPIX_GpuQueue_wait(QUEUE));
    guarded_check(&in, MIB, (uint64_t)previous);
}

TEST(freed_requests_neither_run_out_nor_block_a_test)
{
    char *data = buffer(MIB);
    MPIX_GpuRequest send;
    int done;
    for (int i = 0; rank == 0 && i < 17000; i++) {
        OK(MPIX_GpuIsend(NULL, 0, MPI_BYTE, 0, 0, QUEUE, &send));
        OK(MPIX_GpuRequest_free(&send));
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
    }
    OK(MPIX_GpuQueue_wait(QUEUE));
    barrier();
    if (rank == 0) {
        harness_fill(stream, data, MIB, 1);
        OK(MPIX_GpuIsend(data, MIB, MPI_BYTE, 1, 0, QUEUE, &send));
        OK(MPIX_GpuRequest_free(&send));
        OK(MPIX_GpuQueue_test(QUEUE, &done));
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 1, 1, QUEUE));
    } else if (rank == 1) {
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 0, 1, QUEUE, MPI_STATUS_IGNORE));
        OK(MPIX_GpuRecv(data, MIB, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
        harness_check(stream, data, MIB, 1, 0);
    }
}

TEST(a_new_send_pushes_those_that_found_the_fifo_full)
{
    /* A barrier may overtake the credit of a peer on another node. */
    NEED(!has_network());
    enum { SENDS = 40, TAKEN = 30 };
    char *data = buffer(16 * KIB);
    MPIX_GpuRequest sends[SENDS + 1] = {MPIX_GPU_REQUEST_NULL};
    for (int phase = 0; phase < 2; phase++) {
        for (int i = phase * SENDS; rank == 0 && i < SENDS + phase; i++)
            OK(MPIX_GpuIsend(data, 16 * KIB, MPI_BYTE, 1, i, QUEUE, &sends[i]));
        OK(MPIX_GpuQueue_wait(QUEUE));
        barrier();
        for (int i = phase * TAKEN; rank == 1 && i < (phase ? SENDS + 1 : TAKEN); i++)
            OK(MPIX_GpuRecv(data, 16 * KIB, MPI_BYTE, 0, i, QUEUE, MPI_STATUS_IGNORE));
        OK(MPIX_GpuQueue_wait(QUEUE));
        barrier();
    }
    OK(MPIX_GpuWaitall(SENDS + 1, sends, MPI_STATUSES_IGNORE));
}

TEST(counts_are_in_elements_of_the_datatype)
{
    MPI_Datatype triple, copy;
    MPI_Type_contiguous(3, MPI_DOUBLE, &triple);
    MPI_Type_dup(triple, &copy);
    MPI_Type_commit(&copy);
    char *out = buffer(240);
    const guarded in = guarded_create(HARNESS_NATIVE, 400, 0);
    MPI_Status status;
    harness_fill(stream, out, 240, 5);
    OK(MPIX_GpuSendrecv(out, 10, copy, next, 0, in.data, 50, MPI_DOUBLE, previous, 0, QUEUE,
                        &status));
    MPI_Type_free(&copy);
    MPI_Type_free(&triple);
    guarded_check(&in, 240, 5);
    EXPECT_DATA();
    int doubles;
    MPI_Get_count(&status, MPI_DOUBLE, &doubles);
    assert_int_equal(doubles, 30);
}

GROUP(direct, CASE(every_size_and_alignment_arrives),
      CASE(a_message_passes_round_the_ring_in_stream_order),
      CASE(sixteen_small_sends_complete_without_their_receives),
      CASE(a_fast_sender_is_held_back_and_loses_nothing),
      CASE(a_shorter_message_leaves_the_rest_alone),
      CASE(a_receive_takes_nothing_of_the_messages_behind_its_own),
      CASE(a_longer_message_is_truncated_and_the_queue_goes_on), CASE(a_rank_sends_to_itself),
      CASE(no_peer_and_null_requests_do_nothing), CASE(a_large_message_survives_a_late_peer),
      CASE(any_wait_advances_a_large_message), CASE(a_freed_request_still_completes),
      CASE(freed_requests_neither_run_out_nor_block_a_test),
      CASE(a_new_send_pushes_those_that_found_the_fifo_full),
      CASE(counts_are_in_elements_of_the_datatype));
