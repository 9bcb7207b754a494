/* Rank 0 waits long for rank 1, and its report must name the cause. Then the wait ends well. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "log.h"

#define IGNORE MPI_STATUS_IGNORE

static void watch_closely(void)
{
    reopen_with("stall", rank == 0 ? "0.3" : "0", "name", "the %s\nsolver");
}

/* The peer's part has been enqueued. */
static void await_report(void)
{
    barrier();
    if (rank == 0)
        log_begin();
}

static const char *expect_cause(const char *wait, const char *cause)
{
    const char *text = rank == 0 ? log_end("It goes on waiting") : NULL;
    if (text) {
        EXPECT_WORDS(text, "(the %s?solver) has waited");
        EXPECT_WORDS(text, wait);
        EXPECT_WORDS(strstr(text, "likely cause"), cause);
    }
    barrier();
    return text;
}

TEST(a_send_that_was_never_started_is_named_with_both_counts)
{
    watch_closely();
    for (int i = 0; rank == 1 && i < 2; i++)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 21, QUEUE));
    await_report();
    for (int i = 0; rank == 0 && i < 5; i++)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 21, QUEUE, IGNORE));
    const char *text = expect_cause("in a receive from rank 1 with tag 21",
                                    "never started: rank 1 has not enqueued the send");
    if (text) {
        EXPECT_WORDS(text, "rank 0 (this one): its stream is at receive 3 ");
        EXPECT_WORDS(text, "rank 1: it has enqueued 2 sends for this rank, the last with tag 21");
    }
    for (int i = 0; rank == 1 && i < 3; i++)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 21, QUEUE));
}

static void receive_the_other_tag_first(int source)
{
    watch_closely();
    if (rank == 1)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 8, QUEUE));
    await_report();
    for (int tag = 7; rank == 0 && tag <= 8; tag++)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, source, tag, QUEUE, IGNORE));
    expect_cause("with tag 7", "the tags differ: 1 other message has come, the first with tag 8");
    if (rank == 1)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 7, QUEUE));
}

TEST(a_receive_with_another_tag_is_named)
{
    receive_the_other_tag_first(1);
    receive_the_other_tag_first(MPI_ANY_SOURCE);
}

TEST(a_large_send_with_another_tag_is_named)
{
    MPIX_GpuRequest other = MPIX_GPU_REQUEST_NULL;
    watch_closely();
    char *data = buffer(MIB);
    if (rank == 1)
        OK(MPIX_GpuIrecv(NULL, 0, MPI_BYTE, 0, 8, QUEUE, &other));
    await_report();
    for (int tag = 7; rank == 0 && tag <= 8; tag++)
        OK(MPIX_GpuSend(data, tag == 7 ? MIB : 0, MPI_BYTE, 1, tag, QUEUE));
    expect_cause("in a send to rank 1 with tag 7",
                 "the tags differ: the receive of rank 1 has tag 8");
    if (rank == 1)
        OK(MPIX_GpuRecv(data, MIB, MPI_BYTE, 0, 7, QUEUE, IGNORE));
    OK(MPIX_GpuWait(&other, IGNORE));
}

static MPIX_GpuRequest make_request(char *data, size_t bytes, int tag)
{
    MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
    if (rank == 0)
        OK(MPIX_GpuRecv_init(data, (MPI_Count)bytes, MPI_BYTE, 1, tag, QUEUE, &request));
    if (rank == 1)
        OK(MPIX_GpuSend_init(data, (MPI_Count)bytes, MPI_BYTE, 0, tag, QUEUE, &request));
    return request;
}

TEST(a_persistent_start_that_is_missing_is_named_with_both_counts)
{
    for (size_t bytes = 8; bytes <= MIB; bytes *= 128 * KIB) {
        watch_closely();
        MPIX_GpuRequest request = make_request(buffer(bytes), bytes, 4);
        barrier();
        OK(MPIX_GpuMatchall(1, &request));
        for (int i = 0; i < 3; i++)
            OK(MPIX_GpuExchange(1, &request, MPI_STATUSES_IGNORE));
        EXPECT_DATA();
        await_report();
        if (rank == 0)
            OK(MPIX_GpuExchange(1, &request, MPI_STATUSES_IGNORE));
        const char *text =
            expect_cause("a persistent receive from rank 1 with tag 4", "never started");
        if (text) {
            EXPECT_WORDS(text, "its stream is at start 4 ");
            EXPECT_WORDS(text, "it has enqueued 3 starts");
        }
        if (rank == 1)
            OK(MPIX_GpuExchange(1, &request, MPI_STATUSES_IGNORE));
    }
}

TEST(a_halo_that_a_neighbour_has_not_called_is_named)
{
    watch_closely();
    MPIX_GpuHalo halo = ring_halo_create();
    void *field = buffer(8);
    await_report();
    if (rank != size - 1)
        OK(MPIX_GpuHalo_gather(halo, &field));
    expect_cause("a halo's receive from rank", "never started");
    if (rank == size - 1)
        OK(MPIX_GpuHalo_gather(halo, &field));
}

TEST(a_stream_that_is_busy_is_named)
{
    watch_closely();
    if (rank == 1) {
        hold_stream();
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 3, QUEUE));
    }
    await_report();
    if (rank == 0)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 3, QUEUE, IGNORE));
    expect_cause("with tag 3", "rank 1 has not reached the send: it is busy with earlier work");
    release_stream();
}

TEST(a_direct_receive_for_a_persistent_send_is_named)
{
    watch_closely();
    if (rank == 1)
        make_request(NULL, 0, 6);
    await_report();
    if (rank == 0)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 6, QUEUE, IGNORE));
    expect_cause("with tag 6", "persistent and direct messages never match");
    if (rank == 1)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 6, QUEUE));
}

