/* Half precision in reductions, scatters and messages, compared with arithmetic in double. */
#include <math.h>
#include <string.h>

#include "grid.h"

typedef struct format {
    MPI_Datatype type;
    int fraction_bits;
} format;

enum { SIGN = 0x8000, FLOAT16_FRACTION = 10, BFLOAT16_FRACTION = 7, MOST_FORMATS = 3, GUARD = 8 };

static int list_formats(format all[MOST_FORMATS])
{
    int count = 0;
    all[count++] = (format){MPIX_GPU_FLOAT16, FLOAT16_FRACTION};
    all[count++] = (format){MPIX_GPU_BFLOAT16, BFLOAT16_FRACTION};
#ifdef MPIX_C_FLOAT16
    if (MPIX_C_FLOAT16 != MPI_DATATYPE_NULL)
        all[count++] = (format){MPIX_C_FLOAT16, FLOAT16_FRACTION};
#endif
    return count;
}

/* MPICH 4.0 gives no extent to a type that is derived from its own half precision. */
static int longest_run(format is)
{
    return is.type == MPIX_GPU_FLOAT16 || is.type == MPIX_GPU_BFLOAT16 ? 3 : 1;
}

static int infinity_of(format is)
{
    return (SIGN - 1) >> is.fraction_bits << is.fraction_bits;
}

static int bias_of(format is)
{
    return (SIGN - 1) >> is.fraction_bits >> 1;
}

/* The bits of infinity give the first number that is too large. */
static double magnitude(format is, int bits)
{
    const int exponent = bits >> is.fraction_bits, one = 1 << is.fraction_bits;
    return ldexp(bits % one + (exponent ? one : 0),
                 exponent + !exponent - bias_of(is) - is.fraction_bits);
}

static double value_of(format is, uint16_t bits)
{
    const int rest = bits % SIGN, infinity = infinity_of(is);
    const double value = rest > infinity ? NAN : rest == infinity ? INFINITY : magnitude(is, rest);
    return bits & SIGN ? -value : value;
}

/* The nearest number of the format, or the even one of two. */
static double rounded(format is, double value)
{
    if (!isfinite(value) || value == 0)
        return value;
    const int exponent = ilogb(value), least = 1 - bias_of(is);
    const int step = (exponent > least ? exponent : least) - is.fraction_bits;
    const double near = ldexp(nearbyint(ldexp(value, -step)), step);
    return fabs(near) < magnitude(is, infinity_of(is)) ? near : copysign(INFINITY, value);
}

static double combine(MPI_Op op, double one, double other)
{
    if (op == MPI_REPLACE)
        return other;
    if (op == MPI_SUM || isnan(one) || isnan(other))
        return one + other;
    return op == MPI_PROD ? one * other : op == MPI_MIN ? fmin(one, other) : fmax(one, other);
}

static void expect_rounded(format is, uint16_t seen, double exact, size_t index)
{
    const double value = value_of(is, seen), wanted = rounded(is, exact);
    if (value != wanted && !(isnan(value) && isnan(wanted)))
        harness_die("on rank %d, number %zu with %d bits of fraction is %a, not %a from %a", rank,
                    index, is.fraction_bits, value, wanted, exact);
}

/* What the ranks put into one reduction. */
typedef struct inputs {
    format is;
    MPI_Op op;
    uint64_t seed;
    /* Otherwise two ranks have a number and the rest a neutral one, since a sum across nodes is
     * rounded more than once, and a longer product is not exact as a float. */
    bool from_all;
} inputs;

/* The exponents at one index are so close that a sum of floats is exact in any order. They may be
 * those of subnormal numbers, or so large that a sum overflows. */
