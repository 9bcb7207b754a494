/* The thread group of the library's own GPU kernels: a block. */
#pragma once

typedef struct mg_thread_group {
} mg_thread_group;

static __shared__ mg_scratch mg_block_scratch;

MG_FN uint32_t mg_thread(mg_thread_group)
{
    return threadIdx.x;
}

MG_FN uint32_t mg_threads(mg_thread_group)
{
    return blockDim.x;
}

MG_FN uint32_t mg_block_index(mg_thread_group)
{
    return blockIdx.x;
}

MG_FN mg_scratch *mg_shared(mg_thread_group)
{
    return &mg_block_scratch;
}

/* Only a kernel that calls this has the memory. */
MG_FN mg_launch *mg_shared_launch(mg_thread_group)
{
    static __shared__ mg_launch launch;
    return &launch;
}

MG_FN bool mg_any(mg_thread_group, bool vote)
{
    mg_drain();
    return __syncthreads_or(vote);
}

MG_FN void mg_sync(mg_thread_group)
{
    mg_drain();
    __syncthreads();
}