/* Rank 0's host waits until the timeout, which names the cause too. */
static void fail_a_match(int tag, bool begins, const char *cause)
{
    reopen_with("stall", "0.2", "timeout", rank == 0 ? "1.5" : "60");
    MPIX_GpuRequest request = make_request(NULL, 0, rank ? tag : 1);
    if (rank == 1 && begins)
        OK(MPIX_GpuImatchall(1, &request));
    await_report();
    if (rank == 0) {
        const int status = MPIX_GpuMatchall(1, &request);
        const char *text = log_end("while matching a persistent receive from rank 1 with tag 1");
        EXPECT_WORDS(text, cause);
        FAILS(status, MPI_ERR_OTHER, cause);
    }
    barrier();
    OK(MPIX_GpuQueue_free(&QUEUE));
}

TEST(a_match_with_another_tag_is_named)
{
    fail_a_match(2, true, "the tags differ: the send of rank 1 has tag 2");
}

TEST(a_match_that_the_peer_has_not_called_is_named)
{
    fail_a_match(1, false, "has not called MPIX_GpuMatchall");
}

TEST(two_large_sends_that_wait_for_each_other_are_named_by_the_timeout)
{
    reopen_with("timeout", rank == 0 ? "1.5" : "60");
    char *data = buffer(2 * MIB);
    barrier();
    if (rank < 2) {
        OK(MPIX_GpuSend(data, MIB, MPI_BYTE, !rank, 0, QUEUE));
        OK(MPIX_GpuRecv(data + MIB, MIB, MPI_BYTE, !rank, 0, QUEUE, IGNORE));
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER,
              rank ? "failed on that rank"
                   : "deadlock: the stream of rank 1 waits in a send to rank 0");
    }
    barrier();
    OK(MPIX_GpuQueue_free(&QUEUE));
}

TEST(a_peer_that_has_gone_on_to_free_the_queue_is_named)
{
    reopen_with("timeout", rank == 0 ? "1.5" : "60");
    barrier();
    if (rank == 0) {
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 0, QUEUE, IGNORE));
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, "rank 1 has called MPIX_GpuQueue_free");
    }
    OK(MPIX_GpuQueue_free(&QUEUE));
}

TEST(a_stopped_peer_is_named)
{
    NEED(!has_network() && !on_gpu());
    watch_closely();
    /* A stopped peer could not take part in a lazy queue's set-up. */
    OK(MPIX_GpuQueue_connect(QUEUE, 0, NULL));
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
    await_report();
    if (rank == 0) {
        assert_int_equal(kill(pid, SIGSTOP), 0);
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 0, QUEUE, IGNORE));
        const char *text = log_end("It goes on waiting");
        assert_int_equal(kill(pid, SIGCONT), 0);
        EXPECT_WORDS(text, "rank 1 does not answer");
    }
    barrier();
    if (rank == 1)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 0, QUEUE));
}

TEST(a_creation_that_the_others_are_late_for_is_reported)
{
    if (rank == 0)
        log_begin();
    close_stream(NULL);
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "stall", rank ? "0" : "0.01");
    barrier();
    usleep(rank ? 300000 : 0);
    OK(harness_open(stream, kind, MPI_COMM_WORLD, info));
    MPI_Info_free(&info);
    if (rank == 0)
        EXPECT_WORDS(log_end("stall: MPIX_GpuQueue_create"), "(MPI_COMM_WORLD)");
}

static MPIX_GpuQueue make_other_queue(void)
{
    MPI_Comm reversed;
    MPIX_GpuQueue other;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -rank, &reversed);
    MPI_Comm_set_name(reversed, "the other");
    OK(MPIX_GpuQueue_create(reversed, MPIX_GPU_STREAM_HOST, NULL, MPI_INFO_NULL, &other));
    MPI_Comm_free(&reversed);
    return other;
}

TEST(a_send_on_another_queue_is_named_unless_that_has_its_receive)
{
    for (int received = 0; received < 3; received++) {
        watch_closely();
        MPIX_GpuQueue other = make_other_queue();
        if (rank == 1)
            OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, size - 1, 7, other));
        if (rank == 0 && received)
            OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, received == 1 ? size - 2 : MPI_ANY_SOURCE, 7, other,
                            IGNORE));
        await_report();
        if (rank == 0)
            OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 7, QUEUE, IGNORE));
        expect_cause("with tag 7", received
                                       ? "never started"
                                       : "(the other), and messages match only within a queue");
        if (rank == 1)
            OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 7, QUEUE));
        OK(MPIX_GpuQueue_free(&other));
    }
}

GROUP(stalls, CASE(a_send_that_was_never_started_is_named_with_both_counts),
      CASE(a_receive_with_another_tag_is_named), CASE(a_large_send_with_another_tag_is_named),
      CASE(a_persistent_start_that_is_missing_is_named_with_both_counts),
      CASE(a_halo_that_a_neighbour_has_not_called_is_named), CASE(a_stream_that_is_busy_is_named),
      CASE(a_direct_receive_for_a_persistent_send_is_named),
      CASE(a_match_with_another_tag_is_named), CASE(a_match_that_the_peer_has_not_called_is_named),
      CASE(two_large_sends_that_wait_for_each_other_are_named_by_the_timeout),
      CASE(a_peer_that_has_gone_on_to_free_the_queue_is_named), CASE(a_stopped_peer_is_named),
      CASE(a_creation_that_the_others_are_late_for_is_reported),
      CASE(a_send_on_another_queue_is_named_unless_that_has_its_receive));
