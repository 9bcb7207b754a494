/* Cases that need network namespaces, an injected fault or many ranks, which
 * test/scripts/multinode.sh sets up. */
#include <net/if.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "footprint.h"
#include "grid.h"

enum { TIMEOUT_SECONDS = 2, MOST_ROUNDS = 200 };

static grid open_grid(int dimensions, int width, MPI_Info info)
{
    reopen_as_grid(dimensions, (1U << dimensions) - 1, info);
    return grid_create(grid_cube(100, width));
}

/* Two ranks in each of two namespaces. */
TEST(a_halo_mixes_intra_node_and_inter_node_neighbours)
{
    assert_int_equal(size, 4);
    for (int width = 1; width <= 50; width *= 50) {
        grid self = open_grid(2, width, MPI_INFO_NULL);
        assert_true(info_is(QUEUE, rank ^ 1, "transport", on_gpu() ? "ipc" : "shm"));
        assert_true(
            info_is(QUEUE, rank ^ 2, "transport", getenv("MPIX_GPU_LIBFABRIC") ? "dwq" : "proxy"));
        for (int round = 0; round < 6; round++) {
            grid_fill(&self, round);
            OK(round % 2 ? MPIX_GpuHalo_scatter(self.halo, self.fields, MPI_SUM)
                         : MPIX_GpuHalo_gather(self.halo, self.fields));
            grid_check(&self, round, round % 2 ? MPI_SUM : MPI_OP_NULL);
        }
        assert_int_equal(info_number(QUEUE, rank, "network_peers"), 2);
        grid_destroy(&self);
    }
}

static void cut_link(void)
{
    struct ifreq request = {0};
    const int any = socket(AF_INET, SOCK_DGRAM, 0);
    snprintf(request.ifr_name, sizeof request.ifr_name, "%.15s", info_get(QUEUE, rank, "nic").text);
    assert_string_equal(request.ifr_name, "test0");
    assert_int_equal(ioctl(any, SIOCSIFFLAGS, &request), 0);
    close(any);
}

/* Every round has the right data or an error, until every rank has had its error. */
static void run_until_it_fails(int width, bool cuts)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "timeout", "2");
    grid self = open_grid(2, width, info);
    MPI_Info_free(&info);
    int status = MPI_SUCCESS;
    for (int round = 0; round < MOST_ROUNDS && status == MPI_SUCCESS; round++) {
        grid_fill(&self, round);
        const double began = MPI_Wtime();
        OK_UNLESS_FAILED(MPIX_GpuHalo_gather(self.halo, self.fields));
        if (cuts && rank == 0 && round == 5)
            cut_link();
        status = MPIX_GpuQueue_wait(QUEUE);
        assert_true(MPI_Wtime() - began < 5 * TIMEOUT_SECONDS);
        if (status == MPI_SUCCESS)
            grid_check(&self, round, MPI_OP_NULL);
    }
    FAILS(status, MPI_ERR_OTHER, "rank");
    /* Any rank may be the first to fail, and only that one has the cause. */
    fprintf(stderr, "# rank %d: %s\n", rank, MPIX_GpuLast_error());
    OK(MPIX_GpuQueue_free(&QUEUE));
}

TEST(a_cut_link_fails_small_halos)
{
    run_until_it_fails(1, true);
}

TEST(a_cut_link_fails_large_halos)
{
    run_until_it_fails(50, true);
}

TEST(a_signal_without_its_data_is_not_believed)
{
    run_until_it_fails(50, false);
}

TEST(a_zero_copy_flag_without_its_data_is_not_believed)
{
    reopen_with("timeout", "2");
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, MIB, 0);
    int status = MPI_SUCCESS;
    for (int round = 0; round < MOST_ROUNDS && status == MPI_SUCCESS; round++) {
        ring_fill(&link, round);
        OK_UNLESS_FAILED(MPIX_GpuExchange(2, link.requests, MPI_STATUSES_IGNORE));
        if ((status = MPIX_GpuQueue_wait(QUEUE)) != MPI_SUCCESS)
            break;
        ring_check(&link, round);
        EXPECT_DATA();
    }
    FAILS(status, MPI_ERR_OTHER, "rank");
    fprintf(stderr, "# rank %d: %s\n", rank, MPIX_GpuLast_error());
    OK(MPIX_GpuQueue_free(&QUEUE));
}

/* Two neighbours, by a halo and by direct calls. Rank 0 prints the most that any rank holds. */
TEST(print_the_footprint)
{
    grid self = open_grid(1, 1, MPI_INFO_NULL);
    const int peers[] = {next, previous};
    OK(MPIX_GpuQueue_connect(QUEUE, 2, peers));
    grid_fill(&self, 0);
    OK(MPIX_GpuHalo_gather(self.halo, self.fields));
    /* A provider makes a pool when its first atomic arrives. A message of this size waits for one,
     * so every rank has that pool by now; the credit for a smaller one may still be on its way. */
    const int bytes = 32 * KIB;
    char *message = buffer(2 * (size_t)bytes);
    OK(MPIX_GpuSendrecv(message, bytes, MPI_BYTE, next, 0, message + bytes, bytes, MPI_BYTE,
                        previous, 0, QUEUE, MPI_STATUS_IGNORE));
    grid_check(&self, 0, MPI_OP_NULL);
    barrier();
    long long held[] = {
        info_number(QUEUE, next, "network_memory"), segment_bytes(),
        info_number(QUEUE, next, "counters"),       info_number(QUEUE, next, "registrations"),
        info_number(QUEUE, next, "network_peers"),  heap_bytes()};
    grid_destroy(&self);
    OK(MPIX_GpuQueue_free(&QUEUE));
    /* What the MPI and the process keep does not count. */
    held[5] -= heap_bytes();
    harness_allreduce(held, COUNT_OF(held), MPI_LONG_LONG, MPI_MAX);
    assert_int_equal(held[4], 2);
    printf("# footprint: registered %lld shared %lld counters %lld registrations %lld heap %lld\n",
           held[0], held[1], held[2], held[3], held[5]);
}

GROUP(multinode, CASE(a_halo_mixes_intra_node_and_inter_node_neighbours),
      CASE(a_cut_link_fails_small_halos), CASE(a_cut_link_fails_large_halos),
      CASE(a_signal_without_its_data_is_not_believed),
      CASE(a_zero_copy_flag_without_its_data_is_not_believed), CASE(print_the_footprint));
