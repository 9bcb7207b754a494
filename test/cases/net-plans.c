/* Halos and collectives between nodes: what they take of the NIC, and that they need nothing else.
 */
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "checked.h"
#include "grid.h"

enum { STEPS = 4 };

static void gather_steps(void *context)
{
    const grid *self = context;
    for (int step = 0; step < STEPS; step++)
        OK(MPIX_GpuHalo_gather(self->halo, self->fields));
}

/* The larger messages have stripes. */
TEST(the_bytes_of_a_field_that_is_left_out_do_not_travel)
{
    const checker_controls *controls = find_any_checker();
    NEED(controls && size == 2 && all_are_inter_node());
    reopen_as_grid(1, 1, MPI_INFO_NULL);
    for (int width = 5000; width <= 100000; width *= 20) {
        grid_plan plan = grid_cube(2 * width, width);
        plan.fields = 4;
        plan.type = MPI_DOUBLE;
        grid self = grid_create(plan);
        for (int present = 0; present <= plan.fields; present++) {
            void *fields[4] = {0};
            memcpy((void *)fields, (const void *)self.fields, (size_t)present * sizeof *fields);
            self.left_out = UINT64_MAX << present;
            grid_fill(&self, present);
            const unsigned long before = controls->written_bytes;
            OK(MPIX_GpuHalo_gather(self.halo, fields));
            grid_check(&self, present, MPI_OP_NULL);
            barrier();
            const size_t data = 2 * sizeof(double) * (size_t)(width * present);
            assert_in_range(controls->written_bytes - before, data, data + 4096);
        }
        grid_destroy(&self);
    }
}

TEST(the_nic_alone_carries_halos)
{
    NEED(find_checker());
    reopen_as_grid(2, 3, MPI_INFO_NULL);
    for (int width = 1; width <= 60; width *= 60) {
        grid self = grid_create(grid_cube(200, width));
        grid_fill(&self, 0);
        run_frozen(gather_steps, &self);
        grid_check(&self, 0, MPI_OP_NULL);
        grid_destroy(&self);
    }
}

/* At 27 ranks all 26 neighbours differ. The faces have 32 KiB, and so need a flag. */
TEST(a_halo_takes_one_write_for_each_peer_no_credits_and_three_counters)
{
    NEED(all_are_inter_node() && !getenv("CHECKER_COUNTERS"));
    reopen_as_grid(3, 7, MPI_INFO_NULL);
    const long long counters = number("counters");
    grid self = grid_create(grid_cube(64, 1));
    const long long peers = number("network_peers");
    grid_fill(&self, 0);
    gather_steps(&self);
    grid_check(&self, 0, MPI_OP_NULL);
    barrier();
    const long long each = (count_entries() + STEPS - 1) / STEPS;
    if (rank == 0)
        printf("# %lld peers: %lld entries a step, and %lld counters in all\n", peers, each,
               number("counters"));
    if (info_is(QUEUE, next, "provider", "cxi"))
        assert_in_range(each, peers, size == 27 ? 32 : 2 * peers);
    else
        assert_in_range(each, peers, (info_is(QUEUE, next, "hmem", "true") ? 3 : 2) * peers);
    assert_in_range(number("counters"), counters, counters + 4);
    grid_destroy(&self);
}

typedef struct vectors {
    size_t count;
    int *in, *sum, *copy, *all, *turned;
} vectors;

static void run_collectives(void *context)
{
    const vectors *self = context;
    const MPI_Count count = (MPI_Count)self->count;
    OK(MPIX_GpuAllreduce(self->in, self->sum, count, MPI_INT, MPI_SUM, QUEUE));
    OK(MPIX_GpuBcast(rank ? self->copy : self->sum, count, MPI_INT, 0, QUEUE));
    OK(MPIX_GpuBarrier(QUEUE));
    OK(MPIX_GpuAllgather(self->in, count, MPI_INT, self->all, count, MPI_INT, QUEUE));
    OK(MPIX_GpuAlltoall(self->all, count, MPI_INT, self->turned, count, MPI_INT, QUEUE));
}

static void expect_ints(const int *data, size_t count, int first, int step)
{
    int *wanted = host_memory(count * sizeof(int));
    for (size_t i = 0; i < count; i++)
        wanted[i] = first + step * (int)i;
    EXPECT_BYTES(data, wanted, count * sizeof(int));
    free(wanted);
}

static void fill_ints(int *data, size_t count, int first)
{
    int *values = host_memory(count * sizeof(int));
    for (size_t i = 0; i < count; i++)
        values[i] = first + (int)i;
    copy_now(data, values, count * sizeof(int));
    free(values);
}

/* The first call matches the pairs. */
TEST(the_nic_alone_carries_collectives)
{
    NEED(find_checker() && size <= 5);
    static const size_t counts[] = {1, 9000, 300001};
    for (int i = 0; i < COUNT_OF(counts); i++) {
        const size_t count = counts[i], bytes = count * sizeof(int);
        vectors self = {count,
                        (int *)buffer(bytes),
                        (int *)buffer(bytes),
                        (int *)buffer(bytes),
                        (int *)buffer(bytes * size),
                        (int *)buffer(bytes * size)};
        fill_ints(self.in, count, 0);
        run_collectives(&self);
        run_collectives(&self);
        fill_ints(self.in, count, 7 * rank);
        run_frozen(run_collectives, &self);
        expect_ints(rank ? self.copy : self.sum, count, 7 * size * (size - 1) / 2, size);
        for (int peer = 0; peer < size; peer++) {
            expect_ints(self.all + peer * count, count, 7 * peer, 1);
            expect_ints(self.turned + peer * count, count, 7 * rank, 1);
        }
    }
}