static uint16_t input_of(const inputs *self, int owner, size_t index)
{
    const format is = self->is;
    uint64_t shared = self->seed * 1000003 + index;
    draw(&shared, 2);
    uint64_t own = shared + (uint64_t)owner * 0x9e3779b97f4a7c15;
    const int infinity = infinity_of(is), one = bias_of(is) << is.fraction_bits;
    const int place = (int)draw(&shared, 8), first = (int)draw(&shared, (uint64_t)size);
    const bool has_number = self->from_all || owner == first || owner == (first + 1) % size;
    if (!has_number && (self->op == MPI_SUM || self->op == MPI_PROD))
        return (uint16_t)(self->op == MPI_PROD ? one : 0);
    draw(&own, 2);
    const int sign = draw(&own, 2) ? SIGN : 0, span = 4 << is.fraction_bits;
    if (place == 0 && !draw(&own, 2))
        return (uint16_t)(sign | (infinity + (draw(&own, 4) ? 0 : 1 + (int)draw(&own, 127))));
    /* Three sums of the largest bfloat16 may overflow a float in one order and not in another. */
    const bool may_overflow = !self->from_all || is.fraction_bits == FLOAT16_FRACTION;
    const int low = place == 1 ? 0 : place == 2 && may_overflow ? infinity - span : one - span / 2;
    return (uint16_t)(sign | (low + (int)draw(&own, (uint64_t)span)));
}

enum reduction { ALLREDUCE, REDUCE, EVEN_SCATTER, UNEVEN_SCATTER, SCAN, EXSCAN, REDUCTIONS };

typedef struct call {
    enum reduction way;
    inputs from;
    int count, run; /* the elements, and the numbers in each */
    bool in_place, in_graph;
} call;

static int share_of(const call *self, int owner)
{
    return self->way == UNEVEN_SCATTER ? self->count * (owner % 3) / 2 + !owner : self->count;
}

/* The numbers of the input before that rank's part of the result. */
static size_t numbers_before(const call *self, int owner)
{
    size_t before = 0;
    for (int each = 0; each < owner && (self->way == EVEN_SCATTER || self->way == UNEVEN_SCATTER);
         each++)
        before += (size_t)share_of(self, each) * (size_t)self->run;
    return before;
}

static int enqueue(const call *self, const void *in, void *out, MPI_Datatype type, int shares[])
{
    const MPI_Op op = self->from.op;
    switch (self->way) {
    case ALLREDUCE:
        return MPIX_GpuAllreduce(in, out, self->count, type, op, QUEUE);
    case REDUCE:
        return MPIX_GpuReduce(in, out, self->count, type, op, size - 1, QUEUE);
    case EVEN_SCATTER:
        return MPIX_GpuReduce_scatter_block(in, out, self->count, type, op, QUEUE);
    case UNEVEN_SCATTER:
        return MPIX_GpuReduce_scatter(in, out, shares, type, op, QUEUE);
    default:
        return (self->way == SCAN ? MPIX_GpuScan : MPIX_GpuExscan)(in, out, self->count, type, op,
                                                                   QUEUE);
    }
}

/* A capture comes after a plain call, which has set up all that the call needs. */
static void run(const call *self, const uint16_t values[], size_t bytes, char *in, char *out)
{
    MPI_Datatype type;
    int *shares = host_memory((size_t)size * sizeof *shares);
    for (int owner = 0; owner < size; owner++)
        shares[owner] = share_of(self, owner);
    MPI_Type_contiguous(self->run, self->from.is.type, &type);
    MPI_Type_commit(&type);
    for (int captures = 0; captures <= self->in_graph; captures++) {
        copy_now(in, values, bytes);
        copy_now(out, values, bytes);
        if (captures)
            harness_capture(stream);
        OK(enqueue(self, self->in_place ? MPI_IN_PLACE : in, out,
                   self->run > 1 ? type : self->from.is.type, shares));
        if (captures) {
            void *graph = harness_capture_end(stream);
            harness_replay(stream, graph);
            EXPECT_DATA();
            harness_graph_free(stream, graph);
        }
    }
    MPI_Type_free(&type);
    free(shares);
}

