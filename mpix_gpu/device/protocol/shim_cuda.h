/* shim.h for CUDA. Whatever a peer sees has system scope, so it holds between two GPUs.
 *
 * A fence costs as much as three trips to the L2 cache, so two orderings do without one:
 * - mg_peek, then data. Data that a peer wrote is only ever read by volatile loads, which bypass
 *   the L1 cache and are issued after the flag's value has arrived.
 * - Data read, then mg_notify. The loads' values have been used before the barrier in between. */
#ifndef MG_PROTOCOL_SHIM_CUDA_H
#define MG_PROTOCOL_SHIM_CUDA_H

#define MG_COLD static __device__ __noinline__
#define MG_UNROLL _Pragma("unroll")
#define MG_ROLLED _Pragma("unroll 1")

enum { MG_QUICK_POLLS = 2048, MG_PATIENT_POLLS = 64 };

typedef struct mg_group {
} mg_group;

static __shared__ mg_scratch mg_block_scratch;

MG_FN uint32_t mg_thread(mg_group)
{
    return threadIdx.x;
}

MG_FN uint32_t mg_threads(mg_group)
{
    return blockDim.x;
}

MG_FN uint32_t mg_seat(mg_group)
{
    return blockIdx.x;
}

MG_FN mg_scratch *mg_shared(mg_group)
{
    return &mg_block_scratch;
}

MG_FN bool mg_any(mg_group, bool vote)
{
    return __syncthreads_or(vote);
}

MG_FN void mg_sync(mg_group)
{
    __syncthreads();
}

MG_FN void mg_relax(uint32_t polls)
{
    if (polls > MG_QUICK_POLLS)
        __nanosleep(256);
}

/* A launch may come before the kernel ahead has ended. An operation that waits does not pass that
 * on: the next kernel's blocks would sit on the GPU for as long as it waits. */
MG_FN void mg_await_stream(const mg_op *op)
{
#if __CUDA_ARCH__ >= 900
    const bool passes_on = !(op->head.flags & MG_OP_WAITS);
    asm volatile("griddepcontrol.wait;" ::: "memory");
    if (passes_on)
        asm volatile("griddepcontrol.launch_dependents;");
#else
    (void)op;
#endif
}

MG_FN uint32_t mg_count_bits(uint64_t bits)
{
    return (uint32_t)__popcll(bits);
}

