/* The thread group of a program's GPU kernel: a thread, a warp or a block of any dimensions. */
#pragma once

enum mg_scope { MG_BY_THREAD, MG_BY_WARP, MG_BY_BLOCK };

typedef struct mg_thread_group {
    mg_scratch *scratch;
    uint32_t thread, threads;
    enum mg_scope scope;
    uint64_t lanes; /* of a warp */
} mg_thread_group;

/* The scratch memory is the caller's, so a kernel needs no shared memory for it. */
MG_FN mg_thread_group mg_group_of(enum mg_scope scope, void *scratch)
{
    const uint32_t thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
    const uint32_t threads = blockDim.x * blockDim.y * blockDim.z;
    mg_thread_group group = {(mg_scratch *)scratch, 0, 1, scope, 0};
    if (scope == MG_BY_BLOCK) {
        group.thread = thread;
        group.threads = threads;
    } else if (scope == MG_BY_WARP) {
        const uint32_t lane = thread % MG_WARP_THREADS;
        group.lanes = mg_warp_lanes(scratch, threads - (thread - lane));
        group.thread = (uint32_t)__popcll(group.lanes & ((UINT64_C(1) << lane) - 1));
        group.threads = (uint32_t)__popcll(group.lanes);
    }
    return group;
}

MG_FN uint32_t mg_thread(mg_thread_group group)
{
    return group.thread;
}

MG_FN uint32_t mg_threads(mg_thread_group group)
{
    return group.threads;
}

MG_FN uint32_t mg_block_index(mg_thread_group)
{
    return 0;
}

MG_FN mg_scratch *mg_shared(mg_thread_group group)
{
    return group.scratch;
}

MG_FN bool mg_any(mg_thread_group group, bool vote)
{
    /* Neither the program's accesses nor ours may move across, whatever their types. */
    asm volatile("" ::: "memory");
    if (group.scope == MG_BY_THREAD)
        return vote;
    mg_drain();
    return group.scope == MG_BY_WARP ? mg_warp_any(group.lanes, vote) : __syncthreads_or(vote);
}

MG_FN void mg_sync(mg_thread_group group)
{
    mg_any(group, false);
}