static void reduce_and_check(call self)
{
    const bool has_result = self.way == REDUCE ? rank == size - 1 : self.way != EXSCAN || rank;
    const int owners = self.way == SCAN ? rank + 1 : self.way == EXSCAN ? rank : size;
    const size_t share = (size_t)share_of(&self, rank) * (size_t)self.run;
    const size_t all = numbers_before(&self, size) ? numbers_before(&self, size) : share;
    const size_t bytes = (all + GUARD) * sizeof(uint16_t), before = numbers_before(&self, rank);
    uint16_t *values = host_memory(bytes), *seen = host_memory(bytes);
    char *in = alloc_memory(HARNESS_NATIVE, bytes), *out = alloc_memory(HARNESS_NATIVE, bytes);
    for (size_t i = 0; i < all + GUARD; i++)
        values[i] = input_of(&self.from, rank, i);
    self.in_place &= self.way != REDUCE || has_result;
    run(&self, values, bytes, in, out);
    copy_now(seen, out, bytes);
    for (size_t i = 0; has_result && i < share; i++) {
        double exact = value_of(self.from.is, input_of(&self.from, 0, before + i));
        for (int owner = 1; owner < owners; owner++)
            exact = combine(self.from.op, exact,
                            value_of(self.from.is, input_of(&self.from, owner, before + i)));
        expect_rounded(self.from.is, seen[i], exact, i);
    }
    const size_t written = self.in_place ? all : has_result ? share : 0;
    assert_memory_equal(seen + written, values + written, bytes - written * sizeof *seen);
    EXPECT_BYTES(in, values, bytes);
    free_memory(HARNESS_NATIVE, in);
    free_memory(HARNESS_NATIVE, out);
    free(values);
    free(seen);
}

/* The first calls are sums of each kind, in each class of size. */
TEST(every_reduction_is_made_in_float_and_rounded_once)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_SUM, MPI_MIN, MPI_MAX, MPI_PROD};
    const int most[] = {60, 3000, 140000};
    format formats[MOST_FORMATS];
    const int format_count = list_formats(formats), sums = COUNT_OF(most) * REDUCTIONS;
    uint64_t seed = setting("TEST_SEED", 1) * 100 + (uint64_t)size;
    for (int i = 0; i < sums + (int)setting("TEST_PROGRAMS", (uint64_t)rounds(100)); i++) {
        call self = {(enum reduction)(i % REDUCTIONS), .in_place = draw(&seed, 2)};
        const MPI_Op op = ops[i < sums ? 0 : draw(&seed, COUNT_OF(ops))];
        const int longest = most[i < sums ? i / REDUCTIONS : i % 29 ? (int)draw(&seed, 2) : 2];
        const bool scatters = self.way == EVEN_SCATTER || self.way == UNEVEN_SCATTER;
        self.from = (inputs){formats[draw(&seed, (uint64_t)format_count)], op, (uint64_t)i,
                             op != MPI_PROD && !has_network()};
        self.run = draw(&seed, 3) ? 1 : longest_run(self.from.is);
        self.count = (longest - (int)draw(&seed, (uint64_t)longest / (i < sums ? 20 : 1))) /
                         self.run / (scatters ? size : 1) +
                     1;
        self.in_graph = draw(&seed, 2) && on_gpu();
        reduce_and_check(self);
    }
}

