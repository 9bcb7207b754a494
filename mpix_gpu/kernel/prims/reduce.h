/* The predefined operations, on units of 16 bytes. Every element of a GPU's types divides that, so
 * a thread needs no other's data. */
#ifndef MG_KERNEL_PRIMS_REDUCE_H
#define MG_KERNEL_PRIMS_REDUCE_H

#include "kernel/persistent/halo_merge.h"
#include "kernel/prims/ll.h"

enum { MG_UNIT_BYTES = sizeof(mg_vec) };

/* These two are for a unit that is short, or lies anyhow. */
MG_COLD mg_vec mg_unit_load_slowly(const char *from, uint32_t bytes)
{
    const uint32_t low = (uint32_t)mg_min(bytes, MG_WORD_BYTES);
    const mg_vec unit = {mg_bits_load(from, low), mg_bits_load(from + low, bytes - low)};
    return unit;
}

MG_FN void mg_unit_store_slowly(char *to, uint32_t bytes, mg_vec unit)
{
    const uint32_t low = (uint32_t)mg_min(bytes, MG_WORD_BYTES);
    mg_bits_store(to, low, unit.low);
    mg_bits_store(to + low, bytes - low, unit.high);
}

/* `left` is the number of bytes from there to the buffer's end. */
MG_FN mg_vec mg_unit_load(const char *from, uint64_t left)
{
    if (MG_RARELY(left < MG_UNIT_BYTES || (uintptr_t)from % MG_UNIT_BYTES))
        return mg_unit_load_slowly(from, (uint32_t)mg_min(left, MG_UNIT_BYTES));
    return mg_load_vec((const uint64_t *)from);
}

MG_FN void mg_unit_store(char *to, uint64_t left, mg_vec unit)
{
    if (left < MG_UNIT_BYTES || (uintptr_t)to % MG_UNIT_BYTES)
        mg_unit_store_slowly(to, (uint32_t)mg_min(left, MG_UNIT_BYTES), unit);
    else
        mg_store_vec((uint64_t *)to, unit);
}

MG_FN uint64_t mg_low_bytes(uint64_t bits, uint32_t bytes)
{
    return bytes < sizeof bits ? bits & ((UINT64_C(1) << 8 * bytes) - 1) : bits;
}

