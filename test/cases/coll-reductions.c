/* The collectives that reduce, compared with plain MPI's. */
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <string.h>

#include "collective-buffers.h"
#include "forms.h"

enum reduction { REDUCE, ALLREDUCE, REDUCE_SCATTER, SCAN, EXSCAN, UNEVEN_SCATTER, REDUCTIONS };
enum { SIGNED = 1, UNSIGNED = 2, REAL = 4, COMPLEX = 8, TRUTH = 16, BYTE = 32, PAIR = 64 };
enum { INTEGER = SIGNED | UNSIGNED, GUARD = 64 };

typedef struct number {
    MPI_Datatype type;
    unsigned family;
    unsigned value; /* a pair's family */
    size_t bytes;   /* of that, or of each part of a complex number */
} number;

typedef struct operation {
    MPI_Op op;
    unsigned families;
} operation;

static int list_numbers(number all[])
{
#define IS(type, family, c)                                                                        \
    {                                                                                              \
        type, family, family, sizeof(c)                                                            \
    }
    const number known[] = {IS(MPI_SIGNED_CHAR, SIGNED, char),
                            IS(MPI_SHORT, SIGNED, short),
                            IS(MPI_INT, SIGNED, int),
                            IS(MPI_LONG, SIGNED, long),
                            IS(MPI_LONG_LONG, SIGNED, long long),
                            IS(MPI_INT8_T, SIGNED, int8_t),
                            IS(MPI_INT16_T, SIGNED, int16_t),
                            IS(MPI_INT32_T, SIGNED, int32_t),
                            IS(MPI_INT64_T, SIGNED, int64_t),
                            IS(MPI_UNSIGNED_CHAR, UNSIGNED, char),
                            IS(MPI_UNSIGNED_SHORT, UNSIGNED, short),
                            IS(MPI_UNSIGNED, UNSIGNED, int),
                            IS(MPI_UNSIGNED_LONG, UNSIGNED, long),
                            IS(MPI_UNSIGNED_LONG_LONG, UNSIGNED, long long),
                            IS(MPI_UINT8_T, UNSIGNED, int8_t),
                            IS(MPI_UINT16_T, UNSIGNED, int16_t),
                            IS(MPI_UINT32_T, UNSIGNED, int32_t),
                            IS(MPI_UINT64_T, UNSIGNED, int64_t),
                            IS(MPI_FLOAT, REAL, float),
                            IS(MPI_DOUBLE, REAL, double),
                            IS(MPI_C_BOOL, TRUTH, bool),
                            IS(MPI_BYTE, BYTE, char),
                            {MPI_C_FLOAT_COMPLEX, COMPLEX, REAL, sizeof(float)},
                            {MPI_C_DOUBLE_COMPLEX, COMPLEX, REAL, sizeof(double)},
                            {MPI_FLOAT_INT, PAIR, REAL, sizeof(float)},
                            {MPI_DOUBLE_INT, PAIR, REAL, sizeof(double)},
                            {MPI_SHORT_INT, PAIR, SIGNED, sizeof(short)},
                            {MPI_2INT, PAIR, SIGNED, sizeof(int)},
                            {MPI_LONG_INT, PAIR, SIGNED, sizeof(long)},
                            /* These three are only for the host. */
                            IS(MPI_LONG_DOUBLE, REAL, long double),
                            {MPI_C_LONG_DOUBLE_COMPLEX, COMPLEX, REAL, sizeof(long double)},
                            {MPI_LONG_DOUBLE_INT, PAIR, REAL, sizeof(long double)}};
    memcpy(all, known, sizeof known);
    return COUNT_OF(known) - (on_gpu() ? 3 : 0);
}

static void put(char *to, unsigned family, size_t bytes, long long value)
{
    const float narrow = (float)value;
    const double wide = (double)value;
    const long double longest = value;
    memcpy(to,
           family != REAL           ? (const void *)&value
           : bytes == sizeof narrow ? (const void *)&narrow
           : bytes == sizeof wide   ? (const void *)&wide
                                    : &longest,
           bytes);
}

static long double get_real(const char *from, size_t bytes)
{
    union {
        float narrow;
        double wide;
        long double longest;
    } value;
    memcpy(&value, from, bytes);
    return bytes == sizeof(float)    ? value.narrow
           : bytes == sizeof(double) ? value.wide
                                     : value.longest;
}