/* Rank 0 has the first number, and the last rank the second. */
TEST(sums_at_the_edges_of_the_formats_have_the_known_bits)
{
    enum { SUMS = 9 };
    static const uint16_t known[][SUMS][3] = {
        {{0x3c00, 0x1000, 0x3c00}, /* a tie, rounded down to the even number */
         {0x3c01, 0x1000, 0x3c02}, /* and up */
         {0x3c00, 0x1001, 0x3c01},
         {0x7bff, 0x4bff, 0x7bff},
         {0x7bff, 0x4c00, 0x7c00}, /* a tie with infinity */
         {0x0001, 0x0001, 0x0002},
         {0x03ff, 0x0001, 0x0400},
         {0x0400, 0x8001, 0x03ff},
         {0xfc00, 0x7bff, 0xfc00}},
        {{0x3f80, 0x3b80, 0x3f80},
         {0x3f81, 0x3b80, 0x3f82},
         {0x3f80, 0x3b81, 0x3f81},
         {0x7f7f, 0x7aff, 0x7f7f},
         {0x7f7f, 0x7b00, 0x7f80},
         {0x0001, 0x0001, 0x0002},
         {0x007f, 0x0001, 0x0080},
         {0x0080, 0x8001, 0x007f},
         {0xff80, 0x7f7f, 0xff80}}};
    NEED(size > 1);
    uint16_t values[SUMS], wanted[SUMS];
    char *memory = buffer(sizeof values);
    for (int is = 0; is < COUNT_OF(known); is++) {
        for (int i = 0; i < SUMS; i++) {
            values[i] = rank == 0 || rank == size - 1 ? known[is][i][rank > 0] : 0;
            wanted[i] = known[is][i][2];
        }
        copy_now(memory, values, sizeof values);
        OK(MPIX_GpuAllreduce(MPI_IN_PLACE, memory, SUMS, is ? MPIX_GPU_BFLOAT16 : MPIX_GPU_FLOAT16,
                             MPI_SUM, QUEUE));
        EXPECT_BYTES(memory, wanted, sizeof wanted);
    }
}

enum { ROWS = 4, COLUMNS = 501 };

/* Row 0 is owned, and the next rank's other rows are all its ghosts. */
static MPIX_GpuHalo ring_of_rows(format is)
{
    const int run = longest_run(is), owned = COLUMNS / run, ghosts = (ROWS - 1) * owned;
    MPI_Aint indices[2][(ROWS - 1) * COLUMNS] = {0};
    MPI_Datatype cell;
    MPIX_GpuHalo halo;
    for (int i = 0; i < ghosts; i++) {
        indices[0][i] = i % owned;
        indices[1][i] = owned + i;
    }
    MPI_Type_contiguous(run, is.type, &cell);
    OK(MPIX_GpuHalo_create_indexed(2, (int[]){next, previous}, (int[]){ghosts, 0}, indices[0],
                                   (int[]){0, ghosts}, indices[1], run > 1 ? cell : is.type, 1,
                                   MPI_INFO_NULL, QUEUE, &halo));
    MPI_Type_free(&cell);
    return halo;
}

static void scatter_and_check(inputs from, enum halo_way way)
{
    uint16_t values[ROWS][COLUMNS], seen[ROWS][COLUMNS];
    MPIX_GpuHalo halo = ring_of_rows(from.is);
    for (int i = 0; i < ROWS * COLUMNS; i++)
        values[i % ROWS][i / ROWS] = input_of(&from, rank * ROWS + i % ROWS, (size_t)i / ROWS);
    void *field = buffer(sizeof values);
    copy_now(field, values, sizeof values);
    halo_exchange(halo, &field, from.op, way);
    copy_now(seen, field, sizeof seen);
    for (size_t i = 0; i < COLUMNS; i++) {
        double exact = value_of(from.is, values[0][i]);
        for (int ghost = 1; ghost < ROWS; ghost++)
            exact =
                combine(from.op, exact, value_of(from.is, input_of(&from, next * ROWS + ghost, i)));
        expect_rounded(from.is, seen[0][i], exact, i);
    }
    assert_memory_equal(seen[1], values[1], sizeof seen - sizeof seen[0]);
    OK(MPIX_GpuHalo_free(&halo));
}

