/* arch.h for host threads. */
#pragma once

#include <assert.h>
#include <string.h>

#include "util/pause.h"

#define MG_COLD static __attribute__((unused))
#define MG_COLD_OR_INLINE MG_FN
#define MG_INLINES_COLD true
#define MG_UNROLL
#define MG_ROLLED

enum {
    MG_QUICK_POLLS = 64,         /* a fast path polls this often before it calls mg_wait */
    MG_POLLS_PER_CLOCK_READ = 8, /* in mg_wait */
    MG_MAX_TURNS = MG_MAX_THREADS,
};

typedef struct mg_block {
    mg_scratch scratch;
    mg_launch *launch; /* only in a stream's blocks */
    uint32_t index, threads;
    uint32_t arrivals, generation, result;
} mg_block;

typedef struct mg_thread_group {
    mg_block *block;
    uint32_t thread;
} mg_thread_group;

enum mg_scope { MG_BY_THREAD };

/* For one of the program's threads. The memory has room for a block. */
MG_FN mg_thread_group mg_group_of(enum mg_scope scope, void *memory)
{
    const mg_thread_group group = {(mg_block *)memory, 0};
    (void)scope;
    group.block->threads = 1;
    return group;
}

MG_FN uint32_t mg_thread(mg_thread_group group)
{
    return group.thread;
}

MG_FN uint32_t mg_threads(mg_thread_group group)
{
    return group.block->threads;
}

MG_FN uint32_t mg_block_index(mg_thread_group group)
{
    return group.block->index;
}

MG_FN mg_scratch *mg_shared(mg_thread_group group)
{
    return &group.block->scratch;
}

MG_FN mg_launch *mg_shared_launch(mg_thread_group group)
{
    return group.block->launch;
}

MG_FN uint32_t mg_turns(mg_thread_group group, uint32_t items)
{
    return (items + mg_threads(group) - 1) / mg_threads(group);
}

MG_FN bool mg_any(mg_thread_group group, bool vote)
{
    enum { VOTE = 1 << 16 };
    mg_block *block = group.block;
    if (block->threads == 1)
        return vote;
    uint32_t generation = __atomic_load_n(&block->generation, __ATOMIC_ACQUIRE);
    uint32_t arrivals = __atomic_add_fetch(&block->arrivals, vote ? VOTE + 1 : 1, __ATOMIC_ACQ_REL);
    if (arrivals % VOTE == block->threads) {
        block->result = arrivals / VOTE;
        __atomic_store_n(&block->arrivals, 0, __ATOMIC_RELAXED);
        __atomic_store_n(&block->generation, generation + 1, __ATOMIC_RELEASE);
    }
    for (uint32_t polls = MG_PAUSE_SPINS;
         __atomic_load_n(&block->generation, __ATOMIC_ACQUIRE) == generation; polls++)
        mg_pause(polls);
    return block->result != 0;
}

MG_FN void mg_sync(mg_thread_group group)
{
    mg_any(group, false);
}

/* On the host every load of a signal acquires and every store releases, so this has nothing to do.
 */
MG_FN void mg_fence_system(void)
{
}

MG_FN void mg_relax(uint32_t polls)
{
    mg_pause(polls);
}

MG_FN void mg_await_stream(const mg_launch *launch)
{
    (void)launch;
}

MG_FN uint32_t mg_count_bits(uint64_t bits)
{
    return (uint32_t)__builtin_popcountll(bits);
}

MG_FN uint64_t mg_now(void)
{
    return mg_clock_ns();
}

MG_FN void mg_copy(mg_thread_group group, char *to, const char *from, uint64_t bytes)
{
    uint64_t share = bytes / mg_threads(group) + 1;
    uint64_t offset = share * mg_thread(group);
    if (offset < bytes)
        memcpy(to + offset, from + offset, mg_min(share, bytes - offset));
}

MG_FN void mg_fence_device(void)
{
    mg_fence_system();
}

MG_FN void mg_copy_aligned(mg_thread_group group, char *to, const char *from, uint64_t bytes)
{
    mg_copy(group, to, from, bytes);
}

