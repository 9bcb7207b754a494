/* Reductions of 16-byte units. The size of every element that a GPU reduces divides 16, so a thread
 * needs no other thread's data. */
#pragma once

#include "kernel/prims/ll.h"
#include "kernel/prims/reduce.h"

/* Calls `loop` with the element type as a constant first argument. */
#define MG_WITH_ELEMENT(how, loop, ...)                                                            \
    (mg_element_of(how) == MG_DOUBLE  ? loop(MG_DOUBLE, __VA_ARGS__)                               \
     : mg_element_of(how) == MG_FLOAT ? loop(MG_FLOAT, __VA_ARGS__)                                \
     : mg_element_of(how) == MG_INT64 ? loop(MG_INT64, __VA_ARGS__)                                \
     : mg_element_of(how) == MG_INT32 ? loop(MG_INT32, __VA_ARGS__)                                \
     : mg_element_of(how) == MG_HALF  ? loop(MG_HALF, __VA_ARGS__)                                 \
                                      : loop(MG_OTHER_ELEMENT, __VA_ARGS__))

MG_FN uint64_t mg_low_bytes(uint64_t bits, uint32_t bytes)
{
    return bytes < sizeof bits ? bits & ((UINT64_C(1) << 8 * bytes) - 1) : bits;
}

MG_FN uint64_t mg_reduce_word(unsigned reduction, mg_number number, uint64_t one, uint64_t other)
{
    uint64_t word = 0;
    for (uint32_t shift = 0; shift < 64; shift += 8 * number.bytes) {
        const uint64_t result =
            mg_reduce_number(reduction, number, mg_low_bytes(one >> shift, number.bytes),
                             mg_low_bytes(other >> shift, number.bytes));
        word |= mg_low_bytes(result, number.bytes) << shift;
    }
    return word;
}

MG_FN mg_vec mg_reduce_numbers(unsigned reduction, mg_number number, mg_vec one, mg_vec other)
{
    const mg_vec unit = {mg_reduce_word(reduction, number, one.low, other.low),
                         mg_reduce_word(reduction, number, one.high, other.high)};
    return unit;
}

/* Whether an element's two parts depend on each other: a value and its index, or the factors of a
 * complex product. */
MG_FN bool mg_reduces_parts(mg_arithmetic how)
{
    return how.index.bytes || (how.number.kind == MG_COMPLEX && how.reduction == MG_PROD);
}

/* One such element, with each part in a word. The product of two floats is exact as a double. */
MG_FN mg_vec mg_reduce_parts(mg_arithmetic how, mg_vec one, mg_vec other)
{
    const uint32_t bytes = how.number.bytes;
    if (how.reduction == MG_PROD && bytes == sizeof(float)) {
        const double a = mg_as_float(one.low), b = mg_as_float(one.high);
        const double c = mg_as_float(other.low), d = mg_as_float(other.high);
        const mg_vec product = {mg_float_bits((float)(a * c - b * d)),
                                mg_float_bits((float)(a * d + b * c))};
        return product;
    }
    if (how.reduction == MG_PROD) {
        const double a = mg_as_double(one.low), b = mg_as_double(one.high);
        const double c = mg_as_double(other.low), d = mg_as_double(other.high);
        const mg_vec product = {mg_double_bits(a * c - b * d), mg_double_bits(a * d + b * c)};
        return product;
    }
    const bool minimum = how.reduction == MG_MINLOC;
    const uint64_t mine = mg_low_bytes(one.low, bytes), theirs = mg_low_bytes(other.low, bytes);
    const bool loses = mg_number_loses(how.number, minimum, mine, theirs) ||
                       (!mg_number_loses(how.number, minimum, theirs, mine) &&
                        mg_number_loses(how.index, true, mg_low_bytes(one.high, how.index.bytes),
                                        mg_low_bytes(other.high, how.index.bytes)));
    /* A choice between whole structs would put both on an AMD GPU's stack. */
    const mg_vec winner = {loses ? other.low : one.low, loses ? other.high : one.high};
    return winner;
}

MG_FN uint64_t mg_reduce_short_parts(mg_arithmetic how, uint64_t one, uint64_t other)
{
    const mg_vec mine = {(uint32_t)one, one >> 32}, theirs = {(uint32_t)other, other >> 32};
    const mg_vec result = mg_reduce_parts(how, mine, theirs);
    return mg_join((uint32_t)result.low, (uint32_t)result.high);
}

MG_COLD mg_vec mg_reduce_any_unit(mg_arithmetic how, mg_vec one, mg_vec other)
{
    if (!mg_reduces_parts(how))
        return mg_reduce_numbers(how.reduction, how.number, one, other);
    if (how.number.bytes == sizeof(uint64_t))
        return mg_reduce_parts(how, one, other);
    const mg_vec unit = {mg_reduce_short_parts(how, one.low, other.low),
                         mg_reduce_short_parts(how, one.high, other.high)};
    return unit;
}

/* `element` is a constant. `one` is from the lower ranks. */
MG_FN mg_vec mg_reduce_unit(enum mg_element element, mg_arithmetic how, mg_vec one, mg_vec other)
{
    if (element == MG_OTHER_ELEMENT)
        return mg_reduce_any_unit(how, one, other);
    const mg_number number = {element <= MG_FLOAT            ? (uint32_t)MG_REAL
                              : how.number.kind == MG_SIGNED ? (uint32_t)MG_SIGNED
                                                             : (uint32_t)MG_UNSIGNED,
                              element == MG_DOUBLE || element == MG_INT64 ? 8U : 4U};
    return how.reduction == MG_SUM   ? mg_reduce_numbers(MG_SUM, number, one, other)
           : how.reduction == MG_MAX ? mg_reduce_numbers(MG_MAX, number, one, other)
                                     : mg_reduce_numbers(MG_MIN, number, one, other);
}

