/* Large direct messages, which their receiver gets from the sender's buffer. */
#include <unistd.h>

#include "support.h"

enum { OLD_SEED = 1 << 20 };

/* Sends the buffer to the next rank until that has mapped it. A mapped buffer's send is a batch. */
static void await_mapping(const ring *link)
{
    const MPI_Count bytes = (MPI_Count)link->in.bytes;
    int mapped = false;
    for (int tries = 0; tries < 500 && !mapped; tries++) {
        OK(MPIX_GpuSendrecv(link->out, bytes, MPI_BYTE, next, 9, link->in.data, bytes, MPI_BYTE,
                            previous, 9, QUEUE, MPI_STATUS_IGNORE));
        mapped = info_is(QUEUE, rank, "last_kernel", "batch");
        OK(MPIX_GpuQueue_wait(QUEUE));
        harness_allreduce(&mapped, 1, MPI_INT, MPI_MIN);
        usleep(1000);
    }
    assert_true(mapped);
}

#define NEED_GETS() NEED(has_batches() && maps_buffers() && size <= 16)

/* The receiver's batch releases the first send, and gives up while it waits for the second. */
TEST(a_get_is_not_repeated_once_its_sender_has_gone_on)
{
    NEED_GETS();
    const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 300 * KIB, 0);
    const guarded second = guarded_create(HARNESS_NATIVE, 300 * KIB, 0);
    MPIX_GpuRequest requests[2];
    await_mapping(&link);
    for (uint64_t round = 0; round < 10; round += 2) {
        for (uint64_t i = 0; rank == 0 && i < 2; i++) {
            harness_fill(stream, link.out, 300 * KIB, round + i);
            harness_delay(stream, i ? 20000 : 0);
            OK(MPIX_GpuSend(link.out, 300 * KIB, MPI_BYTE, 1, 0, QUEUE));
        }
        if (rank == 1) {
            usleep(5000);
            OK(MPIX_GpuIrecv(link.in.data, 300 * KIB, MPI_BYTE, 0, 0, QUEUE, &requests[0]));
            OK(MPIX_GpuIrecv(second.data, 300 * KIB, MPI_BYTE, 0, 0, QUEUE, &requests[1]));
            OK(MPIX_GpuWaitall(2, requests, MPI_STATUSES_IGNORE));
            harness_check(stream, link.in.data, 300 * KIB, round, 0);
            harness_check(stream, second.data, 300 * KIB, round + 1, 0);
        }
        EXPECT_DATA();
    }
}

/* Rank 1's wait for its send also gets the first message, and gives up on the second. */
TEST(a_get_before_its_wait_is_not_repeated)
{
    NEED_GETS();
    NEED(size == 2);
    const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 300 * KIB, 0);
    const guarded second = guarded_create(HARNESS_NATIVE, 300 * KIB, 0);
    MPIX_GpuRequest requests[3];
    await_mapping(&link);
    for (uint64_t round = 0; round < 10; round += 2) {
        harness_fill(stream, link.out, 300 * KIB, round);
        if (rank == 0) {
            OK(MPIX_GpuSend(link.out, 300 * KIB, MPI_BYTE, 1, 0, QUEUE));
            OK(MPIX_GpuRecv(link.in.data, 300 * KIB, MPI_BYTE, 1, 0, QUEUE, MPI_STATUS_IGNORE));
            harness_fill(stream, link.out, 300 * KIB, round + 1);
            harness_delay(stream, 20000);
            OK(MPIX_GpuSend(link.out, 300 * KIB, MPI_BYTE, 1, 0, QUEUE));
        } else {
            usleep(5000);
            OK(MPIX_GpuIrecv(link.in.data, 300 * KIB, MPI_BYTE, 0, 0, QUEUE, &requests[0]));
            OK(MPIX_GpuIrecv(second.data, 300 * KIB, MPI_BYTE, 0, 0, QUEUE, &requests[1]));
            OK(MPIX_GpuSend(link.out, 300 * KIB, MPI_BYTE, 0, 0, QUEUE));
            OK(MPIX_GpuWaitall(2, requests, MPI_STATUSES_IGNORE));
            harness_check(stream, link.in.data, 300 * KIB, round, 0);
            harness_check(stream, second.data, 300 * KIB, round + 1, 0);
        }
        EXPECT_DATA();
    }
}

