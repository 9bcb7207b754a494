/* Each pair of ranks on a node has a path of its own: IPC, or shared host memory. */
#include <string.h>

#include "log.h"

#define NEED_NODE_OF_GPUS()                                                                        \
    NEED(size > 2 && !has_network() && !has_first_queue() && on_gpu() &&                           \
         !getenv("MPIX_GPU_IPC") && !getenv("MPIX_GPU_UNMAPPABLE"))

enum { ROUNDS = 4, ALL_PEERS = -1 };

/* The pairs of rank 1 and `other` have host memory, and all other pairs IPC. */
static void expect_paths(MPIX_GpuQueue queue, int other)
{
    for (int peer = 0; peer < size; peer++) {
        const bool is_slow = (rank == 1 && (other == ALL_PEERS || peer == other)) ||
                             (peer == 1 && (other == ALL_PEERS || rank == other));
        assert_true(peer == rank || info_is(queue, peer, "transport", is_slow ? "shm" : "ipc"));
    }
}

static uint64_t seed_of(int from, int to, int round)
{
    return (uint64_t)((round * size + from) * size + to) + 1;
}

/* The buffers are used again, so that peers get to map them where they can. */
static void exchange_at_distance(int distance, size_t bytes)
{
    const int to = (rank + distance) % size, from = (rank + size - distance) % size;
    char *out = buffer(bytes), *in = buffer(bytes);
    MPIX_GpuRequest pair[2], direct[2];
    OK(MPIX_GpuRecv_init(in, (int)bytes, MPI_BYTE, from, 0, QUEUE, &pair[0]));
    OK(MPIX_GpuSend_init(out, (int)bytes, MPI_BYTE, to, 0, QUEUE, &pair[1]));
    OK(MPIX_GpuMatchall(2, pair));
    for (int round = 0; round < 2 * ROUNDS; round++) {
        harness_fill(stream, out, bytes, seed_of(rank, to, round));
        if (round % 2) {
            OK(MPIX_GpuExchange(2, pair, MPI_STATUSES_IGNORE));
        } else {
            OK(MPIX_GpuIrecv(in, (int)bytes, MPI_BYTE, from, 1, QUEUE, &direct[0]));
            OK(MPIX_GpuIsend(out, (int)bytes, MPI_BYTE, to, 1, QUEUE, &direct[1]));
            OK(MPIX_GpuWaitall(2, direct, MPI_STATUSES_IGNORE));
        }
        harness_check(stream, in, bytes, seed_of(from, rank, round), 0);
        EXPECT_DATA();
    }
    for (int round = 0; round < ROUNDS; round++) {
        harness_fill(stream, out, bytes, seed_of(rank, 0, round));
        OK(MPIX_GpuBcast(out, (int)bytes, MPI_BYTE, distance, QUEUE));
        harness_check(stream, out, bytes, seed_of(distance, 0, round), 0);
        EXPECT_DATA();
    }
    OK(MPIX_GpuRequest_free(&pair[0]));
    OK(MPIX_GpuRequest_free(&pair[1]));
}

/* The largest needs more than the arena has for pairs. */
static void exchange_with_all(void)
{
    static const size_t sizes[] = {8, 100 * KIB, 5 * MIB};
    for (int distance = 1; distance < size; distance++)
        for (int i = 0; i < COUNT_OF(sizes); i++)
            exchange_at_distance(distance, sizes[i]);
}

static void fail_one_mapping(void)
{
    reopen_with("unmappable", rank == 0 ? "1" : "0");
}

TEST(a_failed_mapping_slows_only_its_pair)
{
    NEED_NODE_OF_GPUS();
    log_begin();
    fail_one_mapping();
    const char *text = log_end(NULL);
    if (rank == 0) {
        EXPECT_WORDS(text, "rank 0 cannot map the GPU memory of rank 1");
        EXPECT_WORDS(text, "--gres-flags=allow-task-sharing");
    }
    assert_true(rank == 0 || !strstr(text, "cannot map"));
    expect_paths(QUEUE, 0);
    exchange_with_all();
}

TEST(a_further_queue_takes_the_paths_of_the_first)
{
    NEED_NODE_OF_GPUS();
    fail_one_mapping();
    MPIX_GpuQueue first = QUEUE;
    OK(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, stream->stream, MPI_INFO_NULL, &QUEUE));
    expect_paths(QUEUE, 0);
    exchange_with_all();
    OK(MPIX_GpuQueue_free(&first));
}

TEST(a_rank_without_ipc_slows_only_its_pairs)
{
    NEED_NODE_OF_GPUS();
    reopen_with("ipc", rank == 1 ? "off" : "on");
    expect_paths(QUEUE, ALL_PEERS);
    exchange_with_all();
}

TEST(a_host_queue_slows_only_its_pairs)
{
    NEED_NODE_OF_GPUS();
    const long long blocks = info_number(QUEUE, rank, "blocks");
    close_stream(NULL);
    OK(harness_open(stream, rank == 1 ? MPIX_GPU_STREAM_HOST : kind, MPI_COMM_WORLD,
                    MPI_INFO_NULL));
    expect_paths(QUEUE, ALL_PEERS);
    assert_true(rank == 1 || info_number(QUEUE, rank, "blocks") >= blocks);
    exchange_with_all();
}

/* Rank 0 reads rank 1's failure from host memory, and rank 2 from its GPU's. */
TEST(a_failure_ends_the_waits_on_both_paths)
{
    NEED_NODE_OF_GPUS();
    fail_one_mapping();
    if (rank != 1)
        OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, 1, 0, QUEUE, MPI_STATUS_IGNORE));
    barrier();
    if (rank == 1)
        OK(MPIX_GpuQueue_abort(QUEUE, NULL));
    else
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, "has failed");
    barrier();
    MPIX_GpuQueue_free(&QUEUE);
}

GROUP(paths, CASE(a_failed_mapping_slows_only_its_pair),
      CASE(a_further_queue_takes_the_paths_of_the_first),
      CASE(a_rank_without_ipc_slows_only_its_pairs), CASE(a_host_queue_slows_only_its_pairs),
      CASE(a_failure_ends_the_waits_on_both_paths));
