/* Large messages between nodes that the NIC moves from one user's buffer to the other. */
#include <unistd.h>

#include "checked.h"

enum { BYTES = 2 << 20 };

#define NEED_ZERO_COPY() NEED(all_are_inter_node() && info_is(QUEUE, next, "zero_copy", "true"))

static void exchange(ring *link, int rounds)
{
    for (int round = 0; round < rounds; round++) {
        ring_fill(link, round);
        OK(MPIX_GpuExchange(2, link->requests, MPI_STATUSES_IGNORE));
        ring_check(link, round);
    }
    EXPECT_DATA();
}

TEST(a_pair_registers_its_buffers_for_its_life_and_needs_no_others)
{
    NEED_ZERO_COPY();
    const long long before = number("network_memory");
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 12 * MIB, 4);
    assert_in_range(number("network_memory") - before, 24 * MIB, 24 * MIB + 8);
    exchange(&link, 3);
    OK(MPIX_GpuRequest_free(&link.requests[0]));
    OK(MPIX_GpuRequest_free(&link.requests[1]));
    EXPECT_DATA();
    while (number("network_memory") > before)
        usleep(200);
}

TEST(a_pair_is_staged_unless_both_sides_can_do_without)
{
    NEED_ZERO_COPY();
    for (int odd = 0; odd < 2; odd++) {
        ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, BYTES, rank % 2 == odd);
        exchange(&link, 3);
    }
    reopen_with("zero_copy", rank ? "on" : "off");
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, BYTES, 0);
    exchange(&link, 3);
}

TEST(a_started_send_waits_for_its_receive_and_for_nothing_else)
{
    NEED_ZERO_COPY();
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, BYTES, 0);
    ring_fill(&link, 0);
    OK(MPIX_GpuStart(&link.requests[1]));
    EXPECT_DATA();
    barrier();
    usleep(20000);
    guarded_check(&link.in, 0, 0);
    OK(MPIX_GpuExchange(1, &link.requests[0], MPI_STATUSES_IGNORE));
    ring_check(&link, 0);
    EXPECT_DATA();
    barrier();
    OK(MPIX_GpuWait(&link.requests[1], MPI_STATUS_IGNORE));
}

/* The NIC still has the write, and the receiver's start releases it. The last word is as it was. */
TEST(a_send_that_has_failed_does_not_deliver_what_its_buffer_holds_later)
{
    NEED_ZERO_COPY();
    reopen_with("timeout", rank ? "2" : "0.2");
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, BYTES, 0);
    ring_fill(&link, 0);
    if (rank == 0) {
        OK(MPIX_GpuExchange(1, &link.requests[1], MPI_STATUSES_IGNORE));
        harness_fill(stream, link.out, BYTES / 2, 99);
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, "timeout");
    }
    barrier();
    if (rank == 1) {
        OK_UNLESS_FAILED(MPIX_GpuStart(&link.requests[0]));
        harness_delay(stream, 200000);
        OK_UNLESS_FAILED(MPIX_GpuWait(&link.requests[0], MPI_STATUS_IGNORE));
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, "rank 0");
    }
    barrier();
    OK(MPIX_GpuQueue_free(&QUEUE));
}

/* The receiver's CTS has left before its queue fails. Its start has changed the last word. */
TEST(a_receive_that_has_failed_is_not_written_later)
{
    NEED_ZERO_COPY();
    reopen_with("timeout", rank == 1 ? "0.2" : "2");
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, BYTES, 0);
    ring_fill(&link, 0);
    harness_fill(stream, link.in.data, BYTES, 77);
    if (rank == 1) {
        OK(MPIX_GpuExchange(1, &link.requests[0], MPI_STATUSES_IGNORE));
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, "timeout");
    }
    barrier();
    if (rank == 0) {
        OK_UNLESS_FAILED(MPIX_GpuExchange(1, &link.requests[1], MPI_STATUSES_IGNORE));
        harness_delay(stream, 300000);
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, "rank 1");
    }
    barrier();
    harness other;
    OK(harness_open(&other, kind, MPI_COMM_SELF, MPI_INFO_NULL));
    harness_check(&other, link.in.data, BYTES - 4, 77, 0);
    assert_int_equal(harness_mismatches(&other), 0);
    harness_close(&other);
    barrier();
    MPIX_GpuQueue_free(&QUEUE);
}

