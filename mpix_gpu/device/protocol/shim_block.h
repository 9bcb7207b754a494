/* A group on a GPU, in the library's own kernels: a block. */
#ifndef MG_PROTOCOL_SHIM_BLOCK_H
#define MG_PROTOCOL_SHIM_BLOCK_H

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
    mg_drain();
    return __syncthreads_or(vote);
}

MG_FN void mg_sync(mg_group)
{
    mg_drain();
    __syncthreads();
}

#endif
