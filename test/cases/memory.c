/* Every kind of memory, and every kind of stream. */
#include "support.h"

static void exchange_both_ways(enum harness_memory out, enum harness_memory in, size_t bytes)
{
    ring link = ring_create(out, in, bytes, 1);
    for (int round = 0; round < 2; round++) {
        ring_fill(&link, round);
        OK(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
        ring_check(&link, round);
    }
    MPIX_GpuRequest send;
    guarded_poison(&link.in);
    ring_fill(&link, 0);
    OK(MPIX_GpuIsend(link.out, (MPI_Count)bytes - 1, MPI_BYTE, next, 0, QUEUE, &send));
    OK(MPIX_GpuRecv(link.in.data, (MPI_Count)bytes, MPI_BYTE, previous, 0, QUEUE,
                    MPI_STATUS_IGNORE));
    OK(MPIX_GpuWait(&send, MPI_STATUS_IGNORE));
    guarded_check(&link.in, bytes - 1, (uint64_t)previous);
    EXPECT_DATA();
}

TEST(any_memory_reaches_any_other)
{
    for (enum harness_memory memory = HARNESS_NATIVE; memory <= last_memory(); memory++)
        for (size_t bytes = 300; bytes < MIB; bytes *= 1000) {
            exchange_both_ways(memory, HARNESS_NATIVE, bytes);
            exchange_both_ways(HARNESS_NATIVE, memory, bytes);
            exchange_both_ways(memory, memory, bytes);
        }
}

TEST(allocated_memory_holds_zeros)
{
    char *memory, *seen = buffer_of(HARNESS_PINNED, 100);
    OK(MPIX_GpuAlloc_mem(100, QUEUE, &memory));
    harness_copy(stream, seen, memory, 100);
    OK(MPIX_GpuQueue_wait(QUEUE));
    assert_memory_equal(seen, (char[100]){0}, 100);
    OK(MPIX_GpuFree_mem(memory, QUEUE));
}

TEST(the_default_stream_works)
{
    NEED_GPU();
    void *own = stream->stream;
    OK(MPIX_GpuQueue_free(&QUEUE));
    stream->stream = NULL;
    OK(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, NULL, MPI_INFO_NULL, &QUEUE));
    exchange_both_ways(HARNESS_NATIVE, HARNESS_NATIVE, 100);
    exchange_both_ways(HARNESS_NATIVE, HARNESS_NATIVE, MIB);
    stream->stream = own;
}

TEST(host_and_gpu_queues_talk_to_each_other)
{
    NEED_GPU();
    reopen_with_odd_ranks_on_hosts();
    assert_true(is_inter_node(next) || rank % 2 + next % 2 == 0 ||
                info_is(QUEUE, next, "transport", "shm"));
    exchange_both_ways(HARNESS_NATIVE, HARNESS_NATIVE, 100);
    exchange_both_ways(HARNESS_NATIVE, HARNESS_NATIVE, MIB);
}

static void send_huge(char *data, size_t bytes)
{
    MPIX_GpuRequest request;
    MPI_Status status;
    if (rank == 0) {
        harness_fill(stream, data, bytes, 1);
        OK(MPIX_GpuSend(data, (MPI_Count)bytes, MPI_BYTE, 1, 0, QUEUE));
        harness_fill(stream, data, bytes, 2);
        OK(MPIX_GpuSend_init(data, (MPI_Count)bytes, MPI_BYTE, 1, 0, QUEUE, &request));
    } else if (rank == 1) {
        OK(MPIX_GpuRecv(data, (MPI_Count)bytes, MPI_BYTE, 0, 0, QUEUE, &status));
        harness_check(stream, data, bytes, 1, 0);
        EXPECT_DATA();
        EXPECT_STATUS(&status, 0, 0, bytes);
        OK(MPIX_GpuRecv_init(data, (MPI_Count)bytes, MPI_BYTE, 0, 0, QUEUE, &request));
    } else {
        return;
    }
    OK(MPIX_GpuMatchall(1, &request));
    OK(MPIX_GpuExchange(1, &request, &status));
    harness_check(stream, data, bytes, 2, 0);
    OK(MPIX_GpuRequest_free(&request));
    EXPECT_DATA();
    if (rank == 1)
        EXPECT_STATUS(&status, 0, 0, bytes);
}

TEST(messages_over_2_and_4_gib_arrive)
{
    NEED(getenv("TEST_LONG") || (on_gpu() && !info_is(QUEUE, next, "transport", "shm") &&
                                 !info_is(QUEUE, next, "wait", "stream")));
    char *data = rank < 2 ? buffer(4096 * MIB + 1) : NULL;
    send_huge(data, 2048 * MIB + 1);
    send_huge(data, 4096 * MIB + 1);
}

GROUP(memory, CASE(any_memory_reaches_any_other), CASE(allocated_memory_holds_zeros),
      CASE(the_default_stream_works), CASE(host_and_gpu_queues_talk_to_each_other),
      CASE(messages_over_2_and_4_gib_arrive));
