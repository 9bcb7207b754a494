/* A queue whose stream changes, because the program sets another or because another thread
 * calls. */
#include <pthread.h>

#include "support.h"

/* The harness makes a queue with each stream, which these cases do not use. */
static harness open_other_stream(void)
{
    harness other;
    OK(harness_open(&other, kind, MPI_COMM_SELF, MPI_INFO_NULL));
    return other;
}

static void pass_on(const char *from, char *to)
{
    OK(MPIX_GpuSendrecv(from, 8, MPI_BYTE, rank, 0, to, 8, MPI_BYTE, rank, 0, QUEUE,
                        MPI_STATUS_IGNORE));
}

TEST(a_host_queue_has_only_the_null_stream)
{
    NEED(!on_gpu());
    OK(MPIX_GpuQueue_set_stream(QUEUE, NULL));
    OK(MPIX_GpuQueue_await_stream(QUEUE, NULL));
    FAILS(MPIX_GpuQueue_set_stream(QUEUE, &rank), MPI_ERR_ARG, "must be NULL");
    FAILS(MPIX_GpuQueue_set_stream(MPIX_GPU_QUEUE_NULL, NULL), MPI_ERR_COMM, "NULL");
    FAILS(MPIX_GpuQueue_call_after_graph(QUEUE, free, NULL), MPI_ERR_UNSUPPORTED_OPERATION,
          "not being captured");
}

TEST(operations_stay_in_order_across_streams)
{
    NEED_GPU();
    harness other = open_other_stream();
    char *data = buffer(32);
    int done;
    harness_delay(stream, 200000);
    harness_fill(stream, data, 8, 1);
    pass_on(data, data + 8);
    OK(MPIX_GpuQueue_set_stream(QUEUE, other.stream));
    OK(MPIX_GpuQueue_test(QUEUE, &done));
    assert_false(done);
    harness_delay(&other, 100000);
    pass_on(data + 8, data + 16);
    harness_check(&other, data + 16, 8, 1, 0);
    OK(MPIX_GpuQueue_set_stream(QUEUE, stream->stream));
    pass_on(data + 16, data + 24);
    harness_check(stream, data + 24, 8, 1, 0);
    EXPECT_DATA();
    assert_int_equal(harness_mismatches(&other), 0);
    harness_close(&other);
}

TEST(a_wait_covers_the_streams_that_the_queue_has_left)
{
    NEED_GPU();
    harness other = open_other_stream();
    int64_t *data = (int64_t *)buffer_of(HARNESS_PINNED, 16);
    data[0] = 42, data[1] = 0;
    harness_delay(stream, 200000);
    pass_on((char *)data, (char *)(data + 1));
    OK(MPIX_GpuQueue_set_stream(QUEUE, other.stream));
    OK(MPIX_GpuQueue_wait(QUEUE));
    assert_int_equal(data[1], 42);
    OK(MPIX_GpuQueue_set_stream(QUEUE, stream->stream));
    harness_close(&other);
}

TEST(a_graph_is_captured_on_another_stream_and_runs_in_any)
{
    NEED_GPU();
    harness other = open_other_stream();
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 40, 0);
    harness_capture(&other);
    OK(MPIX_GpuQueue_set_stream(QUEUE, other.stream));
    OK(MPIX_GpuStartall(2, link.requests));
    OK(MPIX_GpuQueue_set_stream(QUEUE, stream->stream));
    OK(MPIX_GpuQueue_wait(QUEUE));
    OK(MPIX_GpuQueue_set_stream(QUEUE, other.stream));
    OK(MPIX_GpuWaitall(2, link.requests, MPI_STATUSES_IGNORE));
    OK(MPIX_GpuQueue_set_stream(QUEUE, stream->stream));
    void *graph = harness_capture_end(&other);
    for (int round = 0; round < 4; round++) {
        ring_fill(&link, round);
        harness_sync(stream);
        harness_replay(round % 2 ? &other : stream, graph);
        harness_sync(&other);
        ring_check(&link, round);
    }
    EXPECT_DATA();
    harness_graph_free(stream, graph);
    harness_close(&other);
}

