/* Timeouts, and how a queue's failure reaches the program and the peers. */
#include "log.h"

/* Only rank 0 has a short timeout, and only it has enqueued the operation that times out. */
static void shorten_rank_0s_timeout(void)
{
    reopen_with("timeout", rank == 0 ? "0.3" : "60");
}

static void expect_timeout(int status, const char *words)
{
    char *data = buffer(8);
    if (rank == 0) {
        FAILS(status, MPI_ERR_OTHER, "timeout");
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, words);
        FAILS(MPIX_GpuSend(data, 8, MPI_BYTE, 1, 0, QUEUE), MPI_ERR_OTHER, "has failed");
    }
    barrier();
    OK(MPIX_GpuQueue_free(&QUEUE));

    OK(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, stream->stream, MPI_INFO_NULL, &QUEUE));
    ring link = ring_create(HARNESS_PINNED, HARNESS_PINNED, 8, 0);
    ring_fill(&link, 0);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    ring_check(&link, 0);
    EXPECT_DATA();
    OK(MPIX_GpuQueue_free(&QUEUE));
}

TEST(a_receive_times_out_and_so_does_all_behind_it)
{
    shorten_rank_0s_timeout();
    char *data = buffer(MIB);
    MPI_Status status = {.MPI_ERROR = MPI_SUCCESS};
    for (int i = 0; rank == 0 && i < 300; i++)
        OK_UNLESS_FAILED(MPIX_GpuRecv(data, i % 2 ? MIB : 8, MPI_BYTE, 1, 12 + i, QUEUE, &status));
    expect_timeout(MPIX_GpuQueue_wait(QUEUE), "receive from rank 1 with tag 12");
    assert_int_equal(status.MPI_ERROR, rank == 0 ? MPI_ERR_OTHER : MPI_SUCCESS);
}

TEST(a_large_send_times_out)
{
    shorten_rank_0s_timeout();
    char *data = buffer(8 * MIB);
    if (rank == 0)
        OK(MPIX_GpuSend(data, 8 * MIB, MPI_BYTE, 1, 3, QUEUE));
    expect_timeout(MPIX_GpuQueue_wait(QUEUE), "send to rank 1 with tag 3");
}

static void time_out_an_exchange(size_t bytes)
{
    char *data = NULL;
    MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
    shorten_rank_0s_timeout();
    data = buffer(bytes);
    if (rank == 0)
        OK(MPIX_GpuRecv_init(data, (MPI_Count)bytes, MPI_BYTE, 1, 8, QUEUE, &request));
    if (rank == 1)
        OK(MPIX_GpuSend_init(data, (MPI_Count)bytes, MPI_BYTE, 0, 8, QUEUE, &request));
    barrier();
    OK(MPIX_GpuMatchall(1, &request));
    for (int i = 0; rank == 0 && i < 50; i++)
        OK_UNLESS_FAILED(MPIX_GpuExchange(1, &request, MPI_STATUSES_IGNORE));
    expect_timeout(MPIX_GpuQueue_wait(QUEUE), "persistent receive from rank 1 with tag 8");
}

TEST(a_small_persistent_receive_times_out)
{
    time_out_an_exchange(10 * KIB);
}

TEST(a_large_persistent_receive_times_out)
{
    time_out_an_exchange(MIB);
}

TEST(a_match_times_out)
{
    MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
    shorten_rank_0s_timeout();
    if (rank == 0)
        OK(MPIX_GpuSend_init(NULL, 0, MPI_BYTE, 1, 4, QUEUE, &request));
    const int status = MPIX_GpuMatchall(1, &request);
    if (rank == 0)
        OK(MPIX_GpuRequest_free(&request));
    if (rank == 0)
        FAILS(status, MPI_ERR_OTHER, "matching a persistent send to rank 1 with tag 4");
    expect_timeout(status, "while matching");
}

TEST(a_match_ends_when_the_partner_has_freed_its_queue)
{
    MPIX_GpuRequest request;
    if (rank == 0) {
        OK(MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, 1, 4, QUEUE, &request));
        FAILS(MPIX_GpuMatchall(1, &request), MPI_ERR_OTHER, "freed on rank 1");
    }
    OK(MPIX_GpuQueue_free(&QUEUE));
}

