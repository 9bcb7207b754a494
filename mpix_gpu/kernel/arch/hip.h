/* What gpu.h needs of an AMD GPU. Signals and LL lines lie in uncached memory and are accessed at
 * system scope. Other data may lie in any memory, between a release and an acquire at that scope:
 * the first writes the L2 cache back (buffer_wbl2), and the second invalidates it. */
#pragma once

#include <hip/hip_runtime.h>

/* A kernel with much scratch memory needs the host at every launch (backend/hip/scratch.c). Calls
 * take scratch in two ways. A function saves its registers there if it may be a tail call. And one
 * that calls another saves its return address, so the library inlines those. Clang 15 fails on the
 * first cure.
 *
 * HIP 5 defines __noinline__ as nothing, since by default it compiles programs without calls. */
#ifdef MG_IN_PROGRAM
#define MG_COLD static __device__ __noinline__ __attribute__((unused))
#elif __clang_major__ < 17
#define MG_COLD static __device__ __attribute__((noinline, unused))
#else
#define MG_COLD static __device__ __attribute__((noinline, not_tail_called, unused))
#endif
#if __clang_major__ >= 17 && defined __OPTIMIZE__ && !defined MG_IN_PROGRAM
#define MG_COLD_OR_INLINE MG_FN
#define MG_INLINES_COLD true
#else
#define MG_COLD_OR_INLINE MG_COLD
#define MG_INLINES_COLD false
#endif

#define MG_LOAD(word, order) __hip_atomic_load(word, order, __HIP_MEMORY_SCOPE_SYSTEM)
#define MG_STORE(word, value, order)                                                               \
    __hip_atomic_store(word, value, order, __HIP_MEMORY_SCOPE_SYSTEM)

/* A barrier alone does not wait for a wavefront's accesses, and another's release may follow it. */
MG_FN void mg_drain(void)
{
    __builtin_amdgcn_s_waitcnt(0);
}

#define MG_WARP_THREADS warpSize

/* Code from CUDA has groups of 32, so half of a wavefront may be absent or have another request.
 * The group is the lanes that have come here with this one. */
MG_FN uint64_t mg_warp_lanes(const void *request, uint32_t)
{
    uint64_t own = 0;
    for (uint64_t left = __ballot(true); left;) {
        const bool same = __shfl((unsigned long long)request, __builtin_ctzll(left)) ==
                          (unsigned long long)request;
        const uint64_t lanes = __ballot(same);
        own = same ? lanes : own;
        left &= ~lanes;
    }
    return own;
}

/* A wavefront's threads run in step, so only their accesses need ordering. */
MG_FN bool mg_warp_any(uint64_t lanes, bool vote)
{
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup");
    return __ballot(vote) & lanes;
}

MG_FN void mg_sleep_briefly(void)
{
    __builtin_amdgcn_s_sleep(8);
}

/* A kernel never starts before the one ahead has ended. */
MG_FN void mg_await_stream(const mg_launch *)
{
}

MG_FN uint64_t mg_now(void)
{
#if defined __gfx906__ || defined __gfx908__ || defined __gfx90a__
    const uint64_t tick_ns = 40;
#else
    const uint64_t tick_ns = 10;
#endif
    return __builtin_amdgcn_s_memrealtime() * tick_ns;
}

/* The compiler waits for each volatile load, so a copy has plain ones behind one fence. */
MG_FN void mg_acquire_for_copy(void)
{
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
}

/* HIP ends a kernel at agent scope, which may leave its writes in this GPU's L2 cache. */
MG_FN void mg_release_earlier_kernels(void)
{
    __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
}

/* One access of 16 bytes, where two atomic ones would be two requests on a link. */
MG_FN void mg_store_data(uint64_t *words, mg_vec vec)
{
    *(ulonglong2 *)words = make_ulonglong2(vec.low, vec.high);
}

MG_FN mg_vec mg_load_data(const uint64_t *words)
{
    const ulonglong2 unit = *(const ulonglong2 *)words;
    return {unit.x, unit.y};
}

template <typename Unit> MG_FN Unit mg_load_unit(const Unit *from)
{
    return *from;
}

template <typename Unit> MG_FN void mg_store_unit(Unit *to, Unit unit)
{
    *to = unit;
}

MG_FN uint64_t mg_load_relaxed(const uint64_t *word)
{
    return MG_LOAD(word, __ATOMIC_RELAXED);
}

MG_FN uint64_t mg_load_acquire(const uint64_t *word)
{
    return MG_LOAD(word, __ATOMIC_ACQUIRE);
}

MG_FN uint32_t mg_load_acquire32(const uint32_t *word)
{
    return MG_LOAD(word, __ATOMIC_ACQUIRE);
}

MG_FN uint32_t mg_load_relaxed32(const uint32_t *word)
{
    return MG_LOAD(word, __ATOMIC_RELAXED);
}

MG_FN void mg_store_release(uint64_t *word, uint64_t value)
{
    MG_STORE(word, value, __ATOMIC_RELEASE);
}

MG_FN void mg_store_relaxed(uint64_t *word, uint64_t value)
{
    MG_STORE(word, value, __ATOMIC_RELAXED);
}

MG_FN void mg_store_seq_cst(uint64_t *word, uint64_t value)
{
    mg_store_relaxed(word, value);
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
}

MG_FN void mg_store_vec(uint64_t *words, mg_vec vec)
{
    mg_store_relaxed(words, vec.low);
    mg_store_relaxed(words + 1, vec.high);
}

MG_FN mg_vec mg_load_vec(const uint64_t *words)
{
    return {mg_load_relaxed(words), mg_load_relaxed(words + 1)};
}

#define mg_load_two_relaxed mg_load_vec

MG_FN uint64_t mg_load_user(const char *from)
{
    return mg_load_relaxed((const uint64_t *)from);
}

MG_FN uint64_t mg_load_cached(const void *word)
{
    return mg_load_relaxed((const uint64_t *)word);
}

MG_FN uint32_t mg_load_user32(const char *from)
{
    return *(const uint32_t *)from;
}

MG_FN void mg_increment_relaxed(uint64_t *counter)
{
    __hip_atomic_fetch_add(counter, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

MG_FN uint32_t mg_fetch_add_relaxed(uint32_t *counter, uint32_t value)
{
    return __hip_atomic_fetch_add(counter, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

MG_FN void mg_increment_wrap_relaxed(uint32_t *counter, uint32_t last)
{
    __builtin_amdgcn_atomic_inc32(counter, last, __ATOMIC_RELAXED, "agent");
}

MG_FN uint64_t mg_fetch_add_acquire(uint64_t *word, uint64_t value)
{
    return __hip_atomic_fetch_add(word, value, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
}

MG_FN uint64_t mg_fetch_or_acquire(uint64_t *word, uint64_t bits)
{
    return __hip_atomic_fetch_or(word, bits, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT);
}

MG_FN void mg_and_relaxed(uint64_t *word, uint64_t bits)
{
    __hip_atomic_fetch_and(word, bits, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

MG_FN const mg_launch *mg_argument_in_memory(const mg_launch *launch)
{
    return launch;
}

MG_FN float mg_float16_widen(uint16_t bits)
{
    return __builtin_bit_cast(_Float16, bits);
}

MG_FN uint16_t mg_float16_round(float real)
{
    return __builtin_bit_cast(uint16_t, (_Float16)real);
}
