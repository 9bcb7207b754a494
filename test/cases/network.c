/* What only the network has: work requests, trigger slots, counters, and a pool of peers. */
#include <netinet/in.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

#include "checked.h"

TEST(the_nic_alone_carries_persistent_messages)
{
    NEED(find_checker());
    for (size_t bytes = 16; bytes <= 16 * MIB; bytes *= 1024) {
        ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, bytes, 0);
        run_frozen(exchange_rounds, &link);
    }
}

/* Sends more than the FIFO holds, so that it wraps and needs credits. */
static void send_rounds(void *context)
{
    ring *link = context;
    const MPI_Count count = (MPI_Count)link->in.bytes;
    for (int round = 0; round < 40; round++) {
        ring_fill(link, round);
        OK(MPIX_GpuSendrecv(link->out, count, MPI_BYTE, next, round, link->in.data, count, MPI_BYTE,
                            round % 2 ? MPI_ANY_SOURCE : previous, round, QUEUE,
                            MPI_STATUS_IGNORE));
        ring_check(link, round);
    }
}

TEST(the_nic_alone_carries_small_direct_messages)
{
    NEED(find_checker());
    connect_all();
    for (size_t bytes = 16; bytes <= 16 * KIB; bytes *= 1024) {
        ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, bytes, 0);
        run_frozen(send_rounds, &link);
    }
}

TEST(a_small_message_takes_two_work_requests_at_most)
{
    /* Without whole words, a write needs a signal of its own on sockets, and in GPU memory. */
    NEED(all_are_inter_node() && !info_is(QUEUE, next, "provider", "sockets") &&
         (info_is(QUEUE, next, "provider", "cxi") || info_is(QUEUE, next, "hmem", "false")));
    connect_all();
    for (size_t bytes = 16; bytes <= 16 * KIB; bytes *= 1024) {
        ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, bytes, 0);
        const long long before = count_entries();
        for (int i = 0; i < 5; i++)
            exchange_rounds(&link);
        EXPECT_DATA();
        const long long between = count_entries();
        send_rounds(&link);
        EXPECT_DATA();
        /* Each count may include one work request of the traffic before it. */
        assert_in_range(between - before, 40, 2 * 40 + 1);
        assert_in_range(count_entries() - between, 1, 2 * 40);
        if (rank == 0)
            printf("# 40 messages of %zu bytes: %lld entries if persistent, %lld if direct\n",
                   bytes, between - before, count_entries() - between);
    }
}

/* Rank 1's stream is idle while rank 0 sends, so only the early CTS can let the data go. */
TEST(a_large_message_to_a_waiting_receive_needs_no_cts)
{
    NEED(all_are_inter_node());
    const size_t room = 300 * KIB;
    char *out = buffer(MIB);
    harness_fill(stream, out, MIB, 1);
    const guarded in = guarded_create(HARNESS_NATIVE, room, 0);
    OK(MPIX_GpuSendrecv(out, room, MPI_BYTE, next, 0, in.data, room, MPI_BYTE, previous, 0, QUEUE,
                        MPI_STATUS_IGNORE));
    for (size_t bytes = 100 * KIB; bytes <= 400 * KIB; bytes += 100 * KIB) {
        MPIX_GpuRequest receive;
        guarded_poison(&in);
        if (rank == 1)
            OK(MPIX_GpuIrecv(in.data, room, MPI_BYTE, 0, MPI_ANY_TAG, QUEUE, &receive));
        OK(MPIX_GpuQueue_wait(QUEUE));
        barrier();
        if (rank == 0)
            OK(MPIX_GpuSend(out, (MPI_Count)bytes, MPI_BYTE, 1, 5, QUEUE));
        OK(MPIX_GpuQueue_wait(QUEUE));
        barrier();
        if (rank != 1)
            continue;
        OK(MPIX_GpuWait(&receive, MPI_STATUS_IGNORE));
        FAILS(MPIX_GpuQueue_wait(QUEUE), bytes > room ? MPI_ERR_TRUNCATE : MPI_SUCCESS, NULL);
        guarded_check(&in, bytes > room ? room : bytes, 1);
    }
}