TEST(a_failed_queue_sends_nothing_more)
{
    MPIX_GpuRequest pair = MPIX_GPU_REQUEST_NULL, direct = MPIX_GPU_REQUEST_NULL;
    reopen_with("timeout", rank == 0 ? "0.3" : "1");
    if (rank == 0)
        OK(MPIX_GpuSend_init(NULL, 0, MPI_BYTE, 1, 0, QUEUE, &pair));
    if (rank == 1)
        OK(MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, 0, 0, QUEUE, &pair));
    barrier();
    OK(MPIX_GpuMatchall(1, &pair));
    if (rank == 0) {
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 0, QUEUE, MPI_STATUS_IGNORE));
        OK(MPIX_GpuIsend(NULL, 0, MPI_BYTE, size - 1, 0, QUEUE, &direct));
    }
    OK_UNLESS_FAILED(MPIX_GpuExchange(1, &pair, MPI_STATUSES_IGNORE));
    if (rank == size - 1)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
    const bool involved = rank < 2 || rank == size - 1;
    FAILS(MPIX_GpuQueue_wait(QUEUE), involved ? MPI_ERR_OTHER : MPI_SUCCESS, NULL);
    barrier();
    OK(MPIX_GpuQueue_free(&QUEUE));
}

/* Rank 0 times out with its buffer open to rank 1, uses the buffer again, and frees its request. */
static void come_after_the_timeout(bool receives)
{
    shorten_rank_0s_timeout();
    const guarded data = guarded_create(HARNESS_NATIVE, MIB, 0);
    MPIX_GpuRequest request = MPIX_GPU_REQUEST_NULL;
    char *seen = buffer_of(HARNESS_PINNED, 2 * MIB);
    if (rank < 2 && receives == rank)
        OK(MPIX_GpuRecv_init(data.data, MIB, MPI_BYTE, !rank, 0, QUEUE, &request));
    else if (rank < 2)
        OK(MPIX_GpuSend_init(data.data, MIB, MPI_BYTE, !rank, 0, QUEUE, &request));
    harness_fill(stream, data.data, MIB, (uint64_t)rank);
    harness_copy(stream, seen, data.data, MIB);
    EXPECT_DATA();
    barrier();
    OK(MPIX_GpuMatchall(1, &request));
    harness_delay(stream, rank == 1 ? 900000 : 0);
    OK(MPIX_GpuStart(&request));
    OK(MPIX_GpuWait(&request, MPI_STATUS_IGNORE));
    if (request)
        OK(MPIX_GpuRequest_free(&request));
    harness_delay(stream, rank == 0 ? 900000 : 0);
    harness_copy(stream, seen + MIB, data.data, MIB);
    /* Staging holds the sender's bytes as they were, so that a late side may well succeed. */
    const bool mapped = maps_buffers();
    const int status = MPIX_GpuQueue_wait(QUEUE);
    if (mapped && rank < 2) {
        FAILS(status, MPI_ERR_OTHER, rank ? "failed on that rank" : "timeout");
        /* A copy engine fills a receive's buffer with something, ahead of the wait. */
        if (!getenv("MPIX_GPU_COPY_ENGINE") || receives != rank)
            assert_memory_equal(seen, seen + MIB, MIB);
    }
    barrier();
    OK(MPIX_GpuQueue_free(&QUEUE));
}

TEST(a_late_receiver_does_not_read_a_failed_senders_buffer)
{
    come_after_the_timeout(true);
}

TEST(a_late_sender_does_not_write_a_failed_receivers_buffer)
{
    come_after_the_timeout(false);
}

TEST(a_truncation_before_a_timeout_is_reported_first)
{
    shorten_rank_0s_timeout();
    char *data = buffer(16);
    MPI_Status status;
    if (rank == 0) {
        hold_stream();
        OK(MPIX_GpuSendrecv(data, 8, MPI_BYTE, 0, 0, data + 8, 4, MPI_BYTE, 0, 0, QUEUE, &status));
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 2, QUEUE, MPI_STATUS_IGNORE));
        release_stream();
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_TRUNCATE, "the queue failed");
        assert_int_equal(status.MPI_ERROR, MPI_ERR_TRUNCATE);
    }
    expect_timeout(MPIX_GpuQueue_wait(QUEUE), "tag 2");
}

TEST(time_before_an_operation_does_not_count)
{
    shorten_rank_0s_timeout();
    barrier();
    harness_delay(stream, rank == 0 ? 600000 : 0);
    OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, next, 0, NULL, 0, MPI_BYTE, previous, 0, QUEUE,
                        MPI_STATUS_IGNORE));
    OK(MPIX_GpuQueue_wait(QUEUE));
    barrier();
}

