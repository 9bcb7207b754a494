/* Halos that are made or used wrongly, and neighbours that never come. */
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>

#include "grid.h"

/* The arguments of a 2-D grid. */
typedef struct wish {
    int dimensions, sizes[2], owned[2], starts[2], order, below[2], above[2], corners, fields;
    MPI_Datatype cell;
} wish;

static wish good_wish(void)
{
    return (wish){2, {12, 12}, {4, 4}, {2, 2}, MPI_ORDER_C, {1, 1}, {1, 1}, 1, 1, MPI_INT};
}

static int create(const wish *asked, MPIX_GpuHalo *halo)
{
    return MPIX_GpuHalo_create_grid(asked->dimensions, asked->sizes, asked->owned, asked->starts,
                                    asked->order, asked->below, asked->above, asked->corners,
                                    asked->cell, asked->fields, MPI_INFO_NULL, QUEUE, halo);
}

/* Only the last rank is wrong, and all must say why. */
#define REFUSED(change, class, words)                                                              \
    do {                                                                                           \
        wish asked = good_wish();                                                                  \
        MPIX_GpuHalo none = MPIX_GPU_HALO_NULL;                                                    \
        if (rank == size - 1)                                                                      \
            (change);                                                                              \
        FAILS(create(&asked, &none), class, words);                                                \
        assert_null(none);                                                                         \
    } while (0)

static grid small_grid(void)
{
    return grid_create((grid_plan){.order = MPI_ORDER_C,
                                   .fields = 2,
                                   .least = {3, 3},
                                   .below = {1, 1},
                                   .above = {1, 1},
                                   .type = MPI_FLOAT,
                                   .numbers = 1});
}

static void expect_a_working_queue(void)
{
    grid self = small_grid();
    grid_fill(&self, 0);
    OK(MPIX_GpuHalo_gather(self.halo, self.fields));
    grid_check(&self, 0, MPI_OP_NULL);
    grid_destroy(&self);
}

TEST(a_bad_grid_fails_on_every_rank)
{
    MPI_Datatype gaps;
    MPI_Type_vector(2, 1, 2, MPI_INT, &gaps);
    REFUSED(asked.corners = 1, MPI_ERR_TOPOLOGY, "Cartesian");
    reopen_as_grid(2, 3, MPI_INFO_NULL);
    REFUSED(asked.dimensions = 1, MPI_ERR_DIMS, "has 2 dimensions");
    REFUSED(asked.dimensions = 5, MPI_ERR_DIMS, "from 1 to 4");
    REFUSED(asked.order = 12345, MPI_ERR_ARG, "order");
    REFUSED(asked.below[1] = -1, MPI_ERR_ARG, "below[1] is -1");
    REFUSED(asked.above[0] = 5, MPI_ERR_ARG, "above the owned extent");
    REFUSED(asked.starts[1] = 0, MPI_ERR_ARG, "indices -1 to");
    REFUSED(asked.sizes[0] = 6, MPI_ERR_ARG, "the field has 0 to 5");
    REFUSED(asked.sizes[0] = asked.sizes[1] = INT32_MAX, MPI_ERR_COUNT, "more than memory");
    REFUSED(asked.fields = 0, MPI_ERR_ARG, "nfields is 0");
    REFUSED(asked.fields = 257, MPI_ERR_ARG, "1 to 256");
    REFUSED(asked.cell = MPI_DATATYPE_NULL, MPI_ERR_TYPE, "null");
    REFUSED(asked.cell = gaps, MPI_ERR_TYPE, "contiguous");
    MPIX_GpuHalo halo;
    const wish good = good_wish();
    FAILS(create(&good, rank ? &halo : NULL), MPI_ERR_ARG, "halo is null");
    MPI_Type_free(&gaps);
    expect_a_working_queue();
}

TEST(grids_that_disagree_fail_on_every_rank)
{
    if (size == 1)
        skip();
    reopen_as_grid(2, 3, MPI_INFO_NULL);
    REFUSED(asked.fields = 2, MPI_ERR_ARG, "disagree on nfields");
    REFUSED(asked.cell = MPI_DOUBLE, MPI_ERR_TYPE, "4 and 8 bytes");
    REFUSED(asked.cell = MPI_FLOAT, MPI_ERR_TYPE, "kind of number");
    REFUSED(asked.corners = 0, MPI_ERR_ARG, "disagree on corners");
    REFUSED(asked.below[0] = 2, MPI_ERR_ARG, "disagree on the width below[0]");
    REFUSED(asked.owned[1] = 5, MPI_ERR_ARG, "disagree on the extent owned[1]");
    expect_a_working_queue();
}

