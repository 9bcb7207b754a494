/* What is special to copy engines. The set copy_engines also runs other groups with them. */
#include <string.h>
#include <time.h>

#include "footprint.h"
#include "log.h"

enum { BYTES = 300000 };

static bool pairs_use_copy_engines(void)
{
    return maps_buffers() && kind != MPIX_GPU_STREAM_HIP;
}

TEST(the_least_setting_of_any_rank_is_the_crossover)
{
    NEED(pairs_use_copy_engines());
    for (size_t bytes = BYTES - 1; bytes <= BYTES; bytes++) {
        setenv("MPIX_GPU_LOG", "debug", 1);
        log_begin();
        reopen_with("copy_engine", rank == 1 ? "300000" : rank ? "0" : "400000");
        unsetenv("MPIX_GPU_LOG");
        ring_create(HARNESS_NATIVE, HARNESS_NATIVE, bytes, 0);
        assert_int_equal(strstr(log_end(NULL), "by copy engine") != NULL, bytes == BYTES);
        reopen_with("copy_engine", "0");
    }
}

/* No start copies, and no wait has been enqueued. */
TEST(the_data_moves_between_the_start_and_the_wait)
{
    NEED(pairs_use_copy_engines());
#ifdef __SANITIZE_THREAD__
    skip(); /* it reads the buffer during the copy, on purpose */
#endif
    harness other;
    reopen_with("copy_engine", "1");
    OK(harness_open(&other, kind, MPI_COMM_SELF, MPI_INFO_NULL));
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, BYTES, 0);
    harness_fill(stream, link.out, BYTES, 7);
    OK(MPIX_GpuStartall(2, link.requests));
    EXPECT_DATA();
    uint64_t wrong = 1;
    for (int tries = 0; wrong && tries < 10000; tries++) {
        nanosleep(&(struct timespec){0, 1000000}, NULL);
        harness_check(&other, link.in.data, BYTES, 7, 0);
        wrong = harness_mismatches(&other);
    }
    assert_int_equal(wrong, 0);
    OK(MPIX_GpuWaitall(2, link.requests, MPI_STATUSES_IGNORE));
    EXPECT_DATA();
    barrier();
    harness_close(&other);
}

/* The watchdog sets the wait flag, so the copy engine copies what the sender's buffer held
 * before. */
TEST(a_copy_that_came_too_early_does_not_count)
{
    NEED(pairs_use_copy_engines());
    reopen_with("copy_engine", "1", "timeout", "2.4");
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, BYTES, 0);
    for (int round = 0; round < 3; round++) {
        if (rank == 0 && round == 1)
            nanosleep(&(struct timespec){0, 900000000}, NULL);
        ring_fill(&link, round);
        OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
        ring_check(&link, round);
        EXPECT_DATA();
    }
}

TEST(a_receiver_unmaps_the_buffer_of_a_sender_that_is_done)
{
    NEED(pairs_use_copy_engines());
    reopen_with("copy_engine", "1");
    char *in = buffer(BYTES);
    MPIX_GpuRequest requests[2];
    const long long before = measure_footprint().device + segment_bytes();
    char *out = harness_alloc(stream, HARNESS_NATIVE, 64 * MIB);
    OK(MPIX_GpuRecv_init(in, BYTES, MPI_BYTE, previous, 1, QUEUE, &requests[0]));
    OK(MPIX_GpuSend_init(out, BYTES, MPI_BYTE, next, 1, QUEUE, &requests[1]));
    OK(MPIX_GpuMatchall(2, requests));
    OK(MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE));
    OK(MPIX_GpuRequest_free(&requests[1]));
    EXPECT_DATA();
    harness_free(stream, HARNESS_NATIVE, out);
    const long long device = measure_footprint().device;
    assert_true(device + segment_bytes() < before + (long long)(64 * MIB));
}

/* Rank 0's call must return for the others to make theirs. */
TEST(a_collective_on_pinned_memory_returns_at_once)
{
    reopen_with("copy_engine", "1");
    char *in = buffer_of(HARNESS_PINNED, BYTES),
         *out = buffer_of(HARNESS_PINNED, (size_t)size * BYTES);
    harness_fill(stream, in, BYTES, (uint64_t)rank);
    if (rank != 0)
        barrier();
    OK(MPIX_GpuAllgather(in, BYTES, MPI_BYTE, out, BYTES, MPI_BYTE, QUEUE));
    if (rank == 0)
        barrier();
    for (size_t from = 0; from < (size_t)size; from++)
        harness_check(stream, out + from * BYTES, BYTES, from, 0);
    EXPECT_DATA();
}

TEST(a_queue_ends_with_a_receive_that_is_never_answered)
{
    NEED(pairs_use_copy_engines());
    reopen_with("copy_engine", "1", "timeout", "0.8");
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, BYTES, 0);
    OK(MPIX_GpuStart(&link.requests[0]));
    barrier();
    OK(MPIX_GpuQueue_free(&QUEUE));
}

GROUP(copy_engines, CASE(the_least_setting_of_any_rank_is_the_crossover),
      CASE(the_data_moves_between_the_start_and_the_wait),
      CASE(a_copy_that_came_too_early_does_not_count),
      CASE(a_receiver_unmaps_the_buffer_of_a_sender_that_is_done),
      CASE(a_collective_on_pinned_memory_returns_at_once),
      CASE(a_queue_ends_with_a_receive_that_is_never_answered));