static size_t extent_of(MPI_Datatype type)
{
    MPI_Aint low, extent;
    MPI_Type_get_extent(type, &low, &extent);
    return (size_t)extent;
}

/* Small whole numbers, with which no order of the operations overflows or rounds. MPIs differ in
 * those. */
static void draw_element(uint64_t *seed, const number *is, MPI_Op op, char *to)
{
    const size_t half = extent_of(is->type) / 2;
    const long long most = is->family == TRUTH || (op == MPI_PROD && rank > 2) ? 1 : 3;
    const long long least = is->value & (SIGNED | REAL) ? -most : 0;
    for (int part = 0; part <= (is->family == COMPLEX); part++)
        put(to + part * half, is->value, is->bytes,
            least + (long long)draw(seed, (uint64_t)(most - least + 1)));
    if (is->family == PAIR)
        put(to + half, SIGNED, sizeof(int), (long long)draw(seed, 7) - 3);
}

/* Padding is not compared, and a zero may have either sign. */
static void expect_element(const number *is, const char *seen, const char *wanted)
{
    const size_t half = extent_of(is->type) / 2;
    for (size_t at = 0; at <= (is->family == COMPLEX ? half : 0); at += half + !half)
        if (is->value == REAL)
            assert_true(get_real(seen + at, is->bytes) == get_real(wanted + at, is->bytes));
        else
            assert_memory_equal(seen, wanted, is->bytes);
    if (is->family == PAIR)
        assert_memory_equal(seen + half, wanted + half, sizeof(int));
}

/* A rank's part of a result. In an uneven scatter the ranks get all, none and half of the count. */
static int share_of(enum reduction way, int count, int owner)
{
    return way != UNEVEN_SCATTER || owner % 3 == 0 ? count : owner % 3 == 1 ? 0 : count / 2;
}

/* The elements of the input before that rank's part. */
static size_t count_before(enum reduction way, int count, int owner)
{
    size_t before = 0;
    for (int each = 0; each < owner && (way == REDUCE_SCATTER || way == UNEVEN_SCATTER); each++)
        before += (size_t)share_of(way, count, each);
    return before;
}

static bool has_result(enum reduction way, int root)
{
    return way == REDUCE ? rank == root : way != EXSCAN || rank > 0;
}

static int reduce_ours(form *how, enum reduction way, const void *in, void *out, int count,
                       MPI_Datatype type, MPI_Op op, int root)
{
    int shares[MOST_RANKS];
    MPI_Count large_shares[MOST_RANKS];
    for (int each = 0; each < size; each++)
        large_shares[each] = shares[each] = share_of(way, count, each);
    return way == REDUCE           ? IN_FORM(how, Reduce, Ireduce, , in, out, count, type, op, root)
           : way == ALLREDUCE      ? IN_FORM(how, Allreduce, Iallreduce, , in, out, count, type, op)
           : way == REDUCE_SCATTER ? IN_FORM(how, Reduce_scatter_block, Ireduce_scatter_block, , in,
                                             out, count, type, op)
           : way == SCAN           ? IN_FORM(how, Scan, Iscan, , in, out, count, type, op)
           : way == EXSCAN         ? IN_FORM(how, Exscan, Iexscan, , in, out, count, type, op)
           : rank % 2
               ? IN_FORM(how, Reduce_scatter, Ireduce_scatter, , in, out, shares, type, op)
               : IN_FORM(how, Reduce_scatter, Ireduce_scatter, _c, in, out, large_shares, type, op);
}

static void reduce_theirs(enum reduction way, const void *in, void *out, int count,
                          MPI_Datatype type, MPI_Op op, int root)
{
    MPI_Request request;
    MPI_Comm comm = MPI_COMM_WORLD;
    int shares[MOST_RANKS];
    for (int each = 0; each < size; each++)
        shares[each] = share_of(way, count, each);
    OK(way == REDUCE           ? MPI_Ireduce(in, out, count, type, op, root, comm, &request)
       : way == ALLREDUCE      ? MPI_Iallreduce(in, out, count, type, op, comm, &request)
       : way == REDUCE_SCATTER ? MPI_Ireduce_scatter_block(in, out, count, type, op, comm, &request)
       : way == SCAN           ? MPI_Iscan(in, out, count, type, op, comm, &request)
       : way == EXSCAN         ? MPI_Iexscan(in, out, count, type, op, comm, &request)
                               : MPI_Ireduce_scatter(in, out, shares, type, op, comm, &request));
    harness_await(&request, MPI_STATUS_IGNORE);
}