TEST(ranks_may_differ_in_order_and_in_the_ghosts_that_they_never_get)
{
    enum { OWNED = 2, COLUMNS = 3 };
    reopen_as_grid(2, 0, MPI_INFO_NULL);
    int ranks[2] = {0, 0};
    MPI_Dims_create(size, 2, ranks);
    const int below = rank >= ranks[1], rows = OWNED + below, by_rows = rank / ranks[1] % 2;
    const wish asked = {2,
                        {rows, COLUMNS},
                        {OWNED, COLUMNS},
                        {below, 0},
                        by_rows ? MPI_ORDER_C : MPI_ORDER_FORTRAN,
                        {below, 0},
                        {0, 0},
                        0,
                        1,
                        MPI_INT};
    int values[(OWNED + 1) * COLUMNS] = {0}, wanted[(OWNED + 1) * COLUMNS] = {0};
    for (int i = 0; i < rows * COLUMNS; i++) {
        const int row = by_rows ? i / COLUMNS : i % rows, column = by_rows ? i % COLUMNS : i / rows;
        values[i] = rank * 100 + (row - below) * 10 + column;
        wanted[i] = row < below ? (rank - ranks[1]) * 100 + (OWNED - 1) * 10 + column : values[i];
    }
    MPIX_GpuHalo halo;
    void *field = buffer(sizeof values);
    OK(create(&asked, &halo));
    copy_now(field, values, sizeof values);
    OK(MPIX_GpuHalo_gather(halo, &field));
    EXPECT_BYTES(field, wanted, sizeof wanted);
}

/* All ranks but the last have a good ring. */
static int create_ring(int entries, int peer, int count, MPI_Aint index)
{
    const bool odd = rank == size - 1;
    MPIX_GpuHalo halo = MPIX_GPU_HALO_NULL;
    const int status = MPIX_GpuHalo_create_indexed(
        odd ? entries : 2, (int[]){odd ? peer : previous, next}, (int[]){odd ? count : 1, 0},
        (MPI_Aint[]){odd ? index : 0, 0}, (int[]){0, 1}, (MPI_Aint[]){1}, MPI_INT, 1, MPI_INFO_NULL,
        QUEUE, &halo);
    assert_true((status == MPI_SUCCESS) == (halo != MPIX_GPU_HALO_NULL));
    return status;
}

TEST(bad_lists_fail_on_every_rank)
{
    FAILS(create_ring(-1, previous, 1, 0), MPI_ERR_COUNT, "-1");
    FAILS(create_ring(2, size, 1, 0), MPI_ERR_RANK, "ranks[0]");
    FAILS(create_ring(2, previous, -3, 0), MPI_ERR_COUNT, "owned_counts[0] is -3");
    FAILS(create_ring(2, previous, 1, -2), MPI_ERR_ARG, "owned_indices[0]");
    FAILS(create_ring(2, previous, 1, INT64_MAX), MPI_ERR_COUNT, "more than memory");
    FAILS(create_ring(2, previous, 2, 0), MPI_ERR_ARG, "has 2 owned cells");
    FAILS(create_ring(1, previous, 1, 0), MPI_ERR_ARG, "has 0 ghosts");
    OK(create_ring(2, previous, 1, 0));
}

TEST(a_bad_call_changes_nothing)
{
    reopen_as_grid(2, 3, MPI_INFO_NULL);
    grid self = small_grid(), freed = small_grid();
    MPIX_GpuHalo stale = freed.halo;
    grid_destroy(&freed);
    grid_fill(&self, 0);
    FAILS(MPIX_GpuHalo_gather(stale, self.fields), MPI_ERR_REQUEST, "freed");
    FAILS(MPIX_GpuHalo_wait(MPIX_GPU_HALO_NULL), MPI_ERR_REQUEST, "NULL");
    FAILS(MPIX_GpuHalo_free(&stale), MPI_ERR_REQUEST, "freed");
    FAILS(MPIX_GpuHalo_free(NULL), MPI_ERR_ARG, "null");
    FAILS(MPIX_GpuHalo_gather(self.halo, NULL), MPI_ERR_ARG, "fields");
    FAILS(MPIX_GpuHalo_scatter(self.halo, self.fields, MPI_OP_NULL), MPI_ERR_OP, NULL);
    if (on_gpu()) {
        FAILS(MPIX_GpuHalo_gather(self.halo,
                                  (void *[]){buffer(2 * MIB) + 2 * MIB - 40, self.fields[1]}),
              MPI_ERR_BUFFER, "ends");
        const wish good = good_wish();
        harness_capture(stream);
        FAILS(create(&good, &stale), MPI_ERR_UNSUPPORTED_OPERATION, "once before");
        FAILS(MPIX_GpuHalo_free(&self.halo), MPI_ERR_UNSUPPORTED_OPERATION, "capture");
        harness_graph_free(stream, harness_capture_end(stream));
    }
    OK(MPIX_GpuHalo_wait(self.halo));
    OK(MPIX_GpuHalo_start_gather(self.halo, self.fields));
    FAILS(MPIX_GpuHalo_scatter(self.halo, self.fields, MPI_SUM), MPI_ERR_REQUEST, "active");
    OK(MPIX_GpuHalo_wait(self.halo));
    grid_check(&self, 0, MPI_OP_NULL);
    grid_destroy(&self);
}