/* A float is exact as a double, and so is the product of two. */
MG_FN double mg_real_of(uint64_t bits, uint32_t bytes)
{
    float narrow;
    double wide;
    memcpy(&narrow, &bits, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    return bytes == sizeof narrow ? narrow : wide;
}

MG_FN uint64_t mg_bits_of(double real, uint32_t bytes)
{
    uint64_t bits = 0;
    if (bytes == sizeof(float)) {
        const float narrow = (float)real;
        memcpy(&bits, &narrow, sizeof narrow);
    } else {
        memcpy(&bits, &real, sizeof real);
    }
    return bits;
}

/* Without its sign, a NaN's bits are above those of infinity. */
MG_FN bool mg_is_nan(mg_number number, uint64_t bits)
{
    return number.kind == MG_REAL &&
           (number.bytes == sizeof(float) ? (uint32_t)bits << 1 > 0xff000000U
                                          : bits << 1 > UINT64_C(0xffe0000000000000));
}

MG_FN bool mg_is_less(mg_number number, uint64_t one, uint64_t other)
{
    const uint64_t flip = (uint64_t)(number.kind == MG_SIGNED) << (8 * number.bytes - 1) % 64;
    return number.kind == MG_REAL ? mg_real_of(one, number.bytes) < mg_real_of(other, number.bytes)
                                  : (one ^ flip) < (other ^ flip);
}

/* The result may have bits beyond the number's. */
MG_FN uint64_t mg_numbers_combine(mg_arithmetic how, uint64_t one, uint64_t other)
{
    const uint32_t bytes = how.number.bytes;
    switch (how.reduction) {
    case MG_PROD:
        return how.number.kind == MG_REAL
                   ? mg_bits_of(mg_real_of(one, bytes) * mg_real_of(other, bytes), bytes)
                   : one * other;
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
        return mg_bits_reduce(how.number, how.reduction, one, other);
    }
}

/* An element of two halves, each in a word: a complex number, or a value and its index. */
MG_FN mg_vec mg_couples_combine(mg_arithmetic how, mg_vec one, mg_vec other)
{
    const uint32_t bytes = how.number.bytes;
    if (how.reduction == MG_PROD) {
        const double a = mg_real_of(one.low, bytes), b = mg_real_of(one.high, bytes);
        const double c = mg_real_of(other.low, bytes), d = mg_real_of(other.high, bytes);
        const mg_vec product = {mg_bits_of(a * c - b * d, bytes), mg_bits_of(a * d + b * c, bytes)};
        return product;
    }
    uint64_t mine = mg_low_bytes(one.low, bytes), theirs = mg_low_bytes(other.low, bytes);
    /* A NaN wins. So the two are compared as 0 and as bits that are 2 as a float, and about 2 as a
     * double. */
    const uint64_t two = UINT64_C(0x4000000040000000);
    const bool my_nan = mg_is_nan(how.number, mine), their_nan = mg_is_nan(how.number, theirs);
    if (my_nan || their_nan) {
        mine = my_nan == (how.reduction == MG_MAXLOC) ? two : 0;
        theirs = their_nan == (how.reduction == MG_MAXLOC) ? two : 0;
    }
    const bool less = mg_is_less(how.number, theirs, mine);
    if (less || mg_is_less(how.number, mine, theirs))
        return less == (how.reduction == MG_MINLOC) ? other : one;
    return mg_is_less(how.index, mg_low_bytes(other.high, how.index.bytes),
                      mg_low_bytes(one.high, how.index.bytes))
               ? other
               : one;
}

MG_FN bool mg_takes_couples(mg_arithmetic how)
{
    return how.index.bytes || (how.number.kind == MG_COMPLEX && how.reduction == MG_PROD);
}

MG_FN uint64_t mg_words_combine(mg_arithmetic how, uint64_t one, uint64_t other)
{
    const uint32_t bytes = how.number.bytes;
    if (mg_takes_couples(how)) {
        const mg_vec mine = {(uint32_t)one, one >> 32}, theirs = {(uint32_t)other, other >> 32};
        const mg_vec result = mg_couples_combine(how, mine, theirs);
        return mg_join((uint32_t)result.low, (uint32_t)result.high);
    }
    uint64_t word = 0;
    MG_ROLLED
    for (uint32_t shift = 0; shift < 64; shift += 8 * bytes) {
        const uint64_t result = mg_numbers_combine(how, mg_low_bytes(one >> shift, bytes),
                                                   mg_low_bytes(other >> shift, bytes));
        word |= mg_low_bytes(result, bytes) << shift;
    }
    return word;
}

MG_COLD mg_vec mg_units_combine_any(mg_arithmetic how, mg_vec one, mg_vec other)
{
    if (mg_takes_couples(how) && how.number.bytes == sizeof(uint64_t))
        return mg_couples_combine(how, one, other);
    const mg_vec unit = {mg_words_combine(how, one.low, other.low),
                         mg_words_combine(how, one.high, other.high)};
    return unit;
}

MG_FN uint64_t mg_reals_add(uint32_t bytes, uint64_t one, uint64_t other)
{
    if (bytes == sizeof(double)) {
        MG_REDUCE_IN_PLACE(double, MG_SUM, &one, &other);
        return one;
    }
    uint32_t mine[2] = {(uint32_t)one, (uint32_t)(one >> 32)};
    const uint32_t theirs[2] = {(uint32_t)other, (uint32_t)(other >> 32)};
    MG_REDUCE_IN_PLACE(float, MG_SUM, &mine[0], &theirs[0]);
    MG_REDUCE_IN_PLACE(float, MG_SUM, &mine[1], &theirs[1]);
    return mg_join(mine[0], mine[1]);
}

/* `one` is of the lower ranks. Sums of reals are what solvers need, and make no call. */
MG_FN mg_vec mg_units_combine(mg_arithmetic how, mg_vec one, mg_vec other)
{
    if (how.reduction != MG_SUM || how.number.kind < MG_REAL)
        return mg_units_combine_any(how, one, other);
    const mg_vec sum = {mg_reals_add(how.number.bytes, one.low, other.low),
                        mg_reals_add(how.number.bytes, one.high, other.high)};
    return sum;
}

#endif