TEST(a_scatter_is_made_in_float_and_rounded_once)
{
    const MPI_Op ops[] = {MPI_SUM, MPI_MIN, MPI_MAX, MPI_REPLACE};
    format formats[MOST_FORMATS];
    for (int is = list_formats(formats); is--;)
        for (int i = 0; i < COUNT_OF(ops); i++)
            scatter_and_check((inputs){formats[is], ops[i], (uint64_t)i, true},
                              (enum halo_way)((3 * is + i) % HALO_WAYS));
}

TEST(messages_keep_every_bit_also_in_derived_types)
{
    enum { NUMBERS = 1 << 16 };
    uint16_t *values = host_memory(NUMBERS * sizeof *values);
    char *out = buffer(NUMBERS * sizeof *values), *in = buffer(NUMBERS * sizeof *values);
    format formats[MOST_FORMATS];
    for (int is = list_formats(formats); is--;) {
        MPI_Datatype backwards, type = formats[is].type;
        if (longest_run(formats[is]) == 1)
            continue;
        MPI_Type_create_hvector(NUMBERS, 1, -(MPI_Aint)sizeof *values, type, &backwards);
        MPI_Type_commit(&backwards);
        for (int i = 0; i < NUMBERS; i++)
            values[i] = (uint16_t)(i + rank + is);
        copy_now(out, values, NUMBERS * sizeof *values);
        OK(MPIX_GpuSendrecv(out + (NUMBERS - 1) * sizeof *values, 1, backwards, next, 0, in,
                            NUMBERS, type, previous, 0, QUEUE, MPI_STATUS_IGNORE));
        for (int i = 0; i < NUMBERS; i++)
            values[i] = (uint16_t)(NUMBERS - 1 - i + previous + is);
        EXPECT_BYTES(in, values, NUMBERS * sizeof *values);
        MPI_Type_free(&backwards);
    }
    free(values);
}

TEST(operations_on_bits_and_mixed_kinds_are_refused)
{
    const MPI_Op ops[] = {MPI_BAND, MPI_BXOR, MPI_LOR, MPI_MAXLOC};
    char *memory = buffer(8);
    harness_fill(stream, memory, 8, 1);
    for (int i = 0; i < COUNT_OF(ops); i++) {
        FAILS(MPIX_GpuAllreduce(MPI_IN_PLACE, memory, 2, MPIX_GPU_FLOAT16, ops[i], QUEUE),
              MPI_ERR_OP, "MPIX_GPU_FLOAT16");
        FAILS(MPIX_GpuScan(MPI_IN_PLACE, memory, 2, MPIX_GPU_BFLOAT16, ops[i], QUEUE), MPI_ERR_OP,
              "MPIX_GPU_BFLOAT16");
    }
    MPI_Datatype mixed;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 2},
                           (MPI_Datatype[]){MPIX_GPU_FLOAT16, MPIX_GPU_BFLOAT16}, &mixed);
    MPI_Type_commit(&mixed);
    FAILS(MPIX_GpuAllreduce(MPI_IN_PLACE, memory, 2, mixed, MPI_SUM, QUEUE), MPI_ERR_TYPE,
          "one kind of number");
    MPI_Type_free(&mixed);
    MPIX_GpuHalo halo;
    if (size > 1)
        FAILS(MPIX_GpuHalo_create_indexed(0, NULL, NULL, NULL, NULL, NULL,
                                          rank ? MPIX_GPU_FLOAT16 : MPIX_GPU_BFLOAT16, 1,
                                          MPI_INFO_NULL, QUEUE, &halo),
              MPI_ERR_TYPE, "kind of number");
    harness_check(stream, memory, 8, 1, 0);
}

GROUP(halves, CASE(every_reduction_is_made_in_float_and_rounded_once),
      CASE(sums_at_the_edges_of_the_formats_have_the_known_bits),
      CASE(a_scatter_is_made_in_float_and_rounded_once),
      CASE(messages_keep_every_bit_also_in_derived_types),
      CASE(operations_on_bits_and_mixed_kinds_are_refused));
