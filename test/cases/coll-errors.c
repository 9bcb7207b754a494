/* Collectives with bad arguments, with a rank that never calls, and with calls that differ. */
#include <string.h>

#include "collective-buffers.h"
#include "log.h"

TEST(a_bad_argument_enqueues_nothing)
{
    const sums vector = sums_create(4 * (size_t)size);
    char *in = vector.in, *out = vector.out;
    int zeros[MOST_RANKS] = {0}, negative[MOST_RANKS] = {-1};
    MPI_Datatype gaps;
    MPI_Type_vector(2, 1, 2, MPI_INT, &gaps);
    MPI_Type_commit(&gaps);
    if (rank == 0) {
        FAILS(MPIX_GpuBcast(in, 1, MPI_INT, size, QUEUE), MPI_ERR_ROOT, "the root is rank");
        FAILS(MPIX_GpuReduce(in, out, 1, MPI_INT, MPI_SUM, -1, QUEUE), MPI_ERR_ROOT, NULL);
        FAILS(MPIX_GpuBcast(in, -1, MPI_INT, 0, QUEUE), MPI_ERR_COUNT, "negative");
        FAILS(MPIX_GpuAllgather(in, INT64_MAX, MPI_INT, out, INT64_MAX, MPI_INT, QUEUE),
              MPI_ERR_COUNT, "more than memory");
        FAILS(MPIX_GpuAlltoallv(in, negative, zeros, MPI_INT, out, zeros, zeros, MPI_INT, QUEUE),
              MPI_ERR_COUNT, "negative");
        FAILS(MPIX_GpuGatherv(in, 0, MPI_INT, out, NULL, zeros, MPI_INT, 0, QUEUE), MPI_ERR_ARG,
              "null");
        FAILS(MPIX_GpuScatter(in, 1, MPI_DATATYPE_NULL, out, 1, MPI_INT, 0, QUEUE), MPI_ERR_TYPE,
              "null");
        FAILS(MPIX_GpuAllreduce(in, out, 1, MPI_DATATYPE_NULL, MPI_SUM, QUEUE), MPI_ERR_TYPE,
              "null");
        FAILS(MPIX_GpuAllreduce(in, out, 1, gaps, MPI_SUM, QUEUE), MPI_ERR_TYPE, "predefined");
        FAILS(MPIX_GpuAllreduce(in, out, 1, MPI_INT, MPI_OP_NULL, QUEUE), MPI_ERR_OP,
              "MPI_OP_NULL");
        FAILS(MPIX_GpuAllreduce(in, out, 1, MPI_INT, MPI_REPLACE, QUEUE), MPI_ERR_OP,
              "MPI_REPLACE");
        FAILS(MPIX_GpuAllreduce(in, out, 1, MPI_PACKED, MPI_BOR, QUEUE), MPI_ERR_OP, "not defined");
        FAILS(MPIX_GpuAllreduce(in, NULL, 1, MPI_INT, MPI_SUM, QUEUE), MPI_ERR_BUFFER, "null");
        FAILS(MPIX_GpuAllreduce(in, in, 1, MPI_INT, MPI_SUM, QUEUE), MPI_ERR_BUFFER,
              "MPI_IN_PLACE");
        FAILS(MPIX_GpuAllreduce(in, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, QUEUE), MPI_ERR_BUFFER,
              "MPI_IN_PLACE");
        FAILS(MPIX_GpuAllgather(in, 2, MPI_INT, out, 1, MPI_INT, QUEUE), MPI_ERR_TRUNCATE,
              "itself");
        FAILS(MPIX_GpuAllgather(in, 1, MPI_INT, out, 2, MPI_INT, QUEUE), MPI_ERR_COUNT, "itself");
        FAILS(MPIX_GpuReduce_scatter(in, out, negative, MPI_INT, MPI_SUM, QUEUE), MPI_ERR_COUNT,
              "the count for rank 0 is -1");
        FAILS(MPIX_GpuReduce_scatter(in, out, NULL, MPI_INT, MPI_SUM, QUEUE), MPI_ERR_ARG, "null");
        FAILS(MPIX_GpuScan(in, in, 1, MPI_INT, MPI_SUM, QUEUE), MPI_ERR_BUFFER, "MPI_IN_PLACE");
        FAILS(MPIX_GpuExscan(in, out, 1, MPI_INT, MPI_REPLACE, QUEUE), MPI_ERR_OP, "MPI_REPLACE");
        FAILS(MPIX_GpuBarrier(MPIX_GPU_QUEUE_NULL), MPI_ERR_COMM, "NULL");
#ifdef MPI_REAL16
        FAILS(MPIX_GpuAllreduce(in, out, 1, MPI_REAL16, MPI_SUM, QUEUE), MPI_ERR_TYPE, NULL);
#endif
        if (size > 1)
            FAILS(MPIX_GpuReduce(MPI_IN_PLACE, out, 1, MPI_INT, MPI_SUM, 1, QUEUE), MPI_ERR_BUFFER,
                  "on this rank");
        if (on_gpu())
            FAILS(MPIX_GpuBcast(in, 1 << 30, MPI_INT, 0, QUEUE), MPI_ERR_BUFFER, "allocation ends");
    }
    MPI_Type_free(&gaps);
    OK(sum_up(&vector));
    expect_sums(&vector);
}

