/* Calls of the GPU's runtime that can block behind a waiting stream. test/run gives each case a
 * process, with the settings that it needs. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "log.h"

#ifdef MG_WITH_CUDA
#include <cuda_runtime_api.h>

#include "cuda-driver.h"
int launch_late_kernel(void *stream);
#else
static int launch_late_kernel(void *own)
{
    return own != NULL;
}
#endif

#define NEED_CUDA_PAIR() NEED(kind == MPIX_GPU_STREAM_CUDA && size == 2)
#define NEED_SETTING(name) NEED(kind == MPIX_GPU_STREAM_CUDA && size == 2 && getenv(name))

enum { MOST_STREAMS = 12 };

static void open_streams(harness streams[], int count, MPI_Comm comm)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "stall", "1");
    MPI_Info_set(info, "timeout", "4");
    for (int i = 0; i < count; i++)
        OK(harness_open(&streams[i], kind, comm, info));
    MPI_Info_free(&info);
}

static void close_streams(harness streams[], int count)
{
    barrier();
    for (int i = 0; i < count; i++)
        MPIX_GpuQueue_free(&streams[i].queue);
    for (int i = 0; i < count; i++)
        harness_close(&streams[i]);
}

/* Each of the queues has a kernel, an exchange and a kernel, and the ranks take them in opposite
 * orders. `hazard` comes behind the first. Returns the log, which is empty if all has gone well. */
static const char *cross_queues(int count, void (*hazard)(harness *waiting), int wanted)
{
    harness streams[MOST_STREAMS];
    char *data = buffer(16 * (size_t)count);
    open_streams(streams, count, MPI_COMM_WORLD);
    log_begin();
    for (int i = 0; i < count; i++) {
        const int k = rank ? count - 1 - i : i;
        char *out = data + 16 * (size_t)k, *in = out + 8;
        harness_fill(&streams[k], out, 8, (uint64_t)k);
        MPIX_GpuSendrecv(out, 8, MPI_BYTE, !rank, 0, in, 8, MPI_BYTE, !rank, 0, streams[k].queue,
                         MPI_STATUS_IGNORE);
        harness_check(&streams[k], in, 8, (uint64_t)k, 0);
        if (hazard && i == 0)
            hazard(&streams[k]);
    }
    int worst = MPI_SUCCESS;
    for (int k = 0; k < count; k++) {
        const int status = MPIX_GpuQueue_wait(streams[k].queue);
        worst = status == MPI_SUCCESS ? worst : status;
        if (wanted == MPI_SUCCESS && status == MPI_SUCCESS)
            assert_int_equal(harness_mismatches(&streams[k]), 0);
    }
    const char *text = log_end(NULL);
    harness_allreduce(&worst, 1, MPI_INT, MPI_MAX);
    FAILS(worst, wanted, NULL);
    close_streams(streams, count);
    return text;
}

static void launch_for_the_first_time(harness *waiting)
{
    assert_int_equal(launch_late_kernel(waiting->stream), 0);
}

TEST(a_first_launch_behind_a_wait_ends)
{
    NEED_CUDA_PAIR();
    cross_queues(2, launch_for_the_first_time, MPI_SUCCESS);
}

TEST(lazy_loading_that_the_user_has_set_is_named)
{
    NEED_CUDA_PAIR();
    EXPECT_WORDS(cross_queues(2, launch_for_the_first_time, MPI_ERR_OTHER),
                 "CUDA_MODULE_LOADING=EAGER");
}

TEST(six_streams_in_opposite_orders_end)
{
    NEED_CUDA_PAIR();
    cross_queues(6, NULL, MPI_SUCCESS);
}

/* With the variable empty, the driver has its default for MPS. */
TEST(too_few_hardware_queues_are_named_with_the_limit_in_force)
{
    NEED_SETTING("CUDA_MPS_PIPE_DIRECTORY");
    const char *text = cross_queues(MOST_STREAMS, NULL, MPI_ERR_OTHER);
    EXPECT_WORDS(text, "share a hardware queue (CUDA_DEVICE_MAX_CONNECTIONS is 2)");
    assert_null(strstr(text, "lazy"));
}