static void compare_with_mpi(uint64_t *seed, const number *is, MPI_Op op, enum reduction way,
                             size_t wanted)
{
    const int root = (int)draw(seed, (uint64_t)size);
    const bool repeats = draw(seed, 3), receives = has_result(way, root),
               in_place = !repeats && (receives || way == EXSCAN);
    form how = draw_form(seed, repeats);
    const size_t extent = extent_of(is->type), count = (wanted + extent - 1) / extent;
    const size_t total =
        count_before(way, (int)count, size - 1) + (size_t)share_of(way, (int)count, size - 1);
    uint64_t own_seed = draw(seed, UINT32_MAX) * MOST_RANKS + (uint64_t)rank;
    const size_t start = GUARD + draw(&own_seed, 3) * (extent > 8 && is->bytes == 8 ? 8 : extent);
    const size_t bytes = start + total * extent + GUARD;
    char *input = host_memory(bytes), *output = host_memory(bytes), *seen = host_memory(bytes);
    for (size_t i = 0; i < total; i++)
        draw_element(&own_seed, is, op, input + start + i * extent);
    memset(output, 'x', bytes);
    if (in_place)
        memcpy(output + start, input + start, total * extent);
    mirrored in = mirrored_create(draw_memory(&own_seed), input, bytes);
    mirrored out = mirrored_create(draw_memory(&own_seed), output, bytes);

    OK(reduce_ours(&how, way, in_place ? MPI_IN_PLACE : in.ours + start,
                   receives || in_place ? out.ours + start : NULL, (int)count, is->type, op, root));
    form_run(&how);
    reduce_theirs(way, input + start, output + start, (int)count, is->type, op, root);
    form_free(&how);
    copy_now(seen, out.ours, bytes);
    const size_t end = start + (receives ? (size_t)share_of(way, (int)count, rank) * extent : 0);
    for (size_t at = start; at < end; at += extent)
        expect_element(is, seen + at, output + at);
    assert_memory_equal(seen, output, start);
    assert_memory_equal(seen + end, output + end, bytes - end);
    EXPECT_BYTES(in.ours, input, bytes);
    mirrored_free(&in);
    mirrored_free(&out);
    free(seen);
}

TEST(every_type_and_operation_agrees_with_plain_mpi)
{
    const operation operations[] = {{MPI_SUM, INTEGER | REAL | COMPLEX},
                                    {MPI_PROD, INTEGER | REAL | COMPLEX},
                                    {MPI_MIN, INTEGER | REAL},
                                    {MPI_MAX, INTEGER | REAL},
                                    {MPI_LAND, INTEGER | TRUTH},
                                    {MPI_LOR, INTEGER | TRUTH},
                                    {MPI_LXOR, INTEGER | TRUTH},
                                    {MPI_BAND, INTEGER | BYTE},
                                    {MPI_BOR, INTEGER | BYTE},
                                    {MPI_BXOR, INTEGER | BYTE},
                                    {MPI_MINLOC, PAIR},
                                    {MPI_MAXLOC, PAIR}};
    number numbers[64];
    uint64_t seed = setting("TEST_SEED", 1);
    for (const number *is = numbers, *end = is + list_numbers(numbers); is < end; is++)
        for (const operation *each = operations; each < operations + COUNT_OF(operations); each++)
            if (!(each->families & is->family))
                FAILS(MPIX_GpuAllreduce(NULL, NULL, 0, is->type, each->op, QUEUE), MPI_ERR_OP,
                      "is not defined");
            else
                compare_with_mpi(&seed, is, each->op, (enum reduction)draw(&seed, REDUCTIONS),
                                 1 + draw(&seed, draw(&seed, 4) ? 200 : 20 * KIB));
}

TEST(random_sums_agree_with_plain_mpi)
{
    const number numbers[] = {IS(MPI_DOUBLE, REAL, double), IS(MPI_FLOAT, REAL, float),
                              IS(MPI_SHORT, SIGNED, short)};
    for (int i = 0; i < (int)setting("TEST_PROGRAMS", 2 * (uint64_t)rounds(45)) + REDUCTIONS; i++) {
        uint64_t seed = setting("TEST_SEED", 1) + (uint64_t)i;
        const number *is = &numbers[draw(&seed, COUNT_OF(numbers))];
        const size_t many_rounds =
            (on_gpu() ? 5 * MIB : 600 * KIB) / (i >= REDUCE_SCATTER ? 3 : 1) + 24;
        compare_with_mpi(&seed, is, MPI_SUM, i % REDUCTIONS,
                         i < REDUCTIONS ? many_rounds : draw_bytes(&seed));
    }
}

