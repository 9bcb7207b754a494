/* The table of kernels. The enum, the names, the entry points and the GPU's symbols all come from
 * it. */
#pragma once

#include "kernel/abi/limits.h"

/* X(NAME, name, most steps in its argument, blocks that fit an SM). Its entry point is
 * mg_run_name. A kernel of which one block fits an SM has twice the registers for each thread. */
#define MG_KERNEL_TABLE(X)                                                                         \
    /* Persistent pairs, with a block for each slice. `_layout` kernels also read stored plans. */ \
    X(LL_PAIRS, ll_pairs, MG_MAX_STEPS, 2)                                                         \
    X(LL_PAIRS_LAYOUT, ll_pairs_layout, MG_MAX_STEPS, 2)                                           \
    X(MAPPED_ALIGNED, mapped_aligned, MG_MAX_STEPS, 2)                                             \
    X(MAPPED_PAIRS, mapped_pairs, MG_MAX_STEPS, 2)                                                 \
    /* Any persistent pairs. */                                                                    \
    X(PAIRS, pairs, MG_MAX_STEPS, 2)                                                               \
    X(PAIRS_LAYOUT, pairs_layout, MG_MAX_STEPS, 1)                                                 \
    /* One eager send, one blocking receive, or both: with a thread for each LL line, of any eager \
     * size or layout, and through a counted FIFO. */                                              \
    X(EAGER_SMALL, eager_small, MG_PLAIN_STEPS, 1)                                                 \
    X(EAGER, eager, MG_PLAIN_STEPS, 1)                                                             \
    X(EAGER_COUNTED, eager_counted, MG_PLAIN_STEPS, 1)                                             \
    /* One large blocking send, or staged receive, on the node and without a layout. */            \
    X(RNDV, rndv, MG_PLAIN_STEPS, 2)                                                               \
    /* Many direct calls on the node, side by side. */                                             \
    X(BATCH, batch, MG_MAX_STEPS, 1)                                                               \
    /* Direct calls whose lengths and places follow from counts in memory. */                      \
    X(COUNTED, counted, MG_MAX_STEPS, 1)                                                           \
    /* Open direct calls, from outside the queue's stream. */                                      \
    X(BACKGROUND, background, MG_SOME_STEPS, 1)                                                    \
    /* Any steps, and the same with MPIX_GPU_STATS. */                                             \
    X(GENERAL, general, MG_MAX_STEPS, 1)                                                           \
    X(GENERAL_STATS, general_stats, MG_MAX_STEPS, 1)                                               \
    /* Node collectives, from the smallest to the largest. */                                      \
    X(TINY, tiny, MG_FEW_STEPS, 1)                                                                 \
    X(ONESHOT, oneshot, MG_FEW_STEPS, 1)                                                           \
    X(BULK_ALIGNED, bulk_aligned, MG_FEW_STEPS, 2)                                                 \
    X(BULK, bulk, MG_FEW_STEPS, 2)                                                                 \
    X(DIRECT_READ, direct_read, MG_FEW_STEPS, 2)                                                   \
    /* These never wait for a peer. */                                                             \
    X(REDUCE_LOCAL, reduce_local, MG_FEW_STEPS, 2)                                                 \
    X(PACK, pack, MG_FEW_STEPS, 2)                                                                 \
    X(HALO_MERGE, halo_merge, MG_SOME_STEPS, 2)                                                    \
    X(READY_CHECK, ready_check, MG_SOME_STEPS, 2)                                                  \
    X(DOORBELL, doorbell, MG_FEW_STEPS, 2)                                                         \
    X(COPY_ENGINE, copy_engine, MG_FEW_STEPS, 2)

#define MG_KERNEL_ENUMERATOR(NAME, name, steps, blocks) MG_KERNEL_##NAME,
enum mg_kernel { MG_KERNEL_TABLE(MG_KERNEL_ENUMERATOR) MG_KERNELS };
