/* The second half of a halo's scatter. Ghosts from several neighbours may belong to one cell, and a
 * sum must not depend on which came first. So they are received into an inbox, and then one thread
 * for each number of an owned cell combines them, in the plan's order. */
#ifndef MG_KERNEL_PERSISTENT_HALO_MERGE_H
#define MG_KERNEL_PERSISTENT_HALO_MERGE_H

#include "kernel/abi/layout.h"
#include "kernel/arch/arch.h"

/* Little-endian, at any alignment. */
MG_FN uint64_t mg_bits_load(const char *from, uint32_t bytes)
{
    if (bytes == sizeof(uint64_t) && (uintptr_t)from % sizeof(uint64_t) == 0)
        return mg_load_user(from);
    if (bytes == sizeof(uint32_t) && (uintptr_t)from % sizeof(uint32_t) == 0)
        return mg_load_user32(from);
    uint64_t bits = 0;
    for (uint32_t i = 0; i < bytes; i++)
        bits |= (uint64_t)(unsigned char)from[i] << 8 * i;
    return bits;
}

MG_FN void mg_bits_store(char *to, uint32_t bytes, uint64_t bits)
{
    if (bytes == sizeof(uint64_t) && (uintptr_t)to % sizeof(uint64_t) == 0)
        mg_store_user(to, bits);
    else if (bytes == sizeof(uint32_t) && (uintptr_t)to % sizeof(uint32_t) == 0)
        mg_store_user32(to, (uint32_t)bits);
    else
        for (uint32_t i = 0; i < bytes; i++)
            to[i] = (char)(bits >> 8 * i);
}

#define MG_REDUCE(reduction, one, other)                                                           \
    ((reduction) == MG_SUM                                         ? (one) + (other)               \
     : ((reduction) == MG_MIN ? (other) < (one) : (other) > (one)) ? (other)                       \
                                                                   : (one))

#define MG_IS_NAN(real) ((real) != (real))

/* A NaN wins a minimum or a maximum, on whichever side it is. It is looked for first, since `<` on
 * a NaN raises the invalid exception, which a program may trap. */
#define MG_REDUCE_REALS(reduction, one, other)                                                     \
    ((reduction) != MG_SUM && (MG_IS_NAN(one) || MG_IS_NAN(other))                                 \
         ? (MG_IS_NAN(one) ? (one) : (other))                                                      \
         : MG_REDUCE(reduction, one, other))

/* NOLINTBEGIN(bugprone-macro-parentheses): `type` is a type */
#define MG_REDUCE_IN_PLACE(type, reduction, into, from)                                            \
    do {                                                                                           \
        type values[2];                                                                            \
        memcpy(&values[0], into, sizeof(type));                                                    \
        memcpy(&values[1], from, sizeof(type));                                                    \
        values[0] = MG_REDUCE_REALS(reduction, values[0], values[1]);                              \
        memcpy(into, &values[0], sizeof(type));                                                    \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

/* For numbers of up to 8 bytes. */
MG_FN uint64_t mg_bits_reduce(mg_number number, unsigned reduction, uint64_t one, uint64_t other)
{
    if (reduction == MG_REPLACE)
        return other;
    if (number.kind == MG_SIGNED || number.kind == MG_UNSIGNED) {
        /* With its sign bit flipped, a signed number compares as an unsigned one. */
        const uint64_t flip = (uint64_t)(number.kind == MG_SIGNED && reduction != MG_SUM)
                              << (8 * number.bytes - 1) % 64;
        return MG_REDUCE(reduction, one ^ flip, other ^ flip) ^ flip;
    }
    if (number.bytes == sizeof(float))
        MG_REDUCE_IN_PLACE(float, reduction, &one, &other);
    else
        MG_REDUCE_IN_PLACE(double, reduction, &one, &other);
    return one;
}

/* The host refuses to do arithmetic with these on a GPU. */
MG_FN void mg_long_double_reduce(unsigned reduction, char *into, const char *from, uint32_t bytes)
{
#ifndef MG_ON_GPU
    if (reduction != MG_REPLACE) {
        MG_REDUCE_IN_PLACE(long double, reduction, into, from);
        return;
    }
#endif
    for (uint32_t i = 0; reduction == MG_REPLACE && i < bytes; i++)
        into[i] = from[i];
}

MG_FN void mg_merge_number(const mg_merge *merge, unsigned reduction, char *field_base,
                           uint64_t field, uint64_t target, uint64_t within)
{
    const uint32_t bytes = merge->number.bytes, end = merge->ends[target + 1];
    const bool is_long = bytes > sizeof(uint64_t);
    char *own = field_base + merge->offsets[target] + within * bytes;
    uint64_t bits = is_long ? 0 : mg_bits_load(own, bytes);
    for (uint32_t i = merge->ends[target]; i < end; i++) {
        const uint64_t cell = merge->sources[i].cell + field * merge->sources[i].stride;
        const char *ghost = merge->inbox + (cell * merge->numbers.value + within) * bytes;
        if (MG_RARELY(is_long))
            mg_long_double_reduce(reduction, own, ghost, bytes);
        else
            bits = mg_bits_reduce(merge->number, reduction, bits, mg_bits_load(ghost, bytes));
    }
    if (!is_long)
        mg_bits_store(own, bytes, bits);
}

MG_FN void mg_merge_numbers(mg_merge merge, unsigned reduction, char *const *fields,
                            uint64_t thread, uint64_t threads)
{
    const uint64_t count = merge.fields * merge.targets.value * merge.numbers.value;
    for (uint64_t index = thread; index < count; index += threads) {
        uint64_t within = index, target = mg_divide(&within, merge.numbers);
        const uint64_t field = mg_divide(&target, merge.targets);
        mg_merge_number(&merge, reduction, fields[field], field, target, within);
    }
}

MG_FN void mg_run_merge(mg_thread_group group, const mg_launch *launch)
{
    const mg_merge merge = *launch->head.merge;
    mg_await_stream(launch);
    if (!mg_load_relaxed(&launch->head.dev->head.failed))
        mg_merge_numbers(merge, launch->head.reduction, launch->fields,
                         (uint64_t)mg_block_index(group) * mg_threads(group) + mg_thread(group),
                         (uint64_t)launch->head.blocks * mg_threads(group));
}

#endif
