/* The second half of a halo's scatter. Ghosts from several neighbours may belong to one cell, and a
 * sum must not depend on which came first. So they are received into an inbox. Then one thread for
 * each number of an owned cell reduces them, in the order of the plan. */
#pragma once

#include "kernel/abi/halo.h"
#include "kernel/prims/reduce.h"
#include "kernel/prims/unaligned.h"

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
            mg_reduce_long_double(reduction, own, own, ghost, bytes);
        else
            bits = mg_reduce_number(reduction, merge->number, bits, mg_bits_load(ghost, bytes));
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
