/* The calls that exist for the language bindings: marks, aborts, error handlers and queries. */
#include <pthread.h>
#include <time.h>

#include "support.h"

TEST(a_mark_is_passed_when_all_before_it_has_run)
{
    int passed = 0;
    MPI_Status status;
    OK(MPIX_GpuQueue_test_mark(QUEUE, &passed));
    assert_true(passed);
    hold_stream();
    OK(MPIX_GpuQueue_mark(QUEUE));
    OK(MPIX_GpuSendrecv(NULL, 0, MPI_BYTE, next, 3, NULL, 0, MPI_BYTE, previous, 3, QUEUE,
                        &status));
    OK(MPIX_GpuQueue_mark(QUEUE));
    OK(MPIX_GpuQueue_test_mark(QUEUE, &passed));
    assert_false(passed);
    release_stream();
    while (!passed)
        OK(MPIX_GpuQueue_test_mark(QUEUE, &passed));
    assert_true(status.MPI_TAG < 0);
    OK(MPIX_GpuQueue_wait(QUEUE));
    EXPECT_STATUS(&status, previous, 3, 0);
    OK(MPIX_GpuQueue_mark(QUEUE));
    FAILS(MPIX_GpuQueue_test_mark(QUEUE, NULL), MPI_ERR_ARG, "flag");
}

TEST(a_capture_is_told_and_takes_no_mark)
{
    int capturing = 1;
    OK(MPIX_GpuQueue_is_capturing(QUEUE, &capturing));
    assert_false(capturing);
    NEED_GPU();
    harness_capture(stream);
    OK(MPIX_GpuQueue_is_capturing(QUEUE, &capturing));
    assert_true(capturing);
    FAILS(MPIX_GpuQueue_mark(QUEUE), MPI_ERR_UNSUPPORTED_OPERATION, "captured");
    harness_graph_free(stream, harness_capture_end(stream));
}

static void *abort_soon(void *queue)
{
    nanosleep(&(struct timespec){0, 50000000}, NULL);
    OK(MPIX_GpuQueue_abort(queue, "100%s tired"));
    return NULL;
}

TEST(an_abort_from_another_thread_ends_the_waits_of_all_ranks)
{
    pthread_t thread;
    const bool aborts = rank == 0;
    reopen_with("timeout", "0");
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 8, 0);
    barrier();
    OK(MPIX_GpuExchange(1, link.requests, MPI_STATUSES_IGNORE));
    if (aborts)
        assert_int_equal(pthread_create(&thread, NULL, abort_soon, QUEUE), 0);
    FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, aborts ? "aborted it: 100%s tired" : "failed");
    if (aborts)
        pthread_join(thread, NULL);
    OK(MPIX_GpuQueue_free(&QUEUE));
}

static void give_up(void *queue)
{
    OK(MPIX_GpuQueue_abort(queue, "no result"));
}

TEST(a_host_queue_sends_nothing_after_its_function_has_aborted_it)
{
    NEED(!on_gpu());
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 8, 0);
    if (rank == 0)
        OK(MPIX_GpuQueue_call(QUEUE, give_up, QUEUE));
    if (rank == 0)
        OK_UNLESS_FAILED(MPIX_GpuSend(link.out, 8, MPI_BYTE, 1, 0, QUEUE));
    else if (rank == 1)
        OK(MPIX_GpuRecv(link.in.data, 8, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
    expect_at(MPIX_GpuQueue_wait(QUEUE), rank < 2 ? MPI_ERR_OTHER : MPI_SUCCESS, NULL, __FILE__,
              __LINE__);
    barrier();
    OK(MPIX_GpuQueue_free(&QUEUE));
}

TEST(an_aborted_queue_is_freed_without_the_other_ranks)
{
    reopen_with("timeout", "0");
    if (rank == 0) {
        OK(MPIX_GpuQueue_abort(QUEUE, NULL));
        FAILS(MPIX_GpuQueue_free(&QUEUE), MPI_ERR_OTHER, "aborted");
    }
    barrier();
    if (rank != 0) {
        OK(MPIX_GpuQueue_abort(QUEUE, NULL));
        FAILS(MPIX_GpuQueue_free(&QUEUE), MPI_ERR_OTHER, "failed");
    }
    assert_null(QUEUE);
}

static void enqueue_some_call(ring *link, int choice)
{
    if (choice == 0)
        OK(MPIX_GpuExchange(2, link->requests, MPI_STATUSES_IGNORE));
    else if (choice == 1)
        OK(MPIX_GpuAllreduce(link->out, link->in.data, 1, MPI_INT, MPI_MAX, QUEUE));
    else
        OK(MPIX_GpuSendrecv(link->out, 8, MPI_BYTE, next, 0, link->in.data, 8, MPI_BYTE, previous,
                            0, QUEUE, MPI_STATUS_IGNORE));
}

/* Of a block's threads, some see the failure a call earlier than others. */
TEST(an_abort_among_small_messages_ends_all_threads)
{
    NEED(!on_gpu());
    uint64_t seed = 7;
    for (int attempt = 0; attempt < 16; attempt++) {
        reopen_with("timeout", "0");
        ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 8, 0);
        enqueue_some_call(&link, attempt % 4);
        OK(MPIX_GpuQueue_wait(QUEUE));
        hold_stream();
        for (int i = 0; i < 200; i++)
            enqueue_some_call(&link, attempt % 4);
        barrier();
        release_stream();
        nanosleep(&(struct timespec){0, (long)draw(&seed, 500000)}, NULL);
        OK(MPIX_GpuQueue_abort(QUEUE, NULL));
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, NULL);
        barrier();
        OK(MPIX_GpuQueue_free(&QUEUE));
    }
}

