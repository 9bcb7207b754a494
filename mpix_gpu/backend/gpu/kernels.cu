#include "backend/gpu/kernels.h"

#include <string.h>

#include "kernel/run.h"

namespace
{

template <int STEPS> struct arguments {
    mg_launch_head head;
    mg_step steps[STEPS];
};

static_assert(sizeof(arguments<MG_MAX_STEPS>) == sizeof(mg_launch),
              "the steps leave room for the fields");
static_assert(sizeof(mg_team) <= MG_FEW_STEPS * sizeof(mg_step), "a team is a short argument");

__host__ __device__ constexpr int blocks_on_an_sm(mg_kernel kernel)
{
    return kernel == MG_KERNEL_EAGER_SMALL || kernel == MG_KERNEL_EAGER ||
                   kernel == MG_KERNEL_EAGER_COUNTED || kernel == MG_KERNEL_GENERAL ||
                   kernel == MG_KERNEL_PAIRS_LAYOUT || kernel == MG_KERNEL_GENERAL_STATS ||
                   kernel == MG_KERNEL_ONESHOT || kernel == MG_KERNEL_TINY
               ? 1
               : 2;
}

/* No block of a wide launch takes more than half of an SM's registers: those of the led and plan
 * kernels, which need more of them, get fewer threads. The few blocks of a far pipe are not wide.
 */
#ifdef __HIP__
/* The bound counts the wavefronts of one of a compute unit's four SIMDs. The argument is read where
 * it lies: taking its address would give every thread a copy. */
template <mg_kernel KERNEL, int STEPS>
__global__ void __launch_bounds__(MG_MAX_THREADS, MG_MAX_THREADS / 64 / 4 * blocks_on_an_sm(KERNEL))
    mpix_gpu_run(const arguments<STEPS>)
{
    mg_run(mg_thread_group(),
           (const mg_launch *)(const void *)__builtin_amdgcn_kernarg_segment_ptr(), KERNEL);
}
#else
template <mg_kernel KERNEL, int STEPS>
__global__ void __launch_bounds__(MG_MAX_THREADS, blocks_on_an_sm(KERNEL))
    mpix_gpu_run(const __grid_constant__ arguments<STEPS> given)
{
    mg_run(mg_thread_group(), reinterpret_cast<const mg_launch *>(&given), KERNEL);
}
#endif

template <mg_kernel KERNEL, int MOST_STEPS> const void *symbol(bool few_steps)
{
    return few_steps ? (const void *)mpix_gpu_run<KERNEL, MG_FEW_STEPS>
                     : (const void *)mpix_gpu_run<KERNEL, MOST_STEPS>;
}

} // namespace

const void *mg_gpu_kernel(enum mg_kernel kernel, bool few_steps)
{
    switch (kernel) {
    case MG_KERNEL_LL_PAIRS:
        return symbol<MG_KERNEL_LL_PAIRS, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_LL_PAIRS_LAYOUT:
        return symbol<MG_KERNEL_LL_PAIRS_LAYOUT, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_HALO_MERGE:
        return symbol<MG_KERNEL_HALO_MERGE, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_MAPPED_PAIRS:
        return symbol<MG_KERNEL_MAPPED_PAIRS, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_RNDV:
        return symbol<MG_KERNEL_RNDV, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_EAGER_SMALL:
        return symbol<MG_KERNEL_EAGER_SMALL, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_EAGER:
        return symbol<MG_KERNEL_EAGER, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_EAGER_COUNTED:
        return symbol<MG_KERNEL_EAGER_COUNTED, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_PAIRS_LAYOUT:
        return symbol<MG_KERNEL_PAIRS_LAYOUT, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_PAIRS:
        return symbol<MG_KERNEL_PAIRS, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_GENERAL_STATS:
        return symbol<MG_KERNEL_GENERAL_STATS, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_READY_CHECK:
        return symbol<MG_KERNEL_READY_CHECK, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_ONESHOT:
        return symbol<MG_KERNEL_ONESHOT, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_BULK:
        return symbol<MG_KERNEL_BULK, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_REDUCE_LOCAL:
        return symbol<MG_KERNEL_REDUCE_LOCAL, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_COPY_ENGINE:
        return symbol<MG_KERNEL_COPY_ENGINE, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_TINY:
        return symbol<MG_KERNEL_TINY, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_DIRECT_READ:
        return symbol<MG_KERNEL_DIRECT_READ, MG_FEW_STEPS>(few_steps);
    default:
        return symbol<MG_KERNEL_GENERAL, MG_MAX_STEPS>(few_steps);
    }
}