/* Ranks 0 and 1 give a value each, and the others the operation's neutral one. */
static void expect_result(MPI_Datatype type, MPI_Op op, size_t bytes, const void *values)
{
    char *data = buffer(bytes);
    copy_now(data, (const char *)values + (rank < 2 ? rank : 2) * bytes, bytes);
    OK(MPIX_GpuAllreduce(MPI_IN_PLACE, data, 1, type, op, QUEUE));
    EXPECT_BYTES(data, (const char *)values + 3 * bytes, bytes);
}

#define EXPECT_RESULT(c, type, op, ...) expect_result(type, op, sizeof(c), (const c[]){__VA_ARGS__})

TEST(the_ends_of_each_range_are_right)
{
    NEED(size > 1);
    EXPECT_RESULT(uint8_t, MPI_UINT8_T, MPI_MAX, 200, 100, 0, 200);
    EXPECT_RESULT(uint64_t, MPI_UINT64_T, MPI_MIN, UINT64_MAX - 1, 5, UINT64_MAX, 5);
    EXPECT_RESULT(int8_t, MPI_INT8_T, MPI_MIN, -128, 127, 127, -128);
    EXPECT_RESULT(uint16_t, MPI_UINT16_T, MPI_SUM, 65535, 2, 0, 1);
    EXPECT_RESULT(int64_t, MPI_INT64_T, MPI_PROD, -3000000000, 3000000000, 1, -9000000000000000000);
    EXPECT_RESULT(int64_t, MPI_INT64_T, MPI_LAND, INT64_C(1) << 40, 2, 1, 1);
    EXPECT_RESULT(float, MPI_FLOAT, MPI_SUM, FLT_TRUE_MIN, FLT_TRUE_MIN, 0, 2 * FLT_TRUE_MIN);
    EXPECT_RESULT(float, MPI_FLOAT, MPI_PROD, 0.1F, 0.3F, 1, 0.1F * 0.3F);
    EXPECT_RESULT(double, MPI_DOUBLE, MPI_MAX, -INFINITY, -DBL_MAX, -INFINITY, -DBL_MAX);
    EXPECT_RESULT(MPI_Aint, MPI_AINT, MPI_SUM, -7, 3, 0, -4);
    MPI_Datatype three;
    MPI_Type_contiguous(3, MPI_INT, &three);
    MPI_Type_commit(&three);
    expect_result(three, MPI_SUM, 3 * sizeof(int),
                  (const int[]){1, 2, 3, 10, 20, 30, 0, 0, 0, 11, 22, 33});
    MPI_Type_free(&three);
}

TEST(the_shares_of_a_scatter_count_whole_runs)
{
    MPI_Datatype three;
    MPI_Type_contiguous(3, MPI_INT, &three);
    MPI_Type_commit(&three);
    int values[3 * 2 * MOST_RANKS], wanted[3 * 2];
    const size_t before = 3 * count_before(UNEVEN_SCATTER, 2, rank);
    for (int i = 0; i < COUNT_OF(values); i++)
        values[i] = i;
    for (int i = 0; i < COUNT_OF(wanted); i++)
        wanted[i] = size * ((int)before + i);
    char *in = buffer(sizeof values), *out = buffer(sizeof wanted);
    copy_now(in, values, sizeof values);
    OK(reduce_ours(&(form){0}, UNEVEN_SCATTER, in, out, 2, three, MPI_SUM, 0));
    EXPECT_BYTES(out, wanted, 3 * sizeof(int) * (size_t)share_of(UNEVEN_SCATTER, 2, rank));
    MPI_Type_free(&three);
}

