/* What gpu.h needs of an NVIDIA GPU. All that a peer sees has system scope, so the orderings hold
 * between two GPUs.
 *
 * A fence costs as much as three trips to the L2 cache, so two orderings do without one:
 * - A signal is loaded, then its data. Only volatile loads read a peer's data. They bypass the L1
 *   cache, and are issued after the signal's value has arrived.
 * - Data is read, then a credit is stored. The loaded values are used before the barrier between.
 */
#pragma once

#define MG_COLD static __device__ __noinline__ __attribute__((unused))
#define MG_COLD_OR_INLINE MG_COLD
#define MG_INLINES_COLD false

MG_FN void mg_drain(void)
{
}

#if __CUDA_ARCH__ >= 800
#define MG_ROUNDS_BFLOAT16
MG_FN uint32_t mg_bfloat16_round_two(uint64_t floats)
{
    uint32_t both;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;"
        : "=r"(both)
        : "f"(__uint_as_float((uint32_t)(floats >> 32))), "f"(__uint_as_float((uint32_t)floats)));
    return both;
}
#endif

#define MG_WARP_THREADS 32

/* A block's last warp may be short. */
MG_FN uint64_t mg_warp_lanes(const void *, uint32_t threads_from_warp)
{
    return UINT32_MAX >> (threads_from_warp < 32 ? 32 - threads_from_warp : 0);
}

MG_FN bool mg_warp_any(uint64_t lanes, bool vote)
{
    __syncwarp((uint32_t)lanes);
    return __any_sync((uint32_t)lanes, vote);
}

MG_FN void mg_sleep_briefly(void)
{
    __nanosleep(256);
}

/* With programmatic dependent launch, a kernel may start before the one ahead has ended. A kernel
 * that waits does not allow the next one that: its blocks would hold the GPU during the wait. */
MG_FN void mg_await_stream(const mg_launch *launch)
{
#if __CUDA_ARCH__ >= 900
    const bool passes_on = !(launch->head.flags & MG_LAUNCH_WAITS);
    asm volatile("griddepcontrol.wait;" ::: "memory");
    if (passes_on)
        asm volatile("griddepcontrol.launch_dependents;");
#else
    (void)launch;
#endif
}

MG_FN uint64_t mg_now(void)
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

MG_FN void mg_acquire_for_copy(void)
{
}

/* The end of a kernel has done it. */
MG_FN void mg_release_earlier_kernels(void)
{
}

#define mg_store_data mg_store_vec
#define mg_load_data mg_load_vec

MG_FN uint4 mg_load_unit(const uint4 *from)
{
    uint4 unit;
    asm volatile("ld.volatile.global.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(unit.x), "=r"(unit.y), "=r"(unit.z), "=r"(unit.w)
                 : "l"(from));
    return unit;
}

template <typename Unit> MG_FN Unit mg_load_unit(const Unit *from)
{
    return *(const volatile Unit *)from;
}

template <typename Unit> MG_FN void mg_store_unit(Unit *to, Unit unit)
{
    __builtin_assume(__isGlobal(to));
    *to = unit;
}

MG_FN uint64_t mg_load_relaxed(const uint64_t *word)
{
    uint64_t value;
    asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

MG_FN uint64_t mg_load_acquire(const uint64_t *word)
{
    uint64_t value;
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

MG_FN uint32_t mg_load_acquire32(const uint32_t *word)
{
    uint32_t value;
    asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

MG_FN uint32_t mg_load_relaxed32(const uint32_t *word)
{
    uint32_t value;
    asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

MG_FN void mg_store_release(uint64_t *word, uint64_t value)
{
    asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

MG_FN void mg_store_relaxed(uint64_t *word, uint64_t value)
{
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

MG_FN void mg_store_seq_cst(uint64_t *word, uint64_t value)
{
    mg_store_relaxed(word, value);
    asm volatile("fence.sc.sys;" ::: "memory");
}

MG_FN void mg_store_vec(uint64_t *words, mg_vec vec)
{
    asm volatile("st.volatile.global.v2.u64 [%0], {%1, %2};" ::"l"(words), "l"(vec.low),
                 "l"(vec.high));
}

MG_FN mg_vec mg_load_vec(const uint64_t *words)
{
    mg_vec vec;
    asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(vec.low), "=l"(vec.high)
                 : "l"(words));
    return vec;
}

MG_FN mg_vec mg_load_two_relaxed(const uint64_t *words)
{
    mg_vec vec;
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(vec.low), "=l"(vec.high)
                 : "l"(words)
                 : "memory");
    return vec;
}

/* Volatile only to keep it beside the loads of the protocol's state, instead of behind them. */
MG_FN uint64_t mg_load_user(const char *from)
{
    uint64_t value;
    asm volatile("ld.volatile.global.u64 %0, [%1];" : "=l"(value) : "l"(from));
    return value;
}

MG_FN uint64_t mg_load_cached(const void *word)
{
    uint64_t value;
    asm volatile("ld.global.ca.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

MG_FN uint32_t mg_load_user32(const char *from)
{
    __builtin_assume(__isGlobal(from));
    return *(const uint32_t *)from;
}

MG_FN void mg_increment_relaxed(uint64_t *counter)
{
    asm volatile("red.relaxed.gpu.global.add.u64 [%0], 1;" ::"l"(counter) : "memory");
}

MG_FN uint32_t mg_fetch_add_relaxed(uint32_t *counter, uint32_t value)
{
    __builtin_assume(__isGlobal(counter));
    return atomicAdd(counter, value);
}

MG_FN void mg_increment_wrap_relaxed(uint32_t *counter, uint32_t last)
{
    asm volatile("red.relaxed.gpu.global.inc.u32 [%0], %1;" ::"l"(counter), "r"(last) : "memory");
}

MG_FN uint64_t mg_fetch_add_acquire(uint64_t *word, uint64_t value)
{
    uint64_t before;
    asm volatile("atom.acquire.gpu.global.add.u64 %0, [%1], %2;"
                 : "=l"(before)
                 : "l"(word), "l"(value)
                 : "memory");
    return before;
}

MG_FN uint64_t mg_fetch_or_acquire(uint64_t *word, uint64_t bits)
{
    uint64_t before;
    asm volatile("atom.acquire.gpu.global.or.b64 %0, [%1], %2;"
                 : "=l"(before)
                 : "l"(word), "l"(bits)
                 : "memory");
    return before;
}

MG_FN void mg_and_relaxed(uint64_t *word, uint64_t bits)
{
    asm volatile("red.relaxed.gpu.global.and.b64 [%0], %1;" ::"l"(word), "l"(bits) : "memory");
}

/* The constant cache would serve the threads of a warp one by one, and each miss by itself. */
MG_FN const mg_launch *mg_argument_in_memory(const mg_launch *launch)
{
    asm("mov.u64 %0, %0;" : "+l"(launch));
    return launch;
}

MG_FN float mg_float16_widen(uint16_t bits)
{
    float real;
    asm("cvt.f32.f16 %0, %1;" : "=f"(real) : "h"(bits));
    return real;
}

MG_FN uint16_t mg_float16_round(float real)
{
    uint16_t bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(real));
    return bits;
}
