/* MPI's predefined operations on one number. Halos and collectives both reduce with these. */
#pragma once

#include "kernel/arch/arch.h"

/* On a host `<=` raises the invalid exception for a NaN, which a program may trap. */
#ifdef MG_ON_GPU
#define MG_AT_MOST(one, other) ((one) <= (other))
#else
#define MG_AT_MOST __builtin_islessequal
#endif

/* Whether a minimum, or else a maximum, takes `other` and not `one`. A NaN wins on either side. It
 * has no branch, so that it costs a GPU no more than a sum. */
#define MG_REAL_LOSES(minimum, one, other)                                                         \
    ((int)MG_AT_MOST(one, one) & !((minimum) ? MG_AT_MOST(one, other) : MG_AT_MOST(other, one)))

#define MG_REDUCE_REALS(reduction, one, other)                                                     \
    ((reduction) == MG_SUM                              ? (one) + (other)                          \
     : (reduction) == MG_PROD                           ? (one) * (other)                          \
     : MG_REAL_LOSES((reduction) == MG_MIN, one, other) ? (other)                                  \
                                                        : (one))

/* A number of up to 8 bytes travels in the low bits of a word. */
MG_FN float mg_as_float(uint64_t bits)
{
    const uint32_t low = (uint32_t)bits;
    float real;
    memcpy(&real, &low, sizeof real);
    return real;
}

MG_FN double mg_as_double(uint64_t bits)
{
    double real;
    memcpy(&real, &bits, sizeof real);
    return real;
}

MG_FN uint64_t mg_float_bits(float real)
{
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

MG_FN uint64_t mg_double_bits(double real)
{
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    return bits;
}

/* A number of half precision is reduced as a float, and only the result is rounded. These two take
 * and give bits. A NaN of bfloat16 becomes the one that NVIDIA's instruction gives. */
MG_FN uint32_t mg_half_widen(uint32_t kind, uint16_t half)
{
    return kind == MG_BFLOAT16 ? (uint32_t)half << 16
                               : (uint32_t)mg_float_bits(mg_float16_widen(half));
}

MG_FN uint16_t mg_half_round(uint32_t kind, uint32_t wide)
{
    if (kind != MG_BFLOAT16)
        return mg_float16_round(mg_as_float(wide));
    const bool is_nan = wide << 1 > 0xff000000U;
    return is_nan ? 0x7fff : (uint16_t)((wide + 0x7fff + (wide >> 16 & 1)) >> 16);
}

/* MG_REAL_LOSES for any number. With its sign bit flipped, a signed integer compares as an unsigned
 * one. */
MG_FN bool mg_number_loses(mg_number number, bool minimum, uint64_t one, uint64_t other)
{
    const uint64_t flip = (uint64_t)(number.kind == MG_SIGNED) << (8 * number.bytes - 1) % 64;
    if (number.kind < MG_REAL)
        return minimum ? (other ^ flip) < (one ^ flip) : (other ^ flip) > (one ^ flip);
    return number.bytes == sizeof(float)
               ? MG_REAL_LOSES(minimum, mg_as_float(one), mg_as_float(other))
               : MG_REAL_LOSES(minimum, mg_as_double(one), mg_as_double(other));
}

/* The inputs have no bits beyond the number's, but the result may. Half precision takes only
 * MG_REPLACE. */
MG_FN uint64_t mg_reduce_number(unsigned reduction, mg_number number, uint64_t one, uint64_t other)
{
    if (reduction == MG_REPLACE)
        return other;
    if (number.kind >= MG_REAL)
        return number.bytes == sizeof(float)
                   ? mg_float_bits(MG_REDUCE_REALS(reduction, mg_as_float(one), mg_as_float(other)))
                   : mg_double_bits(
                         MG_REDUCE_REALS(reduction, mg_as_double(one), mg_as_double(other)));
    switch (reduction) {
    case MG_SUM:
        return one + other;
    case MG_PROD:
        return one * other;
    case MG_LAND:
        return one && other;
    case MG_LOR:
        return one || other;
    case MG_LXOR:
        return !one != !other;
    case MG_BAND:
        return one & other;
    case MG_BOR:
        return one | other;
    case MG_BXOR:
        return one ^ other;
    default:
        return mg_number_loses(number, reduction == MG_MIN, one, other) ? other : one;
    }
}

/* The same for a long double, in memory. The host allows only MG_REPLACE on a GPU. */
MG_FN void mg_reduce_long_double(unsigned reduction, char *out, const char *one, const char *other,
                                 uint32_t bytes)
{
    for (uint32_t i = 0; reduction == MG_REPLACE && i < bytes; i++)
        out[i] = other[i];
#ifndef MG_ON_GPU
    if (reduction != MG_REPLACE) {
        long double mine, theirs;
        memcpy(&mine, one, sizeof mine);
        memcpy(&theirs, other, sizeof theirs);
        mine = MG_REDUCE_REALS(reduction, mine, theirs);
        memcpy(out, &mine, sizeof mine);
    }
#else
    (void)one;
#endif
}
