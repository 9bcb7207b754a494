/* What shim_gpu.h needs of an AMD GPU. Whatever a peer sees lies in fine-grained memory and is
 * accessed at system scope, so the compiler adds what the architecture needs: on gfx90a a release
 * writes the L2 cache back (buffer_wbl2), and an acquire invalidates it. */
#ifndef MG_PROTOCOL_SHIM_HIP_H
#define MG_PROTOCOL_SHIM_HIP_H

#include <hip/hip_runtime.h>

#define MG_LOAD(word, order) __hip_atomic_load(word, order, __HIP_MEMORY_SCOPE_SYSTEM)
#define MG_STORE(word, value, order)                                                               \
    __hip_atomic_store(word, value, order, __HIP_MEMORY_SCOPE_SYSTEM)

/* A barrier alone does not wait for a wavefront's accesses, and another's release may follow it. */
MG_FN void mg_drain(void)
{
    __builtin_amdgcn_s_waitcnt(0);
}

#define MG_WARP_THREADS warpSize

/* A wavefront's threads run in step, so only their accesses need ordering. */
MG_FN bool mg_warp_any(bool vote)
{
    __builtin_amdgcn_fence(__ATOMIC_ACQ_REL, "workgroup");
    return __any(vote);
}

MG_FN void mg_nap(void)
{
    __builtin_amdgcn_s_sleep(8);
}

/* A kernel never starts before the one ahead has ended. */
MG_FN void mg_await_stream(const mg_op *)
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
MG_FN void mg_before_copy(void)
{
    __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
}

template <typename Unit> MG_FN Unit mg_load_unit(const Unit *from)
{
    return *from;
}

template <typename Unit> MG_FN void mg_store_unit(Unit *to, Unit unit)
{
    *to = unit;
}

MG_FN uint64_t mg_peek(const uint64_t *word)
{
    return MG_LOAD(word, __ATOMIC_RELAXED);
}

MG_FN uint64_t mg_acquire(const uint64_t *word)
{
    return MG_LOAD(word, __ATOMIC_ACQUIRE);
}

MG_FN uint32_t mg_acquire32(const uint32_t *word)
{
    return MG_LOAD(word, __ATOMIC_ACQUIRE);
}

MG_FN uint32_t mg_peek32(const uint32_t *word)
{
    return MG_LOAD(word, __ATOMIC_RELAXED);
}

MG_FN void mg_publish(uint64_t *word, uint64_t value)
{
    MG_STORE(word, value, __ATOMIC_RELEASE);
}

MG_FN void mg_notify(uint64_t *word, uint64_t value)
{
    MG_STORE(word, value, __ATOMIC_RELAXED);
}

MG_FN void mg_store_ordered(uint64_t *word, uint64_t value)
{
    mg_notify(word, value);
    __builtin_amdgcn_fence(__ATOMIC_SEQ_CST, "");
}

MG_FN void mg_store_packet(uint64_t *words, mg_packet packet)
{
    mg_notify(words, packet.low);
    mg_notify(words + 1, packet.high);
}

MG_FN mg_packet mg_load_packet(const uint64_t *words)
{
    return {mg_peek(words), mg_peek(words + 1)};
}

MG_FN uint64_t mg_load_user(const char *from)
{
    return mg_peek((const uint64_t *)from);
}

MG_FN uint64_t mg_recall(const void *word)
{
    return mg_peek((const uint64_t *)word);
}

MG_FN uint32_t mg_load_user32(const char *from)
{
    return *(const uint32_t *)from;
}

MG_FN void mg_tally(uint64_t *counter)
{
    __hip_atomic_fetch_add(counter, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

MG_FN uint32_t mg_add(uint32_t *counter, uint32_t value)
{
    return __hip_atomic_fetch_add(counter, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

MG_FN void mg_count_to(uint32_t *counter, uint32_t last)
{
    __builtin_amdgcn_atomic_inc32(counter, last, __ATOMIC_RELAXED, "agent");
}

#endif
