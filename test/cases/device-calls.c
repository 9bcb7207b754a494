/* The calls of mpix_gpu_device.h: starts and waits inside a running kernel. */
#include <pthread.h>
#include <unistd.h>

#include "harness/user-kernel.h"
#include "mpix_gpu_device.h"
#include "support.h"

/* These have the values that mpix_gpu_device.h promises. */
enum { DONE, PENDING, FAILED, ACTIVE };

static enum user_scope last_scope(void)
{
    return on_gpu() ? SCOPE_BLOCK : SCOPE_THREAD;
}

static user_kernel kernel_for(const ring *link, enum user_scope scope, enum user_loop loop,
                              int count)
{
    user_kernel kernel = {.scope = scope,
                          .loop = loop,
                          .rounds = count,
                          .out = link->out,
                          .in = link->in.data,
                          .bytes = link->in.bytes,
                          .out_seed = 1000 * (uint64_t)rank,
                          .in_seed = 1000 * (uint64_t)previous,
                          .answer = (int *)buffer_of(HARNESS_PINNED, sizeof(int))};
    OK(MPIX_GpuRequest_get_device(link->requests[0], &kernel.receive));
    OK(MPIX_GpuRequest_get_device(link->requests[1], &kernel.send));
    *kernel.answer = -1;
    return kernel;
}

static void expect_answer(user_kernel kernel, int answer)
{
    user_kernel_launch(stream, kernel);
    EXPECT_DATA();
    assert_int_equal(*kernel.answer, answer);
}

TEST(every_route_works_by_thread_warp_and_block)
{
    static const size_t sizes[] = {0, 8, 248, 1001, 4 * KIB, 20 * KIB + 1, 100 * KIB + 3};
    for (enum user_scope scope = 0; scope <= last_scope(); scope++)
        for (int i = 0; i < 2 * COUNT_OF(sizes); i++) {
            /* Pinned memory cannot be mapped. */
            ring link =
                ring_create(HARNESS_NATIVE, i % 2 && i > 10 ? HARNESS_PINNED : HARNESS_NATIVE,
                            sizes[i / 2], i % 2 ? 0 : i % 7);
            const int count = scope == SCOPE_THREAD && i > 9 ? 3 : 1 + rounds(20);
            const user_kernel kernel =
                kernel_for(&link, scope, (i + rank) % 2 ? LOOP_TEST : LOOP_WAIT, count);
            guarded_poison(&link.in);
            expect_answer(kernel, DONE);
            guarded_check(&link.in, sizes[i / 2], kernel.in_seed + (uint64_t)count - 1);
        }
    EXPECT_DATA();
}

/* The ranks also change sides from round to round. */
static void mix_with_stream(size_t bytes)
{
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, bytes, 0);
    user_kernel kernel = kernel_for(&link, last_scope(), LOOP_WAIT, 1);
    for (int round = 0; round < 6; round++, kernel.out_seed++, kernel.in_seed++) {
        if ((round / 2 + rank) % 2) {
            expect_answer(kernel, DONE);
            continue;
        }
        harness_fill(stream, link.out, bytes, kernel.out_seed);
        OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
        harness_check(stream, link.in.data, bytes, kernel.in_seed, 0);
    }
    EXPECT_DATA();
}

TEST(a_kernel_pairs_with_a_stream)
{
    mix_with_stream(8);
    mix_with_stream(200 * KIB);
}

TEST(a_kernels_start_releases_a_copy_engine)
{
    reopen_with("copy_engine", "100000");
    mix_with_stream(200 * KIB);
}

TEST(a_start_too_many_changes_nothing)
{
    for (size_t bytes = 8; bytes < MIB; bytes *= 10000) {
        const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, bytes, 0);
        expect_answer(kernel_for(&link, last_scope(), LOOP_START_TWICE, 1), ACTIVE);
        expect_answer(kernel_for(&link, last_scope(), LOOP_WAIT, 2), DONE);
    }
}