TEST(no_status_of_a_failed_queue_says_success)
{
    MPIX_GpuRequest requests[2];
    MPI_Status statuses[3] = {{.MPI_ERROR = MPI_SUCCESS}};
    shorten_rank_0s_timeout();
    char *data = buffer(24);
    if (rank == 0) {
        OK(MPIX_GpuSend_init(data, 8, MPI_BYTE, 0, 0, QUEUE, &requests[0]));
        OK(MPIX_GpuRecv_init(data + 8, 8, MPI_BYTE, 0, 0, QUEUE, &requests[1]));
        OK(MPIX_GpuMatchall(2, requests));
        OK(MPIX_GpuSend(data, 8, MPI_BYTE, 0, 1, QUEUE));
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 2, QUEUE, MPI_STATUS_IGNORE));
        OK(MPIX_GpuExchange(2, requests, statuses));
        OK(MPIX_GpuRecv(data + 16, 8, MPI_BYTE, 0, 1, QUEUE, &statuses[2]));
    }
    expect_timeout(MPIX_GpuQueue_wait(QUEUE), "tag 2");
    for (int i = 0; rank == 0 && i < 3; i++)
        assert_int_equal(statuses[i].MPI_ERROR, MPI_ERR_OTHER);
}

TEST(a_failure_that_the_program_does_not_ask_for_is_logged)
{
    shorten_rank_0s_timeout();
    if (rank == 0) {
        log_begin();
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 5, QUEUE, MPI_STATUS_IGNORE));
        EXPECT_WORDS(log_end("what it has received since is undefined"), "from rank 1 with tag 5");
    }
    expect_timeout(MPIX_GpuQueue_wait(QUEUE), "tag 5");
}

TEST(the_next_call_returns_a_failure_to_a_program_that_never_waits)
{
    shorten_rank_0s_timeout();
    int status = MPI_SUCCESS;
    if (rank == 0) {
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 6, QUEUE, MPI_STATUS_IGNORE));
        sync_stream();
        status = MPIX_GpuBarrier(QUEUE);
    }
    expect_timeout(status, "tag 6");
}

static void truncate_a_receive(void)
{
    char *data = buffer(16);
    OK(MPIX_GpuSendrecv(data, 8, MPI_BYTE, rank, 3, data + 8, 4, MPI_BYTE, rank, 3, QUEUE,
                        MPI_STATUS_IGNORE));
}

TEST(the_next_call_returns_a_truncation_and_still_does_its_work)
{
    char *data = buffer(16);
    MPIX_GpuRequest send;
    harness_fill(stream, data, 8, 1);
    truncate_a_receive();
    const bool heard = sync_stream() == MPI_ERR_TRUNCATE;
    FAILS(MPIX_GpuIsend(data, 8, MPI_BYTE, next, 0, QUEUE, &send),
          heard ? MPI_SUCCESS : MPI_ERR_TRUNCATE, "with tag 3 has 8 bytes");
    OK(MPIX_GpuRecv(data + 8, 8, MPI_BYTE, previous, 0, QUEUE, MPI_STATUS_IGNORE));
    OK(MPIX_GpuWait(&send, MPI_STATUS_IGNORE));
    harness_check(stream, data + 8, 8, 1, 0);
    FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_TRUNCATE, "with tag 3 has 8 bytes");
    EXPECT_DATA();
}

TEST(a_truncation_that_no_call_returns_is_logged)
{
    log_begin();
    truncate_a_receive();
    log_end("so it was truncated");
    FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_TRUNCATE, "tag 3");
}

GROUP(timeouts, CASE(a_receive_times_out_and_so_does_all_behind_it), CASE(a_large_send_times_out),
      CASE(a_small_persistent_receive_times_out), CASE(a_large_persistent_receive_times_out),
      CASE(a_match_times_out), CASE(a_match_ends_when_the_partner_has_freed_its_queue),
      CASE(a_failed_queue_sends_nothing_more),
      CASE(a_late_receiver_does_not_read_a_failed_senders_buffer),
      CASE(a_late_sender_does_not_write_a_failed_receivers_buffer),
      CASE(a_truncation_before_a_timeout_is_reported_first),
      CASE(time_before_an_operation_does_not_count), CASE(no_status_of_a_failed_queue_says_success),
      CASE(a_failure_that_the_program_does_not_ask_for_is_logged),
      CASE(the_next_call_returns_a_failure_to_a_program_that_never_waits),
      CASE(the_next_call_returns_a_truncation_and_still_does_its_work),
      CASE(a_truncation_that_no_call_returns_is_logged));