static void expect_same_bits(size_t count)
{
    const size_t bytes = count * sizeof(double);
    double *values = host_memory(bytes), *first = host_memory(bytes);
    uint64_t seed = (uint64_t)rank + 1;
    char *in = buffer(bytes), *out = buffer(bytes);
    for (size_t i = 0; i < count; i++)
        values[i] = ((double)draw(&seed, 1000001) - 500000) / 7 * (double)(1 << draw(&seed, 30));
    copy_now(in, values, bytes);
    for (int run = 0; run < 3; run++) {
        MPI_Request request;
        harness_delay(stream, run % size == rank ? 2000 : 0);
        OK(MPIX_GpuAllreduce(in, out, (MPI_Count)count / 2, MPI_C_DOUBLE_COMPLEX, MPI_PROD, QUEUE));
        OK(MPIX_GpuAllreduce(MPI_IN_PLACE, out, (MPI_Count)count / 2, MPI_DOUBLE, MPI_SUM, QUEUE));
        if (run == 0) {
            copy_now(first, out, bytes);
            MPI_Ibcast(first, (int)count, MPI_DOUBLE, 0, MPI_COMM_WORLD, &request);
            harness_await(&request, MPI_STATUS_IGNORE);
        }
        EXPECT_BYTES(out, first, bytes);
    }
    free(values);
    free(first);
}

TEST(results_are_the_same_bits_on_every_rank_and_run)
{
    expect_same_bits(100);
    expect_same_bits(20000);
}

TEST(results_are_the_same_bits_on_a_host_and_a_gpu)
{
    NEED(on_gpu() && size > 1);
    reopen_with_odd_ranks_on_hosts();
    expect_same_bits(100);
    FAILS(MPIX_GpuAllreduce(NULL, NULL, 0, MPI_LONG_DOUBLE, MPI_SUM, QUEUE), MPI_ERR_TYPE,
          "long double");
}

/* An element is x -> ax + b, with a gap between the two. */
static void compose(void *in, void *inout, int *count,
                    MPI_Datatype *type) /* NOLINT(readability-non-const-parameter) */
{
    (void)type;
    const unsigned *left = in;
    unsigned *right = inout;
    for (int i = 0; i < 3 * *count; i += 3) {
        right[i + 2] = left[i] * right[i + 2] + left[i + 2];
        right[i] *= left[i];
    }
}

static void compose_all(form how, enum reduction way, int count, MPI_Datatype type, MPI_Op op)
{
    const size_t words = 3 * (size_t)count * (size_t)size, bytes = (words + 1) * sizeof(unsigned);
    unsigned *in = host_memory(bytes), *out = host_memory(bytes), *wanted = host_memory(bytes);
    for (size_t i = 0; i < words; i++)
        in[i] = (unsigned)(2 * (i + (size_t)rank * 7) + 3);
    char *ours_in = buffer(bytes), *ours_out = buffer(bytes);
    copy_now(ours_in, in, bytes);
    copy_now(ours_out, out, bytes);
    OK(reduce_ours(&how, way, ours_in, ours_out, count, type, op, size - 1));
    form_run(&how);
    form_free(&how);
    copy_now(out, ours_out, bytes);
    const int ranks = way == SCAN ? rank + 1 : way == EXSCAN ? rank : size;
    for (size_t i = 0; i < 3 * (size_t)share_of(way, count, rank) && has_result(way, size - 1);
         i += 3) {
        const size_t at = i + 3 * count_before(way, count, rank);
        wanted[i] = 1;
        for (size_t each = 0; each < (size_t)ranks; each++) {
            wanted[i + 2] += wanted[i] * (unsigned)(2 * (at + 2 + each * 7) + 3);
            wanted[i] *= (unsigned)(2 * (at + each * 7) + 3);
        }
    }
    assert_memory_equal(out, wanted, bytes);
    free(in);
    free(out);
    free(wanted);
}

TEST(a_user_defined_operation_keeps_the_ranks_order)
{
    MPI_Op op;
    MPI_Datatype type;
    MPI_Op_create(compose, 0, &op);
    MPI_Type_vector(2, 1, 2, MPI_UNSIGNED, &type);
    MPI_Type_commit(&type);
    for (enum reduction way = 0; way < REDUCTIONS; way++)
        for (form how = {.repeats = true}; how.kind < FORMS; how.kind++)
            compose_all(how, way, (way + how.kind) % 2 ? 5 : 10001, type, op);
    if (on_gpu()) {
        char *data = buffer(3 * sizeof(unsigned));
        harness_capture(stream);
        FAILS(MPIX_GpuAllreduce(MPI_IN_PLACE, data, 1, type, op, QUEUE),
              MPI_ERR_UNSUPPORTED_OPERATION, "user-defined");
        harness_graph_free(stream, harness_capture_end(stream));
    }
    MPI_Type_free(&type);
    MPI_Op_free(&op);
}