TEST(a_doorbell_gets_exactly_what_has_been_released)
{
    const checker_controls *controls = find_checker();
    NEED(controls);
    connect_all();
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 1000, 0);
    const unsigned long missed = controls->missed;
    const long long abandoned = number("slots_used"); /* by queues that have failed */
    for (int round = 0; round < 4; round++) {
        OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
        OK(MPIX_GpuSendrecv(link.out, 100 * (MPI_Count)round, MPI_BYTE, next, 0, link.in.data, 1000,
                            MPI_BYTE, previous, 0, QUEUE, MPI_STATUS_IGNORE));
        EXPECT_DATA();
        /* A credit that was queued ahead of its use keeps its slot. */
        while (number("slots_used") > abandoned + 1 + (size > 2))
            usleep(200);
        barrier();
        assert_int_equal(controls->missed, missed);
    }
}

TEST(no_counter_is_read_for_a_message)
{
    const checker_controls *controls = find_checker();
    NEED(controls);
    const unsigned long reads = controls->counter_reads;
    for (size_t bytes = 16; bytes <= 2 * MIB; bytes = bytes * 256 + 1) {
        ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, bytes, 0);
        exchange_rounds(&link);
        EXPECT_DATA();
    }
    assert_int_equal(controls->counter_reads, reads);
}

/* A later pin could be blocked behind a wait for the very message that needs it. */
TEST(the_provider_pins_nothing_once_the_queue_is_made)
{
    const checker_controls *controls = find_any_checker();
    NEED(controls);
    const unsigned long pins = controls->pins;
    connect_all();
    assert_int_equal(controls->pins, info_is(QUEUE, next, "provider", "cxi") ? 0 : pins);
}

/* Rank 1 sends only when rank 0 has freed the other queue. */
TEST(a_queue_is_freed_while_another_ones_kernel_waits)
{
    NEED(all_are_inter_node() && on_gpu());
    harness other;
    char *data = buffer(8);
    OK(harness_open(&other, kind, MPI_COMM_WORLD, MPI_INFO_NULL));
    connect_all();
    if (rank == 0)
        OK(MPIX_GpuRecv(data, 8, MPI_BYTE, 1, 0, QUEUE, MPI_STATUS_IGNORE));
    OK(MPIX_GpuQueue_free(&other.queue));
    barrier();
    if (rank == 1)
        OK(MPIX_GpuSend(data, 8, MPI_BYTE, 0, 0, QUEUE));
    EXPECT_DATA();
    barrier();
    harness_close(&other);
}

TEST(a_graph_finds_its_work_requests_queued)
{
    NEED(on_gpu() && find_checker());
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 100 * KIB + 1, 0);
    harness_capture(stream);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    void *graph = harness_capture_end(stream);
    for (int round = 0; round < 12; round++) {
        /* Four rounds are queued ahead, each with a write, a signal and a credit. */
        while (number("entries_deferred") < 3LL * (round + 4))
            usleep(200);
        ring_fill(&link, round);
        harness_replay(stream, graph);
        ring_check(&link, round);
        EXPECT_DATA();
    }
    assert_int_equal(number("entries_run"), 0);
    harness_graph_free(stream, graph);
}

TEST(counters_and_registrations_are_used_again)
{
    NEED(all_are_inter_node());
    char *data = buffer(6 * MIB);
    const long long counters = number("counters"), registrations = number("registrations");
    for (int round = 0; round < 60; round++) {
        const MPI_Count bytes = round % 4 ? 100 : 3 * (MPI_Count)MIB;
        MPIX_GpuRequest requests[2];
        OK(MPIX_GpuSend_init(data, bytes, MPI_BYTE, next, 0, QUEUE, &requests[0]));
        OK(MPIX_GpuRecv_init(data + 3 * MIB, bytes, MPI_BYTE, previous, 0, QUEUE, &requests[1]));
        OK(MPIX_GpuMatchall(2, requests));
        harness_fill(stream, data, (size_t)bytes, (uint64_t)round);
        OK(MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE));
        harness_check(stream, data + 3 * MIB, (size_t)bytes, (uint64_t)round, 0);
        OK(MPIX_GpuRequest_free(&requests[0]));
        OK(MPIX_GpuRequest_free(&requests[1]));
        EXPECT_DATA();
        while (number("registrations") > registrations)
            usleep(200);
    }
    /* A round has six at most, and those of the last few may not be back yet. */
    assert_in_range(number("counters"), 0, counters + 24);
}