/* At least one rank's error has the words. */
static void expect_failure(bool must_fail, const char *words)
{
    const int status = MPIX_GpuQueue_wait(QUEUE);
    int found = status != MPI_SUCCESS && strstr(MPIX_GpuLast_error(), words);
    assert_true(!must_fail || status == MPI_ERR_OTHER);
    harness_allreduce(&found, 1, MPI_INT, MPI_SUM);
    if (!found)
        EXPECT_WORDS(MPIX_GpuLast_error(), words);
    MPIX_GpuQueue_wait(QUEUE);
    MPIX_GpuQueue_free(&QUEUE);
}

TEST(a_rank_that_never_calls_is_named)
{
    NEED(size > 1);
    for (int i = 0; i < COUNT_OF(sum_counts); i++) {
        reopen_with("timeout", "0.6");
        const sums vector = sums_create(sum_counts[i]);
        barrier();
        if (rank != 0)
            OK(sum_up(&vector));
        expect_failure(rank != 0, "MPIX_GpuAllreduce's wait for rank 0 (never started");
    }
}

TEST(collectives_that_differ_fail_instead_of_mixing)
{
    NEED(size > 1);
    const char *timeout = has_network() || info_is(QUEUE, next, "push_only", "true") ? "0.6" : "0";
    for (int i = 0; i < COUNT_OF(sum_counts); i++) {
        reopen_with("timeout", timeout);
        const sums vector = sums_create(sum_counts[i]);
        barrier();
        OK(MPIX_GpuAllreduce(vector.in, vector.out, (MPI_Count)vector.count, MPI_INT,
                             rank ? MPI_SUM : MPI_MAX, QUEUE));
        expect_failure(true, "collectives differ");
    }
}

TEST(a_check_names_collectives_in_different_orders)
{
    NEED(size > 1);
    reopen_with("check", "1", "timeout", "0");
    const sums vector = sums_create(sum_counts[1]);
    OK(sum_up(&vector));
    expect_sums(&vector);
    barrier();
    OK(rank ? sum_up(&vector) : MPIX_GpuBarrier(QUEUE));
    expect_failure(true, "collectives are called in different orders: call 2 with rank");
}

GROUP(coll_errors, CASE(a_bad_argument_enqueues_nothing), CASE(a_rank_that_never_calls_is_named),
      CASE(collectives_that_differ_fail_instead_of_mixing),
      CASE(a_check_names_collectives_in_different_orders));
