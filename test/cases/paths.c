/* Each pair of ranks on a node has a path of its own: IPC, IPC without reads, or shared host
 * memory. With the key `link`, ranks on one GPU and host queues act as if each had its own GPU. */
#include <string.h>

#include "log.h"

#define NEED_NODE()                                                                                \
    NEED(size > 2 && !has_network() && !has_first_queue() && !getenv("MPIX_GPU_IPC") &&            \
         !getenv("MPIX_GPU_UNMAPPABLE") && !getenv("MPIX_GPU_LINK") &&                             \
         !getenv("MPIX_GPU_PUSH_ONLY"))

enum { ROUNDS = 4, ALL_PEERS = -1, NO_PEER = -2 };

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
    reopen_with("link", "nvlink", "unmappable", rank == 0 ? "1" : "0");
}

TEST(a_failed_mapping_slows_only_its_pair)
{
    NEED_NODE();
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

TEST(a_link_that_loses_writes_slows_only_its_pair)
{
    NEED_NODE();
    log_begin();
    reopen_with("link", "nvlink", "unreachable", rank == 0 ? "1" : "0");
    const char *text = log_end(NULL);
    if (rank == 0)
        EXPECT_WORDS(text, "what the GPU of rank 0 writes to that of rank 1 is lost");
    expect_paths(QUEUE, 0);
    exchange_with_all();
}

TEST(a_link_is_tried_after_a_mapping_has_failed)
{
    NEED_NODE();
    log_begin();
    reopen_with("link", "nvlink", "unmappable", rank == 0 ? "1" : "0", "unreachable",
                rank >= 2 ? "1" : "0");
    log_end(NULL);
    expect_paths(QUEUE, ALL_PEERS);
    exchange_at_distance(1, 100 * KIB);
}

/* Returns whether a large broadcast is one launch, in which the members read from the root. */
static bool broadcasts_by_reading(void)
{
    const int bytes = 100 * KIB;
    OK(MPIX_GpuBcast(buffer(bytes), bytes, MPI_BYTE, 0, QUEUE));
    return !strncmp(info_get(QUEUE, rank, "last_kernel").text, "bulk", strlen("bulk"));
}

/* Only a mapped pair, in which either side may copy, has that kernel. */
static bool maps_pairs_with(int peer)
{
    const int bytes = 100 * KIB;
    MPIX_GpuRequest pair[2];
    OK(MPIX_GpuRecv_init(buffer(bytes), bytes, MPI_BYTE, peer, 0, QUEUE, &pair[0]));
    OK(MPIX_GpuSend_init(buffer(bytes), bytes, MPI_BYTE, peer, 0, QUEUE, &pair[1]));
    OK(MPIX_GpuMatchall(2, pair));
    OK(MPIX_GpuExchange(2, pair, MPI_STATUSES_IGNORE));
    const bool maps = info_is(QUEUE, rank, "last_kernel", "mapped_aligned");
    EXPECT_DATA();
    OK(MPIX_GpuRequest_free(&pair[0]));
    OK(MPIX_GpuRequest_free(&pair[1]));
    return maps;
}

/* `setting` is push_only on rank 1. Either rank of a pair can turn it on, so "off" goes to all. */
static void expect_way(const char *link, const char *setting, bool pushes_only)
{
    enum { BLOCKS = 16, BLOCKS_FOR_PCIE = 8 };
    reopen_with("link", link, "push_only", rank == 1 || !strcmp(setting, "off") ? setting : "auto",
                "blocks", "16");
    if (rank < 2) {
        assert_true(info_is(QUEUE, !rank, "transport", "ipc") &&
                    info_is(QUEUE, !rank, "link", link));
        assert_int_equal(info_is(QUEUE, !rank, "push_only", "true"), pushes_only);
        assert_int_equal(info_number(QUEUE, !rank, "blocks"),
                         pushes_only ? BLOCKS_FOR_PCIE : BLOCKS);
        assert_int_equal(maps_pairs_with(!rank), !pushes_only);
    }
    assert_true(info_is(QUEUE, rank, "link", "none") && info_is(QUEUE, rank, "push_only", "false"));
    assert_int_equal(broadcasts_by_reading(), !pushes_only);
    EXPECT_DATA();
}

TEST(ranks_only_push_over_pcie_or_where_one_of_them_asks)
{
    NEED_NODE();
    NEED(!getenv("MPIX_GPU_STATS") && !getenv("MPIX_GPU_CHECK") && !getenv("MPIX_GPU_THREADS"));
    expect_way("nvlink", "auto", false);
    expect_way("xgmi", "auto", false);
    expect_way("pcie", "auto", true);
    expect_way("pcie", "off", false);
    expect_way("nvlink", "on", true);
    assert_true(rank != 0 || info_is(QUEUE, 2, "push_only", "false"));
}

TEST(all_sizes_arrive_over_pcie)
{
    NEED_NODE();
    reopen_with("link", "pcie");
    expect_paths(QUEUE, NO_PEER);
    exchange_with_all();
}

TEST(a_further_queue_takes_the_paths_of_the_first)
{
    NEED_NODE();
    fail_one_mapping();
    MPIX_GpuQueue first = QUEUE;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "link", "nvlink");
    OK(MPIX_GpuQueue_create(MPI_COMM_WORLD, kind, stream->stream, info, &QUEUE));
    MPI_Info_free(&info);
    expect_paths(QUEUE, 0);
    exchange_with_all();
    OK(MPIX_GpuQueue_free(&first));
}

TEST(a_rank_without_ipc_slows_only_its_pairs)
{
    NEED_NODE();
    reopen_with("link", "nvlink", "ipc", rank == 1 ? "off" : "on");
    expect_paths(QUEUE, ALL_PEERS);
    exchange_with_all();
}

TEST(a_host_queue_slows_only_its_pairs)
{
    NEED_NODE();
    NEED_GPU();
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
    NEED_NODE();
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
      CASE(a_link_that_loses_writes_slows_only_its_pair),
      CASE(a_link_is_tried_after_a_mapping_has_failed),
      CASE(ranks_only_push_over_pcie_or_where_one_of_them_asks), CASE(all_sizes_arrive_over_pcie),
      CASE(a_further_queue_takes_the_paths_of_the_first),
      CASE(a_rank_without_ipc_slows_only_its_pairs), CASE(a_host_queue_slows_only_its_pairs),
      CASE(a_failure_ends_the_waits_on_both_paths));