MG_FN uint64_t mg_load_relaxed(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

MG_FN uint64_t mg_load_acquire(const uint64_t *word)
{
    return mg_load_relaxed(word);
}

MG_COLD __attribute__((no_sanitize("thread"))) uint64_t mg_load_racy(const uint64_t *word)
{
    return *(const volatile uint64_t *)word;
}

MG_FN void mg_acquire_for_stores(const uint64_t *word)
{
    (void)mg_load_relaxed(word);
}

MG_FN uint32_t mg_load_acquire32(const uint32_t *word)
{
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

MG_FN uint32_t mg_load_relaxed32(const uint32_t *word)
{
    return mg_load_acquire32(word);
}

MG_FN void mg_store_release(uint64_t *word, uint64_t value)
{
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

MG_FN void mg_store_relaxed(uint64_t *word, uint64_t value)
{
    mg_store_release(word, value);
}

/* An exchange, since a later relaxed store may pass any plain atomic store. */
MG_FN void mg_store_seq_cst(uint64_t *word, uint64_t value)
{
    (void)__atomic_exchange_n(word, value, __ATOMIC_SEQ_CST);
}

MG_FN uint64_t mg_load_seq_cst(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_SEQ_CST);
}

/* A GPU needs the alignment. Asking for it here too lets the host's tests find a misplaced
 * field. */
MG_FN void mg_store_vec(uint64_t *words, mg_vec vec)
{
    assert((uintptr_t)words % sizeof vec == 0);
    __atomic_store_n(words, vec.low, __ATOMIC_RELAXED);
    __atomic_store_n(words + 1, vec.high, __ATOMIC_RELAXED);
}

MG_FN mg_vec mg_load_vec(const uint64_t *words)
{
    const mg_vec vec = {__atomic_load_n(words, __ATOMIC_RELAXED),
                        __atomic_load_n(words + 1, __ATOMIC_RELAXED)};
    return vec;
}

MG_FN mg_vec mg_load_two_relaxed(const uint64_t *words)
{
    const mg_vec vec = {mg_load_relaxed(words), mg_load_relaxed(words + 1)};
    return vec;
}

#define mg_store_data mg_store_vec
#define mg_load_data mg_load_vec

MG_FN void mg_acquire_for_copy(void)
{
}

MG_FN void mg_release_earlier_kernels(void)
{
}

MG_FN uint64_t mg_load_user(const char *from)
{
    uint64_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

MG_FN uint64_t mg_load_cached(const void *word)
{
    return mg_load_user((const char *)word);
}

MG_FN void mg_store_user(char *to, uint64_t value)
{
    memcpy(to, &value, sizeof value);
}

MG_FN uint32_t mg_load_user32(const char *from)
{
    uint32_t value;
    memcpy(&value, from, sizeof value);
    return value;
}

MG_FN void mg_store_user32(char *to, uint32_t value)
{
    memcpy(to, &value, sizeof value);
}

MG_FN void mg_increment_relaxed(uint64_t *counter)
{
    __atomic_fetch_add(counter, 1, __ATOMIC_RELEASE);
}

MG_FN uint32_t mg_fetch_add_relaxed(uint32_t *counter, uint32_t value)
{
    return __atomic_fetch_add(counter, value, __ATOMIC_ACQ_REL);
}

MG_FN void mg_increment_wrap_relaxed(uint32_t *counter, uint32_t last)
{
    if (mg_fetch_add_relaxed(counter, 1) >= last)
        __atomic_store_n(counter, 0, __ATOMIC_RELEASE);
}

MG_FN void mg_or_acq_rel(uint64_t *word, uint64_t bits)
{
    __atomic_fetch_or(word, bits, __ATOMIC_ACQ_REL);
}

MG_FN uint64_t mg_exchange_relaxed(uint64_t *word, uint64_t value)
{
    return __atomic_exchange_n(word, value, __ATOMIC_ACQ_REL);
}

MG_FN uint64_t mg_increment_acq_rel(uint64_t *counter)
{
    return __atomic_fetch_add(counter, 1, __ATOMIC_ACQ_REL);
}

MG_FN uint32_t mg_increment_shared(uint32_t *counter)
{
    return __atomic_fetch_add(counter, 1, __ATOMIC_RELAXED);
}

MG_FN uint64_t mg_fetch_add_acquire(uint64_t *word, uint64_t value)
{
    return __atomic_fetch_add(word, value, __ATOMIC_ACQ_REL);
}

MG_FN uint64_t mg_fetch_or_acquire(uint64_t *word, uint64_t bits)
{
    return __atomic_fetch_or(word, bits, __ATOMIC_ACQ_REL);
}

MG_FN void mg_and_relaxed(uint64_t *word, uint64_t bits)
{
    __atomic_fetch_and(word, bits, __ATOMIC_ACQ_REL);
}

MG_FN const mg_launch *mg_argument_in_memory(const mg_launch *launch)
{
    return launch;
}

/* These two work on the bits, since not every compiler has _Float16. */
MG_FN float mg_float16_widen(uint16_t bits)
{
    const uint32_t exponent = bits >> 10 & 31U, fraction = bits & 1023U;
    const uint32_t wide = (exponent == 31 ? 255 : exponent + 112) << 23 | fraction << 13;
    float real = (float)fraction / (float)(1 << 24);
    if (exponent)
        memcpy(&real, &wide, sizeof real);
    return bits >> 15 ? -real : real;
}

MG_FN uint16_t mg_float16_round(float real)
{
    enum { INFINITE = 0x7f800000, ROUNDS_TO_INFINITY = 0x477ff000, LEAST_NORMAL_EXPONENT = 113 };
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    const uint32_t sign = bits >> 16 & 0x8000, size = bits & INT32_MAX, exponent = size >> 23;
    if (size >= ROUNDS_TO_INFINITY)
        return (uint16_t)(sign | (size > INFINITE ? 0x7e00U : 0x7c00U));
    const bool normal = exponent >= LEAST_NORMAL_EXPONENT;
    const uint32_t shift = normal ? 13 : (uint32_t)mg_min(126 - exponent, 25);
    const uint32_t value = normal ? size - (112U << 23) : (size & 0x7fffff) | 0x800000;
    return (uint16_t)(sign | (value + (1U << (shift - 1)) - 1 + (value >> shift & 1)) >> shift);
}
