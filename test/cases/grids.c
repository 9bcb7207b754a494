/* The halos of grids. */
#include <stdlib.h>

#include "grid.h"
#include "stop.h"

enum { ALL_PERIODIC = 15 };

static void enqueue(const grid *self, MPI_Op op, bool split)
{
    halo_exchange(self->halo, self->fields, op, split ? HALO_SPLIT : HALO_AT_ONCE);
}

static void exchange(const grid *self, int round, MPI_Op op, bool split)
{
    grid_fill(self, round);
    enqueue(self, op, split);
    grid_check(self, round, op);
}

static void exchange_both_ways(grid_plan plan)
{
    grid self = grid_create(plan);
    for (int round = 0; round < 4; round++)
        exchange(&self, round, round % 2 ? MPI_SUM : MPI_OP_NULL, round / 2);
    grid_destroy(&self);
}

TEST(random_grids_match_the_model)
{
    const MPI_Op ops[] = {MPI_OP_NULL, MPI_OP_NULL, MPI_SUM, MPI_MIN, MPI_MAX};
    uint64_t seed = (uint64_t)size;
    for (int shape = 0; shape < (size > 4 ? 1 : 2) * MOST_DIMENSIONS; shape++) {
        const int dimensions = 1 + shape % MOST_DIMENSIONS;
        const unsigned periodic = (unsigned)draw(&seed, 16);
        reopen_as_grid(dimensions, periodic | (unsigned)draw(&seed, 16), MPI_INFO_NULL);
        for (int i = 0; i < rounds(8); i++) {
            grid self = grid_create(grid_random_plan(&seed, dimensions));
            for (int round = 0; round < 5; round++) {
                const MPI_Op op = ops[draw(&seed, COUNT_OF(ops))];
                exchange(&self, round, op, draw(&seed, 2));
            }
            grid_destroy(&self);
        }
    }
}

TEST(all_26_neighbours_are_served)
{
    reopen_as_grid(3, ALL_PERIODIC, MPI_INFO_NULL);
    exchange_both_ways(grid_cube(size > 8 ? 6 : 40, 1));
    reopen_as_grid(3, 0, MPI_INFO_NULL);
    exchange_both_ways(grid_cube(2, 2));
}

TEST(all_80_neighbours_are_served)
{
    reopen_as_grid(4, ALL_PERIODIC, MPI_INFO_NULL);
    exchange_both_ways(grid_cube(3, 1));
}

TEST(long_messages_and_many_fields_arrive)
{
    reopen_as_grid(2, ALL_PERIODIC, MPI_INFO_NULL);
    grid_plan plan = grid_cube(size > 8 ? 20 : 150, size > 8 ? 10 : 70);
    plan.fields = 2;
    exchange_both_ways(plan);
    plan = grid_cube(5, 1);
    plan.fields = MOST_GRID_FIELDS;
    exchange_both_ways(plan);
}

/* No cell has two ghosts here, so the result does not depend on the order. */
TEST(a_scatter_replaces)
{
    reopen_as_grid(1, ALL_PERIODIC, MPI_INFO_NULL);
    grid self = grid_create(grid_cube(6, 3));
    exchange(&self, 0, MPI_REPLACE, false);
    grid_destroy(&self);
}

/* The senders hear nothing from their receivers but credits, and each round has other fields. */
TEST(a_fast_rank_cannot_overrun_a_slow_one)
{
    enum { ROUNDS = 9 };
    reopen_as_grid(2, 0, MPI_INFO_NULL);
    for (int side = 8; side <= (size > 8 ? 8 : 9000); side *= 1100) {
        grid_plan plan = grid_cube(side, 0);
        plan.least[0] = plan.below[0] = 1;
        grid rounds[ROUNDS];
        for (int round = 0; round < ROUNDS; round++) {
            rounds[round] = grid_create(plan);
            grid_fill(&rounds[round], round);
        }
        for (int round = 0; round < ROUNDS; round++) {
            harness_delay(stream, rank == size - 1 ? 3000 : 0);
            OK(MPIX_GpuHalo_gather(rounds[0].halo, rounds[round].fields));
        }
        OK(MPIX_GpuHalo_free(&rounds[0].halo));
        for (int round = 0; round < ROUNDS; round++) {
            grid_check(&rounds[round], round, MPI_OP_NULL);
            grid_destroy(&rounds[round]);
        }
    }
}