static void free_other_memory(harness *waiting)
{
    harness_free(waiting, HARNESS_NATIVE, harness_alloc(waiting, HARNESS_NATIVE, 8 * MIB));
}

TEST(a_free_behind_a_wait_is_named)
{
    NEED_CUDA_PAIR();
    const char *text = cross_queues(2, free_other_memory, MPI_ERR_OTHER);
    EXPECT_WORDS(text, "Its host is in cudaFree (");
    assert_null(strstr(text, "lazy"));
}

static void sleep_past_the_report(harness *waiting)
{
    (void)waiting;
    assert_int_equal(sleep(2), 0);
}

TEST(a_host_that_is_only_late_is_not_called_blocked)
{
    NEED_CUDA_PAIR();
    const char *text = cross_queues(2, sleep_past_the_report, MPI_SUCCESS);
    EXPECT_WORDS(text, "never started");
    assert_true(!strstr(text, "block") && !strstr(text, "cudaFree"));
}

/* Each of these writes or clears device memory. The match needs more than the queue has at first.
 */
static void set_up_much_and_send(char *pinned)
{
    MPI_Datatype type;
    MPIX_GpuRequest requests[3];
    char *memory;
    MPI_Type_indexed(3, (int[]){1, 2, 3}, (int[]){0, 3, 11}, MPI_INT, &type);
    MPI_Type_commit(&type);
    OK(MPIX_GpuSend_init(pinned, 1, type, rank, 1, QUEUE, &requests[2]));
    MPI_Type_free(&type);
    OK(MPIX_GpuRecv_init(pinned, 16 * MIB, MPI_BYTE, !rank, 0, QUEUE, &requests[0]));
    OK(MPIX_GpuSend_init(pinned + 16 * MIB, 16 * MIB, MPI_BYTE, !rank, 0, QUEUE, &requests[1]));
    OK(MPIX_GpuMatchall(2, requests));
    OK(MPIX_GpuAlloc_mem(MIB, QUEUE, &memory));
    ring_halo_create();

    /* The driver makes streams and events in batches, and may wait for the whole GPU to do so. */
    enum { QUEUES = 40 };
    MPIX_GpuQueue queues[QUEUES];
    for (int i = 0; i < QUEUES; i++)
        OK(MPIX_GpuQueue_create(MPI_COMM_SELF, kind, stream->stream, MPI_INFO_NULL, &queues[i]));
    for (int i = 0; i < 2000; i++) {
        OK(MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, !rank, 2, QUEUE, &requests[0]));
        OK(MPIX_GpuSend_init(NULL, 0, MPI_BYTE, !rank, 2, QUEUE, &requests[1]));
        OK(MPIX_GpuMatchall(2, requests));
        OK(MPIX_GpuRequest_free(&requests[0]) || MPIX_GpuRequest_free(&requests[1]));
    }
    barrier();
    if (rank == 1)
        OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, 0, 0, QUEUE));
    for (int i = 0; i < QUEUES; i++)
        OK(MPIX_GpuQueue_free(&queues[i]));
}

TEST(set_up_ends_while_a_receive_holds_all_hardware_queues)
{
    NEED_CUDA_PAIR();
    harness followers[MOST_STREAMS];
    reopen_with("timeout", "10");
    char *data = buffer(8), *pinned = buffer_of(HARNESS_PINNED, 32 * MIB);
    open_streams(followers, MOST_STREAMS, MPI_COMM_SELF);
    if (rank == 0)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 0, QUEUE, MPI_STATUS_IGNORE));
#ifdef MG_WITH_CUDA
    cudaEvent_t received;
    assert_true(!cudaEventCreate(&received) && !cudaEventRecord(received, stream->stream));
    for (int i = 0; i < MOST_STREAMS; i++)
        assert_false(cudaStreamWaitEvent(followers[i].stream, received, 0));
    cudaEventDestroy(received);
#endif
    for (int i = 0; i < MOST_STREAMS; i++)
        harness_step(&followers[i], data, data);
    set_up_much_and_send(pinned);
    EXPECT_DATA();
    close_streams(followers, MOST_STREAMS);
}