static void reopen_impatient(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "timeout", rank == 0 ? "1.5" : "60");
    reopen_as_grid(2, 3, info);
    MPI_Info_free(&info);
}

TEST(a_neighbour_that_never_starts_is_named)
{
    if (size == 1)
        skip();
    reopen_impatient();
    const wish good = good_wish();
    MPIX_GpuHalo halo;
    void *field = buffer(KIB);
    OK(create(&good, &halo));
    if (rank == 0) {
        for (int i = 0; i < 20; i++)
            OK(MPIX_GpuHalo_scatter(halo, &field, MPI_SUM));
        FAILS(MPIX_GpuQueue_wait(QUEUE), MPI_ERR_OTHER, "in a halo's receive from rank");
        FAILS(MPIX_GpuHalo_gather(halo, &field), MPI_ERR_OTHER, "has failed");
    }
    barrier();
    OK(MPIX_GpuHalo_free(&halo));
    FAILS(create(&good, &halo), MPI_ERR_OTHER,
          rank ? "has failed or been freed on rank" : "timeout");
    barrier();
    OK(MPIX_GpuQueue_free(&QUEUE));
}

TEST(a_creation_that_the_others_join_too_late_times_out)
{
    if (size == 1)
        skip();
    reopen_impatient();
    const wish good = good_wish();
    MPIX_GpuHalo halo;
    if (rank == 0)
        FAILS(create(&good, &halo), MPI_ERR_OTHER, "timeout after 1.5 s");
    barrier();
    FAILS(create(&good, &halo), MPI_ERR_OTHER, "create a halo");
    barrier();
    OK(MPIX_GpuQueue_free(&QUEUE));
}

/* Rank 0 fills its first memory with pairs of its own, and cannot get more. */
TEST(a_rank_without_memory_fails_the_creation_on_all)
{
    enum { MOST = 4000 };
    if (on_gpu())
        skip();
    MPIX_GpuRequest *requests = host_memory(MOST * sizeof(MPIX_GpuRequest));
    char *data = buffer_of(HARNESS_PAGEABLE, MIB);
    struct rlimit usual;
    int made = 0;
    /* A lazy queue must have its first memory before the limit falls. */
    OK(MPIX_GpuQueue_connect(QUEUE, 0, NULL));
    getrlimit(RLIMIT_FSIZE, &usual);
    void (*handler)(int) = signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){rank ? usual.rlim_cur : MIB, usual.rlim_max});
    for (MPI_Count bytes = 4 * KIB; rank == 0 && bytes; made += 2) {
        assert_true(made < MOST / 2);
        OK(MPIX_GpuSend_init(data, bytes, MPI_BYTE, 0, made, QUEUE, &requests[made]));
        OK(MPIX_GpuRecv_init(data, bytes, MPI_BYTE, 0, made, QUEUE, &requests[made + 1]));
        bytes /= MPIX_GpuMatchall(2, &requests[made]) == MPI_SUCCESS ? 1 : 2;
    }
    for (int i = 0; rank == 0 && i < 20; i++, made++) {
        OK(MPIX_GpuSend_init(NULL, 0, MPI_BYTE, 0, made, QUEUE, &requests[made]));
        OK(MPIX_GpuImatchall(1, &requests[made]));
    }
    FAILS(create_ring(2, previous, 1, 0), MPI_ERR_NO_MEM, "memory");
    setrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, handler);
    OK(create_ring(2, previous, 1, 0));
    free(requests);
}

GROUP(halo_errors, CASE(a_bad_grid_fails_on_every_rank),
      CASE(grids_that_disagree_fail_on_every_rank),
      CASE(ranks_may_differ_in_order_and_in_the_ghosts_that_they_never_get),
      CASE(bad_lists_fail_on_every_rank), CASE(a_bad_call_changes_nothing),
      CASE(a_neighbour_that_never_starts_is_named),
      CASE(a_creation_that_the_others_join_too_late_times_out),
      CASE(a_rank_without_memory_fails_the_creation_on_all));