static void exchange_halo(MPIX_GpuHalo halo, size_t bytes, bool scatters, enum user_scope scope)
{
    char *by_stream[] = {buffer(bytes), buffer(bytes)},
         *by_kernel[] = {buffer(bytes), buffer(bytes)};
    char *wanted = host_memory(bytes);
    user_kernel kernel = {.scope = scope,
                          .loop = scatters ? LOOP_TEST : LOOP_WAIT,
                          .rounds = 2,
                          .answer = (int *)buffer_of(HARNESS_PINNED, sizeof(int))};
    for (int field = 0; field < 2; field++) {
        harness_fill(stream, by_stream[field], bytes, 2 * (uint64_t)rank + (uint64_t)field);
        harness_copy(stream, by_kernel[field], by_stream[field], bytes);
    }
    OK(scatters
           ? MPIX_GpuHalo_get_device_scatter(halo, (void **)by_kernel, MPI_SUM, &kernel.receive)
           : MPIX_GpuHalo_get_device_gather(halo, (void **)by_kernel, &kernel.receive));
    for (int round = 0; round < kernel.rounds; round++)
        OK(scatters ? MPIX_GpuHalo_scatter(halo, (void **)by_stream, MPI_SUM)
                    : MPIX_GpuHalo_gather(halo, (void **)by_stream));
    expect_answer(kernel, DONE);
    for (int field = 0; field < 2; field++) {
        copy_now(wanted, by_stream[field], bytes);
        EXPECT_BYTES(by_kernel[field], wanted, bytes);
    }
    free(wanted);
}

TEST(a_kernel_gathers_and_scatters_as_the_stream_does)
{
    MPI_Comm grid;
    int shape[2] = {0, 0};
    MPI_Dims_create(size, 2, shape);
    MPI_Cart_create(MPI_COMM_WORLD, 2, shape, (int[]){1, 1}, 0, &grid);
    close_stream(NULL);
    OK(harness_open(stream, kind, grid, MPI_INFO_NULL));
    MPI_Comm_free(&grid);
    for (int side = 5; side < 1000; side *= 130) {
        MPIX_GpuHalo halo;
        const int sizes[] = {side + 3, 12}, owned[] = {side, 9}, below[] = {2, 2}, above[] = {1, 1};
        OK(MPIX_GpuHalo_create_grid(2, sizes, owned, below, MPI_ORDER_C, below, above, 1,
                                    MPI_UNSIGNED, 2, MPI_INFO_NULL, QUEUE, &halo));
        for (enum user_scope scope = 0; scope <= last_scope(); scope++)
            for (int scatters = 0; scatters < 2; scatters++)
                exchange_halo(halo, (size_t)sizes[0] * 12 * sizeof(unsigned), scatters, scope);
        OK(MPIX_GpuHalo_free(&halo));
    }
}

/* Rank 0 waits until its timeout. The others only test, and learn of the failure from it. */
TEST(a_kernels_wait_obeys_the_timeout)
{
    for (size_t bytes = 8; bytes < MIB; bytes *= 10000) {
        reopen_with("timeout", "0.3");
        const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, bytes, 0);
        user_kernel kernel = kernel_for(&link, last_scope(), rank ? LOOP_TEST : LOOP_WAIT, 1);
        kernel.send = NULL;
        user_kernel_launch(stream, kernel);
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER,
              rank ? "a persistent receive from rank" : "timeout after 0.3 s");
        assert_int_equal(*kernel.answer, FAILED);
        barrier();
        OK(MPIX_GpuQueue_free(&QUEUE));
    }
}