TEST(a_message_of_several_parts_arrives)
{
    NEED(all_are_inter_node());
    static const size_t sizes[] = {2 * MIB, 3 * MIB - 1, 16 * MIB, 64 * MIB + 1000};
    for (int i = 0; i < (size == 2 ? 4 : 3); i++) {
        ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, sizes[i], (size_t)i % 2);
        for (int round = 0; round < 3; round++) {
            ring_fill(&link, round);
            if (round % 2)
                OK(MPIX_GpuStartall(2, link.requests));
            OK((round % 2 ? MPIX_GpuWaitall : MPIX_GpuExchange)(2, link.requests,
                                                                MPI_STATUSES_IGNORE));
            ring_check(&link, round);
        }
    }
}

/* Counts the connections whose receive buffer is so small that one TCP packet fills it, or else the
 * others. */
static int count_connections(bool small)
{
    int count = 0;
    for (int descriptor = 0; descriptor < 1024; descriptor++) {
        struct sockaddr_in peer = {0};
        int bytes = 0;
        count +=
            !getpeername(descriptor, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) &&
            peer.sin_family == AF_INET &&
            !getsockopt(descriptor, SOL_SOCKET, SO_RCVBUF, &bytes, &(socklen_t){sizeof bytes}) &&
            (bytes < (int)MIB) == small;
    }
    return count;
}

TEST(the_sockets_provider_gets_buffers_that_cannot_stall)
{
    NEED(all_are_inter_node() && !on_gpu() &&
         (info_is(QUEUE, next, "provider", "sockets") || info_is(QUEUE, next, "provider", "cxi")));
    barrier();
    const int small = count_connections(true), large = count_connections(false);
    barrier();
    connect_all();
    /* The library's thread may still be making a connection. */
    for (int tries = 0; count_connections(true) > small || count_connections(false) <= large;
         tries++) {
        assert_in_range(tries, 0, 5000);
        usleep(1000);
    }
    barrier();
}

TEST(a_peer_past_the_pool_is_refused_and_the_queue_goes_on)
{
    NEED(all_are_inter_node() && size >= 3);
    reopen_with("max_peers", "1");
    MPIX_GpuRequest request;
    if (rank < 2)
        OK(MPIX_GpuQueue_connect(QUEUE, 1, (int[]){!rank}));
    barrier();
    if (rank == 0) {
        FAILS(MPIX_GpuSend(NULL, 0, MPI_BYTE, 2, 0, QUEUE), MPI_ERR_NO_MEM, "max_peers");
        FAILS(MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, 2, 0, QUEUE, &request), MPI_ERR_NO_MEM,
              "rank 2");
    } else if (rank == 2) {
        FAILS(MPIX_GpuQueue_connect(QUEUE, 1, (int[]){1}), MPI_ERR_NO_MEM, "rank 1");
    }
    if (rank < 2)
        OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, !rank, 0, NULL, 0, MPI_BYTE, !rank, 0, QUEUE,
                            MPI_STATUS_IGNORE));
    EXPECT_DATA();
    barrier();
}

