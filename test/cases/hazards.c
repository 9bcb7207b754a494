/* What a GPU's runtime does behind a waiting stream. test/run gives each case a process, with the
 * settings that it needs. */
#include <stdlib.h>
#include <string.h>

#include "log.h"

#ifdef MG_WITH_CUDA
#include "rig/driver.h"
int launch_late_kernel(void *stream);
#else
static int launch_late_kernel(void *own)
{
    return own != NULL;
}
#endif

#define NEED_SETTING(name) NEED(kind == MPIX_GPU_STREAM_CUDA && size == 2 && getenv(name))

/* Each rank waits in one queue for what its peer sends in the other, after `hazard`. That
 * completes, or else the report has the words, and the timeout leaves the GPU usable. */
static void cross_queues(void (*hazard)(rig *sender), const char *words)
{
    rig other;
    MPI_Info info;
    reopen_with("stall", "1", "timeout", "6");
    MPI_Info_create(&info);
    MPI_Info_set(info, "stall", "1");
    MPI_Info_set(info, "timeout", "6");
    OK(rig_open(&other, kind, MPI_COMM_WORLD, info));
    MPI_Info_free(&info);
    rig *receiver = rank ? &other : stream, *sender = rank ? stream : &other;
    char *out = buffer(8), *in = buffer(8);
    rig_fill(stream, out, 8, 1);
    EXPECT_DATA();
    barrier();

    log_begin();
    MPIX_GpuRecv(in, 8, MPI_BYTE, !rank, 0, receiver->queue, MPI_STATUS_IGNORE);
    rig_check(receiver, in, 8, 1, 0);
    hazard(sender);
    MPIX_GpuSend(out, 8, MPI_BYTE, !rank, 0, sender->queue);
    const int status = MPIX_GpuQueue_wait(receiver->queue);
    const char *text = log_end(NULL);
    if (status == MPI_SUCCESS)
        assert_int_equal(rig_mismatches(receiver), 0);
    else
        EXPECT_WORDS(text, words);

    MPIX_GpuQueue_wait(sender->queue);
    barrier();
    MPIX_GpuQueue_free(&QUEUE);
    MPIX_GpuQueue_free(&other.queue);
    rig_close(&other);
    reopen_with("timeout", "60");
    ring link = ring_create(RIG_NATIVE, RIG_NATIVE, 8, 0);
    ring_fill(&link, 0);
    OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
    ring_check(&link, 0);
}

static void launch_for_the_first_time(rig *sender)
{
    assert_int_equal(launch_late_kernel(sender->stream), 0);
}

TEST(lazy_loading_completes_or_is_named)
{
    NEED_SETTING("CUDA_MODULE_LOADING");
    cross_queues(launch_for_the_first_time, "CUDA_MODULE_LOADING=EAGER");
}

static void do_nothing(rig *sender)
{
    (void)sender;
}

TEST(one_hardware_queue_completes_or_is_named)
{
    NEED_SETTING("CUDA_DEVICE_MAX_CONNECTIONS");
    cross_queues(do_nothing, "share a hardware queue (CUDA_DEVICE_MAX_CONNECTIONS is 1)");
}

static void free_other_memory(rig *sender)
{
    rig_free(sender, RIG_NATIVE, rig_alloc(sender, RIG_NATIVE, 8 * MIB));
}

TEST(a_free_behind_a_receive_completes_or_is_named)
{
    NEED(kind == MPIX_GPU_STREAM_CUDA && size == 2);
    cross_queues(free_other_memory, "cudaFree");
}

static void exchange_round_the_ring(void)
{
    for (size_t bytes = 8; bytes <= 2 * MIB; bytes *= 512) {
        ring link = ring_create(RIG_NATIVE, RIG_NATIVE, bytes, 0);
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

/* The rig chooses it when it opens a stream. */
TEST(a_device_chosen_after_mpi_init_is_the_only_one_with_a_context)
{
    NEED(kind == MPIX_GPU_STREAM_CUDA);
    exchange_round_the_ring();
#ifdef MG_WITH_CUDA
    assert_int_equal(rig_driver_count_contexts(), 1);
#endif
}

GROUP(hazards, CASE(lazy_loading_completes_or_is_named),
      CASE(one_hardware_queue_completes_or_is_named),
      CASE(a_free_behind_a_receive_completes_or_is_named),
      CASE(a_ring_completes_with_blocking_launches),
      CASE(ranks_that_each_see_a_device_0_are_told_apart_by_uuid),
      CASE(a_device_chosen_after_mpi_init_is_the_only_one_with_a_context));