TEST(a_large_collective_uses_the_nic_of_each_rank)
{
    NEED(has_network() && size % 2 == 0);
    const size_t count = 300001;
    int *data = (int *)buffer(count * sizeof(int) * size);
    for (int call = 0; call < 3; call++) {
        const long long before = count_entries();
        fill_ints(data + (call == 2 ? rank * count : 0), count, rank);
        OK(call == 0   ? MPIX_GpuAllreduce(MPI_IN_PLACE, data, count, MPI_INT, MPI_MAX, QUEUE)
           : call == 1 ? MPIX_GpuBcast(data, count, MPI_INT, size - 1, QUEUE)
                       : MPIX_GpuAllgather(MPI_IN_PLACE, 0, MPI_INT, data, count, MPI_INT, QUEUE));
        expect_ints(data + (call == 2 ? (size - 1) * count : 0), count, size - 1, 1);
        for (int tries = 0; count_entries() == before; tries++, usleep(1000))
            assert_in_range(tries, 0, 5000);
        barrier();
    }
}

TEST(collectives_have_all_their_peers_whatever_max_peers_is)
{
    NEED(has_network());
    reopen_with("max_peers", "0");
    int *counts = host_memory(2 * sizeof(int) * size), *places = counts + size;
    int *own = (int *)buffer(sizeof(int) * size), *all = (int *)buffer(sizeof(int) * size);
    for (int i = 0; i < size; i++) {
        counts[i] = 1;
        places[i] = i;
    }
    fill_ints(own, (size_t)size, rank);
    OK(MPIX_GpuGatherv(own, 1, MPI_INT, all, counts, places, MPI_INT, 0, QUEUE));
    expect_ints(all, rank ? 0 : (size_t)size, 0, 1);
    OK(MPIX_GpuScatterv(own, counts, places, MPI_INT, all, 1, MPI_INT, size - 1, QUEUE));
    expect_ints(all, 1, size - 1 + rank, 1);
    OK(MPIX_GpuAlltoallv(own, counts, places, MPI_INT, all, counts, places, MPI_INT, QUEUE));
    expect_ints(all, (size_t)size, rank, 1);
    free(counts);
}

TEST(collectives_leave_counters_for_the_programs_pairs)
{
    NEED(all_are_inter_node() && find_checker() && size >= 8);
    char *out = buffer(MIB * size), *in = buffer(MIB * size);
    for (MPI_Count bytes = 256; bytes <= 512 << 10; bytes *= 2) {
        OK(MPIX_GpuAlltoall(out, bytes, MPI_BYTE, in, bytes, MPI_BYTE, QUEUE));
        OK(MPIX_GpuBcast(in, bytes, MPI_BYTE, (int)bytes % 7, QUEUE));
    }
    EXPECT_DATA();
    assert_in_range(number("counters"), 0, 1024 / size / 2 + 2);
    ring link = ring_create(HARNESS_NATIVE, HARNESS_NATIVE, 100, 0);
    barrier();
    const long long run = number("entries_run");
    exchange_rounds(&link);
    EXPECT_DATA();
    assert_in_range(number("entries_run"), run, run + 7);
}

/* The root's stream ends before the others have made their pairs. */
TEST(a_first_broadcast_outlasts_a_root_that_lingers_in_its_free)
{
    NEED(has_network());
    char *data = buffer(100 * KIB);
    harness_fill(stream, data, 100 * KIB, (uint64_t)rank);
    if (rank)
        usleep(1200000);
    OK(MPIX_GpuBcast(data, 100 * KIB, MPI_BYTE, 0, QUEUE));
    harness_check(stream, data, 100 * KIB, 0, 0);
}

/* Both calls take the same pairs. */
TEST(collectives_that_differ_in_their_operation_give_no_result)
{
    NEED(all_are_inter_node() && size == 2);
    for (size_t count = 1; count <= 100000; count *= 100000) {
        reopen_with("timeout", "0.3");
        char *data = buffer(count * sizeof(int));
        OK_UNLESS_FAILED(MPIX_GpuAllreduce(MPI_IN_PLACE, data, (MPI_Count)count, MPI_INT,
                                           rank ? MPI_MAX : MPI_MIN, QUEUE));
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, NULL);
        barrier();
        OK(MPIX_GpuQueue_free(&QUEUE));
    }
}

GROUP(net_plans, CASE(the_nic_alone_carries_halos),
      CASE(the_bytes_of_a_field_that_is_left_out_do_not_travel),
      CASE(a_halo_takes_one_write_for_each_peer_no_credits_and_three_counters),
      CASE(the_nic_alone_carries_collectives), CASE(a_large_collective_uses_the_nic_of_each_rank),
      CASE(collectives_have_all_their_peers_whatever_max_peers_is),
      CASE(collectives_leave_counters_for_the_programs_pairs),
      CASE(a_first_broadcast_outlasts_a_root_that_lingers_in_its_free),
      CASE(collectives_that_differ_in_their_operation_give_no_result));
