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
    const bool widens = mg_is_half(merge->number) && reduction != MG_REPLACE;
    const mg_number wide = {MG_REAL, sizeof(float)};
    uint64_t bits = is_long ? 0 : mg_bits_load(own, bytes);
    if (MG_RARELY(widens))
        bits = mg_half_widen(merge->number.kind, (uint16_t)bits);
    for (uint32_t i = merge->ends[target]; i < end; i++) {
        const uint64_t cell = merge->sources[i].cell + field * merge->sources[i].stride;
        const char *ghost = merge->inbox + (cell * merge->numbers.value + within) * bytes;
        if (MG_RARELY(is_long))
            mg_reduce_long_double(reduction, own, own, ghost, bytes);
        else if (MG_RARELY(widens))
            bits = mg_reduce_number(
                reduction, wide, bits,
                mg_half_widen(merge->number.kind, (uint16_t)mg_bits_load(ghost, bytes)));
        else
            bits = mg_reduce_number(reduction, merge->number, bits, mg_bits_load(ghost, bytes));
    }
    if (!is_long)
        mg_bits_store(own, bytes,
                      widens ? mg_half_round(merge->number.kind, (uint32_t)bits) : bits);
}

/* `merge` is the first, which the caller has loaded. Each merge begins with the thread after the
 * one that had the last number of the merge before. A null field is left out. */
MG_FN void mg_merge_numbers(const mg_launch_head *head, mg_merge merge, char *const *fields,
                            uint64_t thread, uint64_t threads)
{
    for (uint32_t next = 1;; merge = head->merges[next++]) {
        const uint64_t count = merge.fields * merge.targets.value * merge.numbers.value;
        for (; thread < count; thread += threads) {
            uint64_t within = thread, target = mg_divide(&within, merge.numbers);
            const uint64_t field = mg_divide(&target, merge.targets);
            char *base = fields[merge.first_field + field];
            if (base)
                mg_merge_number(&merge, head->reduction, base, field, target, within);
        }
        if (!MG_RARELY(next < head->count))
            return;
        thread -= count;
    }
}