/* Work that was queued for a replay would have to be triggered in the end. */
TEST(nothing_is_written_after_a_graphs_last_replay)
{
    NEED_GPU();
    NEED_ZERO_COPY();
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, BYTES, 0);
    const long long registered = number("registrations");
    harness_capture(stream);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    void *graph = harness_capture_end(stream);
    for (int round = 0; round < 4; round++) {
        ring_fill(&link, round);
        harness_replay(stream, graph);
        ring_check(&link, round);
        exchange(&link, round % 2);
    }
    harness_graph_free(stream, graph);
    guarded_poison(&link.in);
    EXPECT_DATA();
    barrier();
    OK(MPIX_GpuRequest_free(&link.requests[0]));
    OK(MPIX_GpuRequest_free(&link.requests[1]));
    while (number("registrations") > registered - 2)
        usleep(200);
    guarded_check(&link.in, 0, 0);
    EXPECT_DATA();
}

/* Returns the work requests that it has taken. */
static long long send_round(char *out, char *in, size_t bytes, int round)
{
    const long long before = count_entries();
    harness_fill(stream, out, bytes, (uint64_t)round * size + rank);
    OK(MPIX_GpuSendrecv(out, (MPI_Count)bytes, MPI_BYTE, next, 0, in, (MPI_Count)bytes, MPI_BYTE,
                        round % 2 ? MPI_ANY_SOURCE : previous, 0, QUEUE, MPI_STATUS_IGNORE));
    harness_check(stream, in, bytes, (uint64_t)round * size + previous, 0);
    EXPECT_DATA();
    barrier();
    return count_entries() - before;
}

/* Through the pipeline it has 32 chunks. */
enum { DIRECT_BYTES = 8 << 20, FEW_ENTRIES = 12, MANY_ENTRIES = 32 };

TEST(a_direct_message_is_one_write_from_its_second_use_until_its_buffer_is_freed)
{
    NEED_ZERO_COPY();
    connect_all();
    for (int life = 0; life < 3; life++) {
        char *out = alloc_memory(HARNESS_NATIVE, DIRECT_BYTES);
        char *in = alloc_memory(HARNESS_NATIVE, DIRECT_BYTES);
        assert_in_range(send_round(out, in, DIRECT_BYTES, 2 * life), MANY_ENTRIES, 1000);
        const long long registered = number("registrations");
        for (int round = 1; round < 4; round++)
            assert_in_range(send_round(out + round, in + 1, DIRECT_BYTES - 5, 2 * life + round), 1,
                            FEW_ENTRIES);
        assert_int_equal(number("registrations"), registered + 2);
        free_memory(HARNESS_NATIVE, out);
        free_memory(HARNESS_NATIVE, in);
        EXPECT_DATA();
        assert_int_equal(number("registrations"), registered);
    }
}

TEST(the_registration_cache_keeps_to_its_limit)
{
    NEED_ZERO_COPY();
    reopen_with("max_lent", "12");
    connect_all();
    char *out = buffer(DIRECT_BYTES), *in = buffer(DIRECT_BYTES);
    send_round(out, in, DIRECT_BYTES, 0);
    const long long registered = number("registrations");
    for (int round = 1; round < 3; round++)
        assert_in_range(send_round(out, in, DIRECT_BYTES, round), MANY_ENTRIES, 1000);
    assert_int_equal(number("registrations"), registered + 1);
}

TEST(a_direct_message_of_several_parts_is_truncated_to_its_receive)
{
    NEED_ZERO_COPY();
    const size_t room = 65 * MIB;
    char *out = rank ? NULL : buffer(room + 100);
    const guarded in = guarded_create(HARNESS_NATIVE, rank == 1 ? room : 0, 3);
    for (int round = 0; rank < 2 && round < 2; round++) {
        if (rank == 0) {
            harness_fill(stream, out, room + 100, (uint64_t)round);
            OK(MPIX_GpuSend(out, (MPI_Count)room + 100, MPI_BYTE, 1, 0, QUEUE));
            continue;
        }
        guarded_poison(&in);
        OK(MPIX_GpuRecv(in.data, (MPI_Count)room, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_TRUNCATE, NULL);
        guarded_check(&in, room, (uint64_t)round);
    }
}

GROUP(zero_copy, CASE(a_pair_registers_its_buffers_for_its_life_and_needs_no_others),
      CASE(a_pair_is_staged_unless_both_sides_can_do_without),
      CASE(a_started_send_waits_for_its_receive_and_for_nothing_else),
      CASE(a_send_that_has_failed_does_not_deliver_what_its_buffer_holds_later),
      CASE(a_receive_that_has_failed_is_not_written_later),
      CASE(nothing_is_written_after_a_graphs_last_replay),
      CASE(a_direct_message_is_one_write_from_its_second_use_until_its_buffer_is_freed),
      CASE(the_registration_cache_keeps_to_its_limit),
      CASE(a_direct_message_of_several_parts_is_truncated_to_its_receive));