TEST(a_queue_is_freed_after_a_reset_of_the_gpu)
{
    NEED_CUDA_PAIR();
#ifdef MG_WITH_CUDA
    MPIX_GpuQueue queue;
    MPIX_GpuRequest requests[2];
    close_stream(NULL);
    for (int starts_again = 0; starts_again < 2; starts_again++) {
        OK(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, NULL, MPI_INFO_NULL, &queue));
        OK(MPIX_GpuSend_init(NULL, 0, MPI_BYTE, !rank, 0, queue, &requests[0]));
        OK(MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, !rank, 0, queue, &requests[1]));
        OK(MPIX_GpuMatchall(2, requests));
        OK(MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE));
        OK(MPIX_GpuQueue_wait(queue));
        barrier();
        assert_false(cudaDeviceReset() || (starts_again && cudaFree(NULL)));
        FAILS(MPIX_GpuRequest_free(&requests[0]), MPI_ERR_OTHER, "cudaDeviceReset");
        FAILS(MPIX_GpuQueue_free(&queue), MPI_ERR_OTHER, "cudaDeviceReset");
        assert_null(queue);
    }
    open_stream(NULL);
#endif
}

static void exchange_round_the_ring(void)
{
    for (size_t bytes = 8; bytes <= 2 * MIB; bytes *= 512) {
        ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, bytes, 0);
        MPIX_GpuRequest receive;
        for (int round = 0; round < 4; round++) {
            ring_fill(&link, round);
            if (round == 0) {
                OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
            } else if (round == 1) {
                OK(MPIX_GpuStartall(2, link.requests));
                OK(MPIX_GpuWaitall(2, link.requests, MPI_STATUSES_IGNORE));
            } else if (round == 2) {
                OK(MPIX_GpuSendrecv(link.out, (MPI_Count)bytes, MPI_BYTE, next, 0, link.in.data,
                                    (MPI_Count)bytes, MPI_BYTE, previous, 0, QUEUE,
                                    MPI_STATUS_IGNORE));
            } else {
                OK(MPIX_GpuIrecv(link.in.data, (MPI_Count)bytes, MPI_BYTE, previous, 0, QUEUE,
                                 &receive));
                OK(MPIX_GpuSend(link.out, (MPI_Count)bytes, MPI_BYTE, next, 0, QUEUE));
                OK(MPIX_GpuWait(&receive, MPI_STATUS_IGNORE));
            }
            ring_check(&link, round);
        }
    }
}

TEST(a_ring_completes_with_blocking_launches)
{
    NEED(on_gpu() && getenv("CUDA_LAUNCH_BLOCKING"));
    exchange_round_the_ring();
}

/* With several GPUs the ranks have different ones, and with one they share it. */
TEST(ranks_that_each_see_a_device_0_are_told_apart_by_uuid)
{
    NEED_SETTING("TEST_OWN_DEVICES");
    const char *devices = getenv("TEST_OWN_DEVICES");
    const bool shared = devices && !strcmp(devices, "shared");
    assert_int_equal(info_is(QUEUE, next, "wait", "stream"),
                     shared && !getenv("CUDA_MPS_PIPE_DIRECTORY"));
    exchange_round_the_ring();
}

/* The harness chooses the device when it opens a stream. */
TEST(a_device_chosen_after_mpi_init_is_the_only_one_with_a_context)
{
    NEED(kind == MPIX_GPU_STREAM_CUDA);
    exchange_round_the_ring();
#ifdef MG_WITH_CUDA
    assert_int_equal(cuda_count_contexts(), 1);
#endif
}

GROUP(gpu_runtime, CASE(a_first_launch_behind_a_wait_ends),
      CASE(lazy_loading_that_the_user_has_set_is_named), CASE(six_streams_in_opposite_orders_end),
      CASE(too_few_hardware_queues_are_named_with_the_limit_in_force),
      CASE(a_free_behind_a_wait_is_named), CASE(a_host_that_is_only_late_is_not_called_blocked),
      CASE(set_up_ends_while_a_receive_holds_all_hardware_queues),
      CASE(a_queue_is_freed_after_a_reset_of_the_gpu),
      CASE(a_ring_completes_with_blocking_launches),
      CASE(ranks_that_each_see_a_device_0_are_told_apart_by_uuid),
      CASE(a_device_chosen_after_mpi_init_is_the_only_one_with_a_context));
