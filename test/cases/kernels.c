/* Calls take the kernel that is meant for them, so the other cases test the fast paths too. */
#include "support.h"

#define EXPECT_KERNEL(wanted) assert_string_equal(info_get(QUEUE, rank, "last_kernel").text, wanted)

/* Other settings make other kernels the right ones. */
static bool has_usual_settings(void)
{
    return !getenv("MPIX_GPU_STATS") && !getenv("MPIX_GPU_COPY_ENGINE") &&
           !getenv("MPIX_GPU_BLOCKS") && !getenv("MPIX_GPU_THREADS") &&
           info_is(QUEUE, rank, "wait", "spin");
}

static void send_round_the_ring(const ring *link, MPI_Count bytes, int source)
{
    ring_fill(link, 0);
    OK(MPIX_GpuSendrecv(link->out, bytes, MPI_BYTE, next, 0, link->in.data, bytes, MPI_BYTE, source,
                        0, QUEUE, MPI_STATUS_IGNORE));
    ring_check(link, 0);
    EXPECT_DATA();
}

TEST(direct_calls_take_the_eager_and_rendezvous_kernels)
{
    NEED(has_usual_settings() && !has_network());
    const ring small = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 4 * KIB, 0);
    const ring larger = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 32 * KIB, 0);
    send_round_the_ring(&small, 4 * KIB, previous);
    EXPECT_KERNEL("eager_small");
    send_round_the_ring(&larger, 32 * KIB, previous);
    EXPECT_KERNEL("eager");
    send_round_the_ring(&small, 4 * KIB, MPI_ANY_SOURCE);
    EXPECT_KERNEL("general");

    char *large = buffer(MIB);
    barrier();
    if (rank == 0)
        OK(MPIX_GpuSend(large, MIB, MPI_BYTE, 1, 0, QUEUE));
    if (rank == 1)
        OK(MPIX_GpuRecv(large, MIB, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
    if (rank < 2)
        EXPECT_KERNEL("rndv");
    OK(MPIX_GpuQueue_wait(QUEUE));
}

TEST(the_network_has_an_eager_kernel_of_its_own)
{
    NEED(has_usual_settings() && is_inter_node(next) && is_inter_node(previous) &&
         !info_is(QUEUE, next, "provider", "cxi") && !getenv("MPIX_GPU_LIBFABRIC"));
    const ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, KIB, 0);
    send_round_the_ring(&link, KIB, previous);
    EXPECT_KERNEL("eager_counted");
}

static void exchange(ring *link, int round)
{
    ring_fill(link, round);
    OK(MPIX_GpuExchange(2, link->requests, MPI_STATUSES_IGNORE));
    ring_check(link, round);
}

TEST(small_pairs_and_halos_take_the_ll_kernels)
{
    NEED(has_usual_settings() && !has_network());
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, KIB, 0);
    exchange(&link, 0);
    EXPECT_KERNEL("ll_pairs");
    MPIX_GpuHalo halo = ring_halo_create();
    void *field = buffer(2 * sizeof(int));
    OK(MPIX_GpuHalo_gather(halo, &field));
    EXPECT_KERNEL("ll_pairs_layout");
    OK(MPIX_GpuHalo_scatter(halo, &field, MPI_MAX));
    EXPECT_KERNEL("halo_merge");
    OK(MPIX_GpuHalo_free(&halo));
    EXPECT_DATA();
}

static void expect_mapped_kernel(size_t bytes, size_t skew, const char *kernel)
{
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, bytes, skew);
    ring_fill(&link, 0);
    OK(MPIX_GpuStart(&link.requests[0]));
    OK(MPIX_GpuExchange(1, &link.requests[1], MPI_STATUSES_IGNORE));
    EXPECT_KERNEL(kernel);
    OK(MPIX_GpuWait(&link.requests[0], MPI_STATUS_IGNORE));
    ring_check(&link, 0);
    EXPECT_DATA();
}

TEST(a_large_pair_takes_the_mapped_kernel_for_its_alignment)
{
    NEED(has_usual_settings() && maps_buffers());
    expect_mapped_kernel(MIB, 0, "mapped_aligned");
    expect_mapped_kernel(MIB + 8, 0, "mapped_pairs");
    expect_mapped_kernel(MIB, 8, "mapped_pairs");
}

/* A kept plan must not outlast the conditions under which its kernel was chosen. */
TEST(an_exchange_helps_with_a_large_direct_call_only_while_that_is_open)
{
    NEED(has_usual_settings() && !has_network());
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, KIB, 0);
    MPIX_GpuRequest large[2];
    exchange(&link, 0);
    OK(MPIX_GpuIrecv(buffer(MIB), MIB, MPI_BYTE, previous, 1, QUEUE, &large[0]));
    OK(MPIX_GpuIsend(buffer(MIB), MIB, MPI_BYTE, next, 1, QUEUE, &large[1]));
    exchange(&link, 1);
    EXPECT_KERNEL("general");
    OK(MPIX_GpuWaitall(2, large, MPI_STATUSES_IGNORE));
    exchange(&link, 2);
    EXPECT_KERNEL("ll_pairs");
    EXPECT_DATA();
}

/* A new request often has the address of one that was freed, and so its array has the same key. */
TEST(a_kept_plan_ends_with_its_requests)
{
    for (int round = 0; round < 4; round++) {
        ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 8 + 100 * (size_t)round, 0);
        exchange(&link, round);
        exchange(&link, round + 1);
        OK(MPIX_GpuRequest_free(&link.requests[1]));
        OK(MPIX_GpuRequest_free(&link.requests[0]));
    }
    EXPECT_DATA();
}

TEST(node_collectives_take_the_kernel_for_their_size)
{
    NEED(has_usual_settings() && !has_network() && !info_is(QUEUE, next, "push_only", "true"));
    static const struct {
        size_t bytes;
        const char *kernel;
    } sizes[] = {
        {8, "tiny"}, {8 * KIB, "oneshot"}, {512 * KIB, "bulk_aligned"}, {512 * KIB + 4, "bulk"}};
    char *in = buffer(MIB), *out = buffer(MIB * (size_t)size);
    for (int i = 0; i < COUNT_OF(sizes); i++) {
        OK(MPIX_GpuAllreduce(in, out, (MPI_Count)(sizes[i].bytes / sizeof(int)), MPI_INT, MPI_MAX,
                             QUEUE));
        EXPECT_KERNEL(sizes[i].kernel);
    }
    OK(MPIX_GpuAllgather(in, MIB, MPI_BYTE, out, MIB, MPI_BYTE, QUEUE));
    EXPECT_KERNEL("direct_read");
    OK(MPIX_GpuQueue_wait(QUEUE));
}

GROUP(kernels, CASE(direct_calls_take_the_eager_and_rendezvous_kernels),
      CASE(the_network_has_an_eager_kernel_of_its_own),
      CASE(small_pairs_and_halos_take_the_ll_kernels),
      CASE(a_large_pair_takes_the_mapped_kernel_for_its_alignment),
      CASE(an_exchange_helps_with_a_large_direct_call_only_while_that_is_open),
      CASE(a_kept_plan_ends_with_its_requests),
      CASE(node_collectives_take_the_kernel_for_their_size));