static void put_nan(char *to, size_t bytes)
{
    const float narrow = NAN;
    const double wide = NAN;
    const long double longest = NAN;
    memcpy(to,
           bytes == sizeof narrow ? (const void *)&narrow
           : bytes == sizeof wide ? (const void *)&wide
                                  : &longest,
           bytes);
}

/* Element i has its NaN on rank i % (size + 1), so some have none. */
static void expect_nans(const number *is, bool least, int count)
{
    const size_t extent = extent_of(is->type), bytes = (size_t)count * extent;
    const bool located = is->family == PAIR;
    char *values = host_memory(bytes), *data = buffer(bytes);
    for (int i = 0; i < count; i++) {
        char *element = values + (size_t)i * extent;
        put(element, REAL, is->bytes, 10 * (long long)(size - rank));
        if (i % (size + 1) == rank)
            put_nan(element, is->bytes);
        if (located)
            put(element + extent / 2, SIGNED, sizeof(int), rank);
    }
    copy_now(data, values, bytes);
    OK(MPIX_GpuAllreduce(MPI_IN_PLACE, data, count, is->type,
                         located ? (least ? MPI_MINLOC : MPI_MAXLOC) : (least ? MPI_MIN : MPI_MAX),
                         QUEUE));
    copy_now(values, data, bytes);
    for (int i = 0; i < count; i++) {
        const char *element = values + (size_t)i * extent;
        const long double value = get_real(element, is->bytes);
        const bool has_nan = i % (size + 1) < size;
        const int winner = has_nan ? i % (size + 1) : least ? size - 1 : 0;
        assert_true(has_nan ? isnan(value) : value == 10 * (size - winner));
        if (located)
            assert_memory_equal(element + extent / 2, &winner, sizeof winner);
    }
    free(values);
}

TEST(a_nan_wins_a_minimum_or_maximum_whichever_rank_has_it)
{
    number numbers[64];
    for (const number *is = numbers, *end = is + list_numbers(numbers); is < end; is++)
        for (int least = 0; is->value == REAL && is->family != COMPLEX && least < 2; least++) {
            expect_nans(is, least, size + 1);
            expect_nans(is, least, 5001);
        }
}

/* A host queue's threads trap what the thread that made it traps. */
TEST(a_reduction_does_no_arithmetic_past_its_count)
{
    enum { MOST = 8192 };
    NEED(!on_gpu() && feenableexcept(FE_INVALID | FE_OVERFLOW) >= 0);
    reopen_with("name", "trapping");
    fedisableexcept(FE_INVALID | FE_OVERFLOW);
    double *values = (double *)buffer(MOST * sizeof(double));
    for (int count = 1; count < MOST; count = 2 * count + 1) {
        for (int i = 0; i < MOST; i++)
            values[i] = DBL_MAX;
        OK(MPIX_GpuAllreduce(MPI_IN_PLACE, values, count + 1, MPI_DOUBLE, MPI_MIN, QUEUE));
        OK(MPIX_GpuQueue_wait(QUEUE));
        for (int i = 0; i < count; i++)
            values[i] = 1;
        OK(MPIX_GpuAllreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_SUM, QUEUE));
        OK(MPIX_GpuQueue_wait(QUEUE));
        assert_true(values[count - 1] == size && values[count] == DBL_MAX);
    }
    values[0] = rank ? 1 : DBL_MAX;
    OK(MPIX_GpuAllreduce(MPI_IN_PLACE, values, 1, MPI_DOUBLE, MPI_PROD, QUEUE));
    OK(MPIX_GpuQueue_wait(QUEUE));
    assert_true(values[0] == DBL_MAX);
}

GROUP(coll_reductions, CASE(every_type_and_operation_agrees_with_plain_mpi),
      CASE(random_sums_agree_with_plain_mpi), CASE(the_ends_of_each_range_are_right),
      CASE(the_shares_of_a_scatter_count_whole_runs),
      CASE(results_are_the_same_bits_on_every_rank_and_run),
      CASE(results_are_the_same_bits_on_a_host_and_a_gpu),
      CASE(a_user_defined_operation_keeps_the_ranks_order),
      CASE(a_nan_wins_a_minimum_or_maximum_whichever_rank_has_it),
      CASE(a_reduction_does_no_arithmetic_past_its_count));