TEST(a_start_never_waits_and_halos_may_overlap)
{
    reopen_as_grid(2, ALL_PERIODIC, MPI_INFO_NULL);
    grid one = grid_create(grid_cube(4, 1)), other = grid_create(grid_cube(30, 20));
    grid_fill(&one, 1);
    grid_fill(&other, 2);
    for (int turn = 0; turn < 2; turn++) {
        if (turn == rank % 2) {
            OK(MPIX_GpuHalo_start_gather(one.halo, one.fields));
            OK(MPIX_GpuHalo_start_scatter(other.halo, other.fields, MPI_MAX));
            EXPECT_DATA();
        }
        barrier();
    }
    OK(MPIX_GpuHalo_wait(rank % 2 ? one.halo : other.halo));
    OK(MPIX_GpuHalo_free(rank % 2 ? &other.halo : &one.halo));
    grid_check(&one, 1, MPI_OP_NULL);
    grid_check(&other, 2, MPI_MAX);
    grid_destroy(&one);
    grid_destroy(&other);
}

TEST(a_halo_neither_takes_nor_holds_up_the_programs_messages)
{
    reopen_as_grid(1, ALL_PERIODIC, MPI_INFO_NULL);
    MPIX_GpuRequest pair[2], direct;
    char *out = buffer(MIB), *in = buffer(MIB);
    OK(MPIX_GpuRecv_init(in, 64, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, QUEUE, &pair[0]));
    OK(MPIX_GpuImatchall(1, pair));
    grid self = grid_create(grid_cube(4, 1));
    OK(MPIX_GpuSend_init(out, 64, MPI_BYTE, next, 3, QUEUE, &pair[1]));
    OK(MPIX_GpuMatchall(2, pair));

    grid_fill(&self, 0);
    harness_fill(stream, out, MIB, 4);
    if (rank == 0)
        OK(MPIX_GpuIsend(out, MIB, MPI_BYTE, next, 0, QUEUE, &direct));
    if (previous == 0)
        OK(MPIX_GpuRecv(in, MIB, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
    enqueue(&self, MPI_OP_NULL, false);
    if (rank == 0)
        OK(MPIX_GpuWait(&direct, MPI_STATUS_IGNORE));
    OK(MPIX_GpuExchange(2, pair, MPI_STATUSES_IGNORE));
    harness_check(stream, in, previous == 0 ? MIB : 64, 4, 0);
    grid_check(&self, 0, MPI_OP_NULL);
    grid_destroy(&self);
}

/* Replays on all ranks, then on the even ones only, with plain calls in between. */
TEST(halos_replay)
{
    NEED_GPU();
    reopen_as_grid(3, ALL_PERIODIC, MPI_INFO_NULL);
    for (int i = 0; i < 12; i++) {
        const MPI_Op op = i % 2 ? MPI_SUM : MPI_OP_NULL;
        grid_plan plan = i / 4 == 1 ? grid_cube(36, 8) : grid_cube(6, 1);
        plan.memory = i / 4 == 2 ? HARNESS_PAGEABLE : HARNESS_NATIVE;
        grid self = grid_create(plan);
        harness_capture(stream);
        enqueue(&self, op, i / 2 % 2);
        void *graph = harness_capture_end(stream);
        for (int round = 0; round < 5; round++) {
            grid_fill(&self, round);
            if (round == 2 || (round > 2 && rank % 2))
                enqueue(&self, op, false);
            else
                harness_replay(stream, graph);
            grid_check(&self, round, op);
        }
        harness_graph_free(stream, graph);
        grid_destroy(&self);
    }
}

/* Gathers and minima give the same however often they are repeated. */
static void repeat_both(void *context)
{
    const grid *grids = context;
    for (int round = 0; round < 6; round++) {
        enqueue(&grids[0], MPI_OP_NULL, round % 2);
        enqueue(&grids[1], MPI_MIN, round % 2);
    }
}

TEST(halos_need_no_cpu)
{
    NEED_CPU_FREE();
    reopen_as_grid(2, ALL_PERIODIC, MPI_INFO_NULL);
    for (int width = 1; width <= 60; width *= 60) {
        grid grids[] = {grid_create(grid_cube(200, width)), grid_create(grid_cube(200, width))};
        grid_fill(&grids[0], 0);
        grid_fill(&grids[1], 1);
        run_while_stopped(repeat_both, grids);
        grid_check(&grids[0], 0, MPI_OP_NULL);
        grid_check(&grids[1], 1, MPI_MIN);
        grid_destroy(&grids[0]);
        grid_destroy(&grids[1]);
    }
}

GROUP(grids, CASE(random_grids_match_the_model), CASE(all_26_neighbours_are_served),
      CASE(all_80_neighbours_are_served), CASE(long_messages_and_many_fields_arrive),
      CASE(a_scatter_replaces), CASE(a_fast_rank_cannot_overrun_a_slow_one),
      CASE(a_start_never_waits_and_halos_may_overlap),
      CASE(a_halo_neither_takes_nor_holds_up_the_programs_messages), CASE(halos_replay),
      CASE(halos_need_no_cpu));