/* In odd rounds the receiver is so late that the sender's fast path gives up. */
TEST(a_blocking_send_from_a_mapped_buffer_ends_only_after_the_get)
{
    NEED_GETS();
    const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 300 * KIB, 0);
    await_mapping(&link);
    for (int round = 0; round < 6; round++) {
        if (rank == 0) {
            ring_fill(&link, round);
            OK(MPIX_GpuSend(link.out, 300 * KIB, MPI_BYTE, 1, 0, QUEUE));
            assert_string_equal(info_get(QUEUE, rank, "last_kernel").text, "rndv");
            ring_fill(&link, OLD_SEED);
        } else if (rank == 1) {
            harness_delay(stream, round % 2 ? 10000 : 0);
            OK(MPIX_GpuRecv(link.in.data, 300 * KIB, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
            ring_check(&link, round);
        }
    }
    EXPECT_DATA();
}

TEST(a_get_takes_any_alignment_and_any_receive_type)
{
    NEED_GETS();
    enum { BLOCK = 1001, BLOCKS = 99, BYTES = BLOCK * BLOCKS };
    const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, (size_t)2 * BYTES, 0);
    MPI_Datatype spaced;
    MPI_Type_vector(BLOCKS, BLOCK, 2 * BLOCK, MPI_BYTE, &spaced);
    MPI_Type_commit(&spaced);
    await_mapping(&link);
    for (size_t skew = 0; skew <= 4; skew++) {
        harness_fill(stream, link.out + skew, BYTES, skew);
        OK(MPIX_GpuSendrecv(link.out + skew, BYTES, MPI_BYTE, next, 0, link.in.data, 1, spaced,
                            previous, 0, QUEUE, MPI_STATUS_IGNORE));
        for (size_t block = 0; block < BLOCKS; block += 7)
            harness_check(stream, link.in.data + 2 * block * BLOCK, BLOCK, skew, block * BLOCK);
        guarded_poison(&link.in);
        OK(MPIX_GpuSendrecv(link.out + skew, BYTES, MPI_BYTE, next, 0, link.in.data, BYTES,
                            MPI_BYTE, previous, 0, QUEUE, MPI_STATUS_IGNORE));
        guarded_check(&link.in, BYTES, skew);
    }
    EXPECT_DATA();
    MPI_Type_free(&spaced);
}

TEST(a_truncated_get_writes_nothing_past_its_buffer)
{
    NEED_GETS();
    const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 300 * KIB, 0);
    await_mapping(&link);
    harness_fill(stream, link.out, 300 * KIB, 5);
    guarded_poison(&link.in);
    OK(MPIX_GpuSendrecv(link.out, 300 * KIB, MPI_BYTE, next, 0, link.in.data, 100001, MPI_BYTE,
                        previous, 0, QUEUE, MPI_STATUS_IGNORE));
    FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_TRUNCATE, "has room for 100001");
    guarded_check(&link.in, 100001, 5);
    EXPECT_DATA();
}

/* As a rule the next allocation has the same address. */
TEST(a_freed_buffers_mapping_is_not_used_again)
{
    NEED_GETS();
    ring link = {.in = guarded_create(HARNESS_NATIVE, 2 * MIB, 0)};
    for (int round = 0; round < 3; round++) {
        link.out = harness_alloc(stream, HARNESS_NATIVE, 2 * MIB);
        ring_fill(&link, round);
        await_mapping(&link);
        ring_check(&link, round);
        EXPECT_DATA();
        barrier();
        harness_free(stream, HARNESS_NATIVE, link.out);
        barrier();
    }
}