MG_FN uint64_t mg_now(void)
{
    uint64_t now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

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

/* With 8 loads in flight for each thread, half of the SMs saturate the memory. The long loop has no
 * conditions and the short one starts from zeros: otherwise the compiler spills the data. */
template <typename Unit> MG_FN void mg_copy_units(Unit *to, const Unit *from, uint64_t count)
{
    enum { LONG = 8, SHORT = 4 };
    const uint32_t threads = blockDim.x;
    to += threadIdx.x;
    from += threadIdx.x;
    for (; count >= LONG * threads; count -= LONG * threads) {
        Unit units[LONG];
        MG_UNROLL
        for (uint32_t i = 0; i < LONG; i++, from += threads)
            units[i] = mg_load_unit(from);
        MG_UNROLL
        for (uint32_t i = 0; i < LONG; i++, to += threads)
            mg_store_unit(to, units[i]);
    }
    for (int32_t left = (int32_t)count - (int32_t)threadIdx.x; left > 0; left -= SHORT * threads) {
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
template <typename Unit> MG_FN void mg_copy_as(char *to, const char *from, uint64_t bytes)
{
    const uint64_t head = mg_min(bytes, -(uintptr_t)to % sizeof(Unit));
    const uint64_t units = (bytes - head) / sizeof(Unit);
    const uint64_t tail = head + units * sizeof(Unit);
    if (threadIdx.x < head)
        to[threadIdx.x] = mg_load_unit(from + threadIdx.x);
    mg_copy_units((Unit *)(to + head), (const Unit *)(from + head), units);
    if (threadIdx.x < bytes - tail)
        to[tail + threadIdx.x] = mg_load_unit(from + tail + threadIdx.x);
}

MG_COLD void mg_copy_unaligned(char *to, const char *from, uint64_t bytes)
{
    const uintptr_t skew = (uintptr_t)to ^ (uintptr_t)from;
    if (skew % 16 == 0)
        mg_copy_as<uint4>(to, from, bytes);
    else if (skew % 8 == 0)
        mg_copy_as<unsigned long long>(to, from, bytes);
    else if (skew % 4 == 0)
        mg_copy_as<unsigned>(to, from, bytes);
    else
        mg_copy_units(to, from, bytes);
}

MG_FN void mg_copy(mg_group, char *to, const char *from, uint64_t bytes)
{
    if (MG_RARELY(((uintptr_t)to | (uintptr_t)from | bytes) % 16))
        mg_copy_unaligned(to, from, bytes);
    else
        mg_copy_units((uint4 *)to, (const uint4 *)from, bytes / 16);
}

MG_FN uint64_t mg_peek(const uint64_t *word)
{
    uint64_t value;
    asm volatile("ld.relaxed.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

MG_FN uint64_t mg_acquire(const uint64_t *word)
{
    uint64_t value;
    asm volatile("ld.acquire.sys.global.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
}

MG_FN uint32_t mg_acquire32(const uint32_t *word)
{
    uint32_t value;
    asm volatile("ld.acquire.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

MG_FN uint32_t mg_peek32(const uint32_t *word)
{
    uint32_t value;
    asm volatile("ld.relaxed.sys.global.u32 %0, [%1];" : "=r"(value) : "l"(word) : "memory");
    return value;
}

MG_FN void mg_publish(uint64_t *word, uint64_t value)
{
    asm volatile("st.release.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

MG_FN void mg_notify(uint64_t *word, uint64_t value)
{
    asm volatile("st.relaxed.sys.global.u64 [%0], %1;" ::"l"(word), "l"(value) : "memory");
}

MG_FN void mg_store_ordered(uint64_t *word, uint64_t value)
{
    mg_notify(word, value);
    asm volatile("fence.sc.sys;" ::: "memory");
}

MG_FN uint64_t mg_load_ordered(const uint64_t *word)
{
    return mg_peek(word);
}

MG_FN void mg_store_packet(uint64_t *words, mg_packet packet)
{
    asm volatile("st.volatile.global.v2.u64 [%0], {%1, %2};" ::"l"(words), "l"(packet.low),
                 "l"(packet.high));
}

MG_FN mg_packet mg_load_packet(const uint64_t *words)
{
    mg_packet packet;
    asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(packet.low), "=l"(packet.high)
                 : "l"(words));
    return packet;
}

/* Volatile only to keep it beside the loads of the protocol's state, instead of behind them. */
MG_FN uint64_t mg_load_user(const char *from)
{
    uint64_t value;
    asm volatile("ld.volatile.global.u64 %0, [%1];" : "=l"(value) : "l"(from));
    return value;
}

MG_FN void mg_store_user(char *to, uint64_t value)
{
    mg_store_unit((uint64_t *)to, value);
}

MG_FN uint32_t mg_load_user32(const char *from)
{
    __builtin_assume(__isGlobal(from));
    return *(const uint32_t *)from;
}

MG_FN void mg_store_user32(char *to, uint32_t value)
{
    mg_store_unit((uint32_t *)to, value);
}

MG_FN void mg_tally(uint64_t *counter)
{
    asm volatile("red.relaxed.gpu.global.add.u64 [%0], 1;" ::"l"(counter) : "memory");
}

MG_FN uint32_t mg_add(uint32_t *counter, uint32_t value)
{
    __builtin_assume(__isGlobal(counter));
    return atomicAdd(counter, value);
}

MG_FN void mg_count_to(uint32_t *counter, uint32_t last)
{
    asm volatile("red.relaxed.gpu.global.inc.u32 [%0], %1;" ::"l"(counter), "r"(last) : "memory");
}

MG_FN void mg_set_bits(uint64_t *word, uint64_t bits)
{
    __threadfence_system();
    atomicOr((unsigned long long *)word, bits);
    __threadfence();
}

MG_FN uint64_t mg_swap(uint64_t *word, uint64_t value)
{
    return atomicExch((unsigned long long *)word, value);
}

MG_FN uint32_t mg_next_index(uint32_t *counter)
{
    return atomicAdd(counter, 1);
}

#endif