TEST(work_from_before_a_capture_is_followed_once_that_has_ended)
{
    NEED_GPU();
    harness other = open_other_stream();
    char *data = buffer(24);
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 8, 0);
    harness_delay(stream, 200000);
    harness_fill(stream, data, 8, 1);
    pass_on(data, data + 8);
    harness_capture(stream);
    OK(MPIX_GpuQueue_set_stream(QUEUE, other.stream));
    FAILS(MPIX_GpuStartall(2, link.requests), MPI_ERR_UNSUPPORTED_OPERATION, "until it has ended");
    void *graph = harness_capture_end(stream);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    pass_on(data + 8, data + 16);
    harness_check(&other, data + 16, 8, 1, 0);
    assert_int_equal(harness_mismatches(&other), 0);
    OK(MPIX_GpuQueue_set_stream(QUEUE, stream->stream));
    harness_graph_free(stream, graph);
    harness_close(&other);
}

TEST(a_queue_awaits_a_stream_that_fills_its_buffer)
{
    NEED_GPU();
    harness other = open_other_stream();
    char *data = buffer(16);
    harness_delay(&other, 200000);
    harness_fill(&other, data, 8, 1);
    OK(MPIX_GpuQueue_await_stream(QUEUE, other.stream));
    pass_on(data, data + 8);
    harness_check(stream, data + 8, 8, 1, 0);
    EXPECT_DATA();
    harness_close(&other);
}

static void *pass_on_and_wait(void *data)
{
    if (data)
        pass_on((char *)data + 8, (char *)data + 16);
    OK(MPIX_GpuQueue_wait(QUEUE));
    return NULL;
}

TEST(a_per_thread_stream_is_followed_from_another_thread)
{
    NEED_GPU();
    int64_t *data = (int64_t *)buffer_of(HARNESS_PINNED, 24);
    harness per_thread = *stream;
    per_thread.stream = MPIX_GPU_PER_THREAD_STREAM;
    OK(MPIX_GpuQueue_free(&QUEUE));
    OK(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, per_thread.stream, MPI_INFO_NULL, &QUEUE));
    for (int enqueues = 0; enqueues < 2; enqueues++) {
        pthread_t thread;
        data[0] = 42, data[1] = data[2] = 0;
        harness_delay(&per_thread, 200000);
        pass_on((char *)data, (char *)(data + 1));
        assert_int_equal(pthread_create(&thread, NULL, pass_on_and_wait, enqueues ? data : NULL),
                         0);
        pthread_join(thread, NULL);
        assert_int_equal(data[1 + enqueues], 42);
    }
}

static void *wait_for_both(void *requests)
{
    OK(MPIX_GpuWaitall(2, (MPIX_GpuRequest *)requests, MPI_STATUSES_IGNORE));
    OK(MPIX_GpuQueue_wait(QUEUE));
    return NULL;
}

TEST(another_threads_wait_follows_the_work_ahead_of_a_start)
{
    NEED_GPU();
    char *data = buffer_of(HARNESS_PINNED, 2);
    harness per_thread = *stream;
    MPIX_GpuRequest requests[2];
    pthread_t thread;
    per_thread.stream = MPIX_GPU_PER_THREAD_STREAM;
    OK(MPIX_GpuQueue_set_stream(QUEUE, per_thread.stream));
    data[0] = data[1] = 0;
    harness_delay(&per_thread, 200000);
    harness_step(&per_thread, data, data);
    OK(MPIX_GpuIsend(data, 1, MPI_BYTE, rank, 0, QUEUE, &requests[0]));
    OK(MPIX_GpuIrecv(data + 1, 1, MPI_BYTE, rank, 0, QUEUE, &requests[1]));
    assert_int_equal(pthread_create(&thread, NULL, wait_for_both, (void *)requests), 0);
    pthread_join(thread, NULL);
    assert_int_equal(data[1], 1);
    OK(MPIX_GpuQueue_set_stream(QUEUE, stream->stream));
}

GROUP(streams, CASE(another_threads_wait_follows_the_work_ahead_of_a_start),
      CASE(a_host_queue_has_only_the_null_stream), CASE(operations_stay_in_order_across_streams),
      CASE(a_wait_covers_the_streams_that_the_queue_has_left),
      CASE(a_graph_is_captured_on_another_stream_and_runs_in_any),
      CASE(work_from_before_a_capture_is_followed_once_that_has_ended),
      CASE(a_queue_awaits_a_stream_that_fills_its_buffer),
      CASE(a_per_thread_stream_is_followed_from_another_thread));