static void start_around_a_kernel(ring *link, bool persistent)
{
    const MPI_Count bytes = (MPI_Count)link->in.bytes;
    MPIX_GpuRequest direct[2], *requests = persistent ? link->requests : direct;
    if (persistent) {
        OK(MPIX_GpuStartall(2, requests));
    } else {
        OK(MPIX_GpuIrecv(link->in.data, bytes, MPI_BYTE, previous, 0, QUEUE, &requests[0]));
        OK(MPIX_GpuIsend(link->out, bytes, MPI_BYTE, next, 0, QUEUE, &requests[1]));
    }
    harness_delay(stream, 100 * (unsigned)rank);
    usleep(10);
    OK(MPIX_GpuWaitall(2, requests, MPI_STATUSES_IGNORE));
}

TEST(messages_that_move_beside_a_kernel_are_whole_after_their_wait)
{
    NEED_GETS();
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 17 * MIB, 0);
    await_mapping(&link);
    for (int round = 0; round < 8; round++) {
        void *graph = NULL;
        ring_fill(&link, round);
        if (on_gpu() && round >= 6)
            harness_capture(stream);
        start_around_a_kernel(&link, round % 2);
        if (on_gpu() && round >= 6)
            harness_replay(stream, graph = harness_capture_end(stream));
        ring_check(&link, round);
        if (graph) {
            EXPECT_DATA();
            harness_graph_free(stream, graph);
        }
    }
    EXPECT_DATA();
}

/* Rank 1 waits long enough for its helpers to leave, or else not at all. */
static void send_late(const ring *link, size_t room, int round)
{
    const size_t bytes = link->in.bytes;
    MPI_Status status;
    ring_fill(link, round);
    guarded_poison(&link->in);
    OK(MPIX_GpuQueue_wait(QUEUE));
    barrier();
    harness_delay(stream, rank == 0 && round % 2 == 0 ? 30000 : 0);
    const long long before = info_number(QUEUE, rank, "launches");
    if (rank == 0)
        OK(MPIX_GpuSend(link->out, (MPI_Count)bytes, MPI_BYTE, 1, round, QUEUE));
    if (rank != 1)
        return;
    OK(MPIX_GpuRecv(link->in.data, (MPI_Count)room, MPI_BYTE, round % 4 < 2 ? 0 : MPI_ANY_SOURCE,
                    round, QUEUE, &status));
    assert_int_equal(info_number(QUEUE, rank, "launches") - before, 2);
    if (room < bytes) {
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_TRUNCATE, "has room for");
        guarded_check(&link->in, room, 0);
        return;
    }
    ring_check(link, round);
    EXPECT_DATA();
    EXPECT_STATUS(&status, 0, round, bytes);
}

TEST(a_large_wait_resumes_when_its_message_comes)
{
    NEED_GETS();
    if (!on_gpu())
        reopen_with("blocks", "4");
    const ring mapped = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 17 * MIB, 0);
    const ring staged = ring_create(HARNESS_PINNED, HARNESS_NATIVE, 17 * MIB, 0);
    await_mapping(&mapped);
    for (int round = 0; round < 4; round++) {
        send_late(&mapped, 17 * MIB, round);
        send_late(&staged, 17 * MIB, round);
    }
    send_late(&mapped, 16 * MIB + 1, 0);
    EXPECT_DATA();
}

GROUP(gets, CASE(a_get_is_not_repeated_once_its_sender_has_gone_on),
      CASE(a_get_before_its_wait_is_not_repeated),
      CASE(a_blocking_send_from_a_mapped_buffer_ends_only_after_the_get),
      CASE(a_get_takes_any_alignment_and_any_receive_type),
      CASE(a_truncated_get_writes_nothing_past_its_buffer),
      CASE(a_freed_buffers_mapping_is_not_used_again),
      CASE(a_large_wait_resumes_when_its_message_comes),
      CASE(messages_that_move_beside_a_kernel_are_whole_after_their_wait));
