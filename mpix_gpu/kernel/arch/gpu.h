/* arch.h for a GPU. cuda.h or hip.h gives the memory orderings, the clock, and these:
 * - mg_drain comes before a barrier, so that the barrier covers this thread's accesses.
 * - mg_sleep_briefly takes about a quarter of a microsecond.
 * - mg_warp_lanes gives the lanes that make a warp's call together, and mg_warp_any is their
 * mg_any.
 * - mg_load_unit and mg_store_unit make up mg_copy. */
#pragma once

#ifdef __HIP__
#include "kernel/arch/hip.h"
#else
#include "kernel/arch/cuda.h"
#endif

#define MG_UNROLL _Pragma("unroll")
#define MG_ROLLED _Pragma("unroll 1")

enum { MG_QUICK_POLLS = 2048, MG_POLLS_PER_CLOCK_READ = 64, MG_MAX_TURNS = 1 };

#ifdef MG_IN_PROGRAM
#include "kernel/arch/user_group.h"
#else
#include "kernel/arch/block_group.h"
#endif

MG_FN uint32_t mg_turns(mg_thread_group, uint32_t)
{
    return 1;
}

MG_FN void mg_fence_system(void)
{
    __threadfence_system();
}

MG_FN void mg_fence_device(void)
{
    __threadfence();
}

MG_FN void mg_relax(uint32_t polls)
{
    if (polls > MG_QUICK_POLLS)
        mg_sleep_briefly();
}

MG_FN uint32_t mg_count_bits(uint64_t bits)
{
    return (uint32_t)__popcll(bits);
}

/* With 8 loads in flight for each thread, half of the SMs saturate the memory. The long loop has no
 * conditions and the short one starts from zeros: otherwise the compiler spills the data. */
template <typename Unit>
MG_FN void mg_copy_units(mg_thread_group group, Unit *to, const Unit *from, uint64_t count)
{
    enum { LONG = 8, SHORT = 4 };
    const uint32_t thread = mg_thread(group), threads = mg_threads(group);
    to += thread;
    from += thread;
    for (; count >= LONG * threads; count -= LONG * threads) {
        Unit units[LONG];
        MG_UNROLL
        for (uint32_t i = 0; i < LONG; i++, from += threads)
            units[i] = mg_load_unit(from);
        MG_UNROLL
        for (uint32_t i = 0; i < LONG; i++, to += threads)
            mg_store_unit(to, units[i]);
    }
    for (int32_t left = (int32_t)count - (int32_t)thread; left > 0; left -= SHORT * threads) {
        Unit units[SHORT] = {};
        MG_UNROLL
        for (uint32_t i = 0; i < SHORT; i++, from += threads)
            if ((int32_t)(i * threads) < left)
                units[i] = mg_load_unit(from);
        MG_UNROLL
        for (uint32_t i = 0; i < SHORT; i++, to += threads)
            if ((int32_t)(i * threads) < left)
                mg_store_unit(to, units[i]);
    }
}

/* For two addresses that are equal modulo the unit's size. */
template <typename Unit>
MG_FN void mg_copy_as(mg_thread_group group, char *to, const char *from, uint64_t bytes)
{
    const uint64_t head = mg_min(bytes, -(uintptr_t)to % sizeof(Unit));
    const uint64_t units = (bytes - head) / sizeof(Unit);
    const uint64_t tail = head + units * sizeof(Unit);
    for (uint64_t i = mg_thread(group); i < head; i += mg_threads(group))
        to[i] = mg_load_unit(from + i);
    mg_copy_units(group, (Unit *)(to + head), (const Unit *)(from + head), units);
    for (uint64_t i = tail + mg_thread(group); i < bytes; i += mg_threads(group))
        to[i] = mg_load_unit(from + i);
}

MG_COLD void mg_copy_unaligned(mg_thread_group group, char *to, const char *from, uint64_t bytes)
{
    const uintptr_t skew = (uintptr_t)to ^ (uintptr_t)from;
    if (skew % 16 == 0)
        mg_copy_as<uint4>(group, to, from, bytes);
    else if (skew % 8 == 0)
        mg_copy_as<unsigned long long>(group, to, from, bytes);
    else if (skew % 4 == 0)
        mg_copy_as<unsigned>(group, to, from, bytes);
    else
        mg_copy_units(group, to, from, bytes);
}

MG_FN void mg_copy(mg_thread_group group, char *to, const char *from, uint64_t bytes)
{
    mg_acquire_for_copy();
    if (MG_RARELY(((uintptr_t)to | (uintptr_t)from | bytes) % 16))
        mg_copy_unaligned(group, to, from, bytes);
    else
        mg_copy_units(group, (uint4 *)to, (const uint4 *)from, bytes / 16);
}

MG_FN void mg_copy_aligned(mg_thread_group group, char *to, const char *from, uint64_t bytes)
{
    mg_acquire_for_copy();
    mg_copy_units(group, (uint4 *)to, (const uint4 *)from, bytes / 16);
}

MG_FN uint64_t mg_load_racy(const uint64_t *word)
{
    return mg_load_relaxed(word);
}

/* On a GPU, no store passes a branch that depends on a load. */
MG_FN void mg_acquire_for_stores(const uint64_t *)
{
}

MG_FN uint64_t mg_load_seq_cst(const uint64_t *word)
{
    return mg_load_relaxed(word);
}

MG_FN void mg_store_user(char *to, uint64_t value)
{
    mg_store_unit((uint64_t *)to, value);
}

MG_FN void mg_store_user32(char *to, uint32_t value)
{
    mg_store_unit((uint32_t *)to, value);
}

MG_FN void mg_or_acq_rel(uint64_t *word, uint64_t bits)
{
    __threadfence_system();
    atomicOr((unsigned long long *)word, bits);
    __threadfence();
}

MG_FN uint64_t mg_exchange_relaxed(uint64_t *word, uint64_t value)
{
    return atomicExch((unsigned long long *)word, value);
}

MG_FN uint64_t mg_increment_acq_rel(uint64_t *counter)
{
    __threadfence_system();
    const uint64_t before = atomicAdd((unsigned long long *)counter, 1);
    __threadfence();
    return before;
}

MG_FN uint32_t mg_increment_shared(uint32_t *counter)
{
    return atomicAdd(counter, 1);
}