TEST(a_message_that_finds_the_pool_full_fails_its_receiver)
{
    NEED(all_are_inter_node());
    reopen_with("max_peers", rank == 0 ? "0" : "4");
    if (rank == 0) {
        OK_UNLESS_FAILED(
            MPIX_GpuRecv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, QUEUE, MPI_STATUS_IGNORE));
    } else if (rank == 1) {
        OK_UNLESS_FAILED(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, 0, 0, NULL, 0, MPI_BYTE, 0, 0, QUEUE,
                                          MPI_STATUS_IGNORE));
    }
    if (rank < 2)
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_NO_MEM, "max_peers");
    barrier();
    OK(MPIX_GpuQueue_free(&QUEUE));
}

/* A rank's last messages are still in its own memory when its stream has finished. */
TEST(messages_outlast_a_sender_that_lingers_in_its_free)
{
    NEED(has_network());
    char *data = buffer(16 * KIB);
    for (int i = 0; rank == 0 && i < 16; i++) {
        harness_fill(stream, data, 16 * KIB, (uint64_t)i);
        OK(MPIX_GpuSend(data, 16 * KIB, MPI_BYTE, size - 1, i, QUEUE));
    }
    harness_delay(stream, rank == size - 1 ? 1200000 : 0);
    for (int i = 15; rank == size - 1 && i >= 0; i--) {
        OK(MPIX_GpuRecv(data, 16 * KIB, MPI_BYTE, 0, i, QUEUE, MPI_STATUS_IGNORE));
        harness_check(stream, data, 16 * KIB, (uint64_t)i, 0);
    }
}

/* The library's thread must set the channel up while the program is in the driver. */
TEST(a_first_message_reaches_a_wildcard_behind_a_blocked_free)
{
    NEED(all_are_inter_node() && on_gpu());
    char *data = buffer(8), *other = harness_alloc(stream, HARNESS_NATIVE, 8 * MIB);
    barrier();
    if (rank == 0)
        OK(MPIX_GpuRecv(data, 8, MPI_BYTE, MPI_ANY_SOURCE, 0, QUEUE, MPI_STATUS_IGNORE));
    if (rank == 1) {
        usleep(300000);
        OK(MPIX_GpuSend(data, 8, MPI_BYTE, 0, 0, QUEUE));
    }
    harness_free(stream, HARNESS_NATIVE, other);
    EXPECT_DATA();
}

TEST(an_unusable_setting_is_named)
{
    NEED(all_are_inter_node());
    static const struct {
        const char *key, *value, *words;
        int error;
    } bad[] = {{"provider", "pigeon", "named pigeon", MPI_ERR_UNSUPPORTED_OPERATION},
               {"nic", "lo0, lo1", "but the NICs are:", MPI_ERR_ARG}};
    for (int i = 0; i < COUNT_OF(bad); i++) {
        MPI_Info info;
        MPIX_GpuQueue queue;
        MPI_Info_create(&info);
        if (rank == 1)
            MPI_Info_set(info, bad[i].key, bad[i].value);
        FAILS(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, stream->stream, info, &queue),
              bad[i].error, bad[i].words);
        MPI_Info_free(&info);
    }
}

GROUP(network, CASE(the_nic_alone_carries_persistent_messages),
      CASE(the_nic_alone_carries_small_direct_messages),
      CASE(a_small_message_takes_two_work_requests_at_most),
      CASE(a_large_message_to_a_waiting_receive_needs_no_cts),
      CASE(a_doorbell_gets_exactly_what_has_been_released), CASE(no_counter_is_read_for_a_message),
      CASE(the_provider_pins_nothing_once_the_queue_is_made),
      CASE(a_queue_is_freed_while_another_ones_kernel_waits),
      CASE(a_graph_finds_its_work_requests_queued), CASE(counters_and_registrations_are_used_again),
      CASE(a_message_of_several_parts_arrives),
      CASE(the_sockets_provider_gets_buffers_that_cannot_stall),
      CASE(a_peer_past_the_pool_is_refused_and_the_queue_goes_on),
      CASE(a_message_that_finds_the_pool_full_fails_its_receiver),
      CASE(messages_outlast_a_sender_that_lingers_in_its_free), CASE(an_unusable_setting_is_named),
      CASE(a_first_message_reaches_a_wildcard_behind_a_blocked_free));