TEST(only_a_matched_request_in_reach_has_a_handle)
{
    MPIX_GpuRequest request;
    MPIX_GpuDeviceRequest handle = NULL, again;
    FAILS(MPIX_GpuRequest_get_device(MPIX_GPU_REQUEST_NULL, &handle), MPI_ERR_REQUEST, "NULL");
    FAILS(MPIX_GpuHalo_get_device_gather(MPIX_GPU_HALO_NULL, NULL, &handle), MPI_ERR_REQUEST,
          "NULL");
    OK(MPIX_GpuSend_init(NULL, 0, MPI_BYTE, next, 5, QUEUE, &request));
    FAILS(MPIX_GpuRequest_get_device(request, &handle), MPI_ERR_REQUEST, "not matched");
    const ring link = ring_create(HARNESS_PAGEABLE, HARNESS_NATIVE, 8, 0);
    FAILS(MPIX_GpuRequest_get_device(link.requests[0], NULL), MPI_ERR_ARG, "null");
    if (on_gpu())
        FAILS(MPIX_GpuRequest_get_device(link.requests[1], &handle), MPI_ERR_BUFFER, "pageable");
    assert_null(handle);

    OK(MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, MPI_PROC_NULL, 0, QUEUE, &request));
    OK(MPIX_GpuRequest_get_device(request, &handle));
    OK(MPIX_GpuRequest_get_device(request, &again));
    assert_ptr_equal(handle, again);
    expect_answer((user_kernel){.rounds = 2,
                                .receive = handle,
                                .answer = (int *)buffer_of(HARNESS_PINNED, sizeof(int))},
                  DONE);
}

TEST(a_halo_gives_the_same_handle_for_the_same_arguments)
{
    MPIX_GpuHalo halo = ring_halo_create();
    void *fields[] = {buffer(8), buffer(8)};
    MPIX_GpuDeviceRequest handles[2][4];
    for (int i = 0; i < 2; i++) {
        OK(MPIX_GpuHalo_get_device_gather(halo, &fields[0], &handles[i][0]));
        OK(MPIX_GpuHalo_get_device_gather(halo, &fields[1], &handles[i][1]));
        OK(MPIX_GpuHalo_get_device_scatter(halo, &fields[0], MPI_REPLACE, &handles[i][2]));
        OK(MPIX_GpuHalo_get_device_scatter(halo, &fields[0], MPI_SUM, &handles[i][3]));
    }
    assert_memory_equal(handles[0], handles[1], sizeof handles[0]);
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < i; k++)
            assert_ptr_not_equal(handles[0][i], handles[0][k]);
}

static void *start_and_wait(void *request)
{
    MPIX_GpuDevice_start(request);
    MPIX_GpuDevice_wait(request);
    return NULL;
}

static void wait_in_two_threads(void *argument)
{
    MPIX_GpuDeviceRequest *requests = argument;
    pthread_t first;
    assert_int_equal(pthread_create(&first, NULL, start_and_wait, requests[0]), 0);
    usleep(100000);
    start_and_wait(requests[1]);
    pthread_join(first, NULL);
}

TEST(two_waits_at_once_time_out)
{
    NEED(!on_gpu());
    MPIX_GpuDeviceRequest receives[2];
    reopen_with("timeout", "1.5");
    for (int i = 0; i < 2; i++)
        OK(MPIX_GpuRequest_get_device(ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 8, 0).requests[0],
                                      &receives[i]));
    if (rank == 0) {
        OK(MPIX_GpuQueue_call(QUEUE, wait_in_two_threads, (void *)receives));
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, "timeout after 1.5 s");
    }
    barrier();
    OK(MPIX_GpuQueue_free(&QUEUE));
}

GROUP(device_calls, CASE(every_route_works_by_thread_warp_and_block),
      CASE(a_kernel_pairs_with_a_stream), CASE(a_kernels_start_releases_a_copy_engine),
      CASE(a_start_too_many_changes_nothing),
      CASE(a_kernel_gathers_and_scatters_as_the_stream_does),
      CASE(a_kernels_wait_obeys_the_timeout), CASE(only_a_matched_request_in_reach_has_a_handle),
      CASE(a_halo_gives_the_same_handle_for_the_same_arguments), CASE(two_waits_at_once_time_out));