TEST(a_binding_raises_its_own_errors)
{
    FAILS(MPIX_GpuQueue_call_errhandler(QUEUE, MPI_ERR_BUFFER, "Mine", "5%d"), MPI_ERR_BUFFER,
          "Mine: 5%d");
    FAILS(MPIX_GpuQueue_call_errhandler(MPIX_GPU_QUEUE_NULL, MPI_ERR_ARG, NULL, NULL), MPI_ERR_ARG,
          "call_errhandler");
    OK(MPIX_GpuQueue_call_errhandler(QUEUE, MPI_SUCCESS, "Mine", "nothing"));
    OK(MPIX_GpuQueue_wait(QUEUE));
}

TEST(requests_and_halos_tell_their_queue)
{
    MPIX_GpuQueue queue = MPIX_GPU_QUEUE_NULL;
    MPI_Aint bytes = 0;
    int fields = 0;
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 8, 0);
    OK(MPIX_GpuRequest_get_queue(link.requests[1], &queue));
    assert_ptr_equal(queue, QUEUE);
    OK(MPIX_GpuRequest_get_queue(MPIX_GPU_REQUEST_NULL, &queue));
    assert_null(queue);
    MPIX_GpuHalo halo = ring_halo_create(), stale = halo;
    OK(MPIX_GpuHalo_query(halo, &queue, &fields, &bytes));
    assert_ptr_equal(queue, QUEUE);
    assert_int_equal(fields, 1);
    assert_int_equal(bytes, 2 * sizeof(int));
    OK(MPIX_GpuHalo_free(&halo));
    FAILS(MPIX_GpuHalo_query(stale, &queue, &fields, &bytes), MPI_ERR_REQUEST, "freed");
}

TEST(strided_arrays_with_like_rows_share_a_datatype)
{
    const MPI_Aint few[] = {3, 1, 4}, many[] = {9, 1, 4}, gaps[] = {-80, 7, 8}, none[] = {32, 7, 8};
    MPI_Datatype row, again;
    MPI_Count items, bytes, bound, extent;
    OK(MPIX_GpuType_acquire_row(3, few, gaps, 8, 1, MPI_FLOAT, &row, &items));
    MPI_Type_size_x(row, &bytes);
    MPI_Type_get_extent_x(row, &bound, &extent);
    assert_true(items == 8 && bytes == 32 && extent == -80);
    OK(MPIX_GpuType_acquire_row(3, many, gaps, 8, 1, MPI_DOUBLE, &again, &items));
    assert_true(again == row && items == 4);
    MPIX_GpuType_release_row(row);
    MPIX_GpuType_release_row(again);
    OK(MPIX_GpuType_acquire_row(3, few, none, 8, 1, MPI_DOUBLE, &row, &items));
    assert_true(row == MPI_DATATYPE_NULL && items == 1);
    assert_int_equal(MPIX_GpuType_acquire_row(3, NULL, gaps, 8, 1, MPI_DOUBLE, &row, &items),
                     MPI_ERR_ARG);
}

GROUP(binding_calls, CASE(a_mark_is_passed_when_all_before_it_has_run),
      CASE(a_capture_is_told_and_takes_no_mark),
      CASE(an_abort_from_another_thread_ends_the_waits_of_all_ranks),
      CASE(a_host_queue_sends_nothing_after_its_function_has_aborted_it),
      CASE(an_aborted_queue_is_freed_without_the_other_ranks),
      CASE(an_abort_among_small_messages_ends_all_threads), CASE(a_binding_raises_its_own_errors),
      CASE(requests_and_halos_tell_their_queue),
      CASE(strided_arrays_with_like_rows_share_a_datatype));