/* The reduction so far of one unit. Only half precision, which it holds as floats, needs `more`. */
typedef struct mg_partial {
    mg_vec unit, more;
} mg_partial;

MG_FN uint64_t mg_two_halves_widen(uint32_t kind, uint64_t bits)
{
    return mg_join(mg_half_widen(kind, (uint16_t)bits),
                   mg_half_widen(kind, (uint16_t)(bits >> 16)));
}

MG_FN uint32_t mg_two_halves_round(uint32_t kind, uint64_t floats)
{
#ifdef MG_ROUNDS_BFLOAT16
    if (kind == MG_BFLOAT16)
        return mg_bfloat16_round_two(floats);
#endif
    return mg_half_round(kind, (uint32_t)floats) |
           (uint32_t)mg_half_round(kind, (uint32_t)(floats >> 32)) << 16;
}

MG_FN mg_partial mg_unit_widen(uint32_t kind, mg_vec unit)
{
    const mg_partial wide = {
        {mg_two_halves_widen(kind, unit.low), mg_two_halves_widen(kind, unit.low >> 32)},
        {mg_two_halves_widen(kind, unit.high), mg_two_halves_widen(kind, unit.high >> 32)}};
    return wide;
}

MG_FN mg_vec mg_unit_round(uint32_t kind, mg_partial wide)
{
    const mg_vec unit = {mg_join(mg_two_halves_round(kind, wide.unit.low),
                                 mg_two_halves_round(kind, wide.unit.high)),
                         mg_join(mg_two_halves_round(kind, wide.more.low),
                                 mg_two_halves_round(kind, wide.more.high))};
    return unit;
}

/* Adds the next rank's unit, or begins with the `first`. */
MG_FN void mg_partial_add(enum mg_element element, mg_arithmetic how, mg_partial *partial,
                          mg_vec unit, bool first)
{
    if (element != MG_HALF) {
        partial->unit = first ? unit : mg_reduce_unit(element, how, partial->unit, unit);
        return;
    }
    const mg_partial wide = how.number.kind == MG_BFLOAT16 ? mg_unit_widen(MG_BFLOAT16, unit)
                                                           : mg_unit_widen(MG_FLOAT16, unit);
    const mg_arithmetic floats = {how.reduction, {MG_REAL, sizeof(float)}, {0, 0}};
    if (first) {
        *partial = wide;
    } else if (MG_RARELY(how.reduction != MG_SUM)) {
        partial->unit = mg_reduce_any_unit(floats, partial->unit, wide.unit);
        partial->more = mg_reduce_any_unit(floats, partial->more, wide.more);
    } else {
        partial->unit = mg_reduce_numbers(MG_SUM, floats.number, partial->unit, wide.unit);
        partial->more = mg_reduce_numbers(MG_SUM, floats.number, partial->more, wide.more);
    }
}

MG_FN mg_vec mg_partial_result(enum mg_element element, mg_arithmetic how, mg_partial partial)
{
    if (element != MG_HALF)
        return partial.unit;
    return how.number.kind == MG_BFLOAT16 ? mg_unit_round(MG_BFLOAT16, partial)
                                          : mg_unit_round(MG_FLOAT16, partial);
}

/* The members whose loads a thread has in flight at once. */
enum { MG_TEAM_DEPTH = 4 };

/* Gives the flat buffer with a member's vector. It is a constant, so the compiler inlines it. */
typedef mg_cursor mg_inbox_of(const void *context, uint32_t member);

/* Reduces vectors that arrive as LL lines, all with one flag. Returns whether this thread has
 * missed a line; the call can then be repeated. */
MG_FN bool mg_ll_reduce(enum mg_element element, mg_thread_group group, mg_arithmetic how,
                        uint32_t members, mg_inbox_of *inbox_of, const void *context, char *out,
                        uint32_t bytes)
{
    const uint32_t flag = inbox_of(context, 0).flag;
    bool missed = false;
    for (uint32_t at = mg_thread(group) * MG_UNIT_BYTES; at < bytes;
         at += mg_threads(group) * MG_UNIT_BYTES) {
        const uint32_t low = at / MG_WORD_BYTES, high = low + (bytes - at > MG_WORD_BYTES);
        mg_partial partial = {{0, 0}, {0, 0}};
        for (uint32_t first = 0; first < members; first += MG_TEAM_DEPTH) {
            mg_vec lows[MG_TEAM_DEPTH], highs[MG_TEAM_DEPTH];
            MG_UNROLL
            for (uint32_t i = 0; i < MG_TEAM_DEPTH; i++) {
                const mg_cursor data = inbox_of(context, first + i < members ? first + i : first);
                lows[i] = mg_load_vec(mg_ll_line(data, low));
                highs[i] = mg_load_vec(mg_ll_line(data, high));
            }
            MG_UNROLL
            for (uint32_t i = 0; i < MG_TEAM_DEPTH; i++)
                missed |= !mg_ll_has_flag(lows[i], flag) || !mg_ll_has_flag(highs[i], flag);
            if (missed)
                return true;
            MG_UNROLL
            for (uint32_t i = 0; i < MG_TEAM_DEPTH; i++) {
                const mg_vec unit = {mg_ll_data(lows[i]), mg_ll_data(highs[i])};
                if (first + i < members)
                    mg_partial_add(element, how, &partial, unit, first + i == 0);
            }
        }
        mg_unit_store(out + at, bytes - at, mg_partial_result(element, how, partial));
    }
    return false;
}
