#include "device/gpu/kernels.h"

#include <string.h>

#include "device/protocol/run.h"

namespace
{

template <int STEPS> struct arguments {
    mg_op_head head;
    mg_step steps[STEPS];
};

static_assert(sizeof(arguments<MG_MAX_STEPS>) == sizeof(mg_op),
              "the steps leave room for the fields");
static_assert(sizeof(mg_team) <= MG_FEW_STEPS * sizeof(mg_step), "a team is a short argument");

__host__ __device__ constexpr int blocks_on_an_sm(mg_kernel kernel)
{
    return kernel == MG_KERNEL_SHORT || kernel == MG_KERNEL_MEDIUM || kernel == MG_KERNEL_GATED ||
                   kernel == MG_KERNEL_LED || kernel == MG_KERNEL_PLAN ||
                   kernel == MG_KERNEL_TIMED || kernel == MG_KERNEL_ONESHOT ||
                   kernel == MG_KERNEL_TINY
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
    mg_run(mg_group(), (const mg_op *)(const void *)__builtin_amdgcn_kernarg_segment_ptr(), KERNEL);
}
#else
template <mg_kernel KERNEL, int STEPS>
__global__ void __launch_bounds__(MG_MAX_THREADS, blocks_on_an_sm(KERNEL))
    mpix_gpu_run(const __grid_constant__ arguments<STEPS> given)
{
    mg_run(mg_group(), reinterpret_cast<const mg_op *>(&given), KERNEL);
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
    case MG_KERNEL_PACKED:
        return symbol<MG_KERNEL_PACKED, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_SHAPED:
        return symbol<MG_KERNEL_SHAPED, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_MERGE:
        return symbol<MG_KERNEL_MERGE, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_MAPPED:
        return symbol<MG_KERNEL_MAPPED, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_LONG:
        return symbol<MG_KERNEL_LONG, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_SHORT:
        return symbol<MG_KERNEL_SHORT, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_MEDIUM:
        return symbol<MG_KERNEL_MEDIUM, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_GATED:
        return symbol<MG_KERNEL_GATED, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_PLAN:
        return symbol<MG_KERNEL_PLAN, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_PAIRS:
        return symbol<MG_KERNEL_PAIRS, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_TIMED:
        return symbol<MG_KERNEL_TIMED, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_CHECK:
        return symbol<MG_KERNEL_CHECK, MG_MAX_STEPS>(few_steps);
    case MG_KERNEL_ONESHOT:
        return symbol<MG_KERNEL_ONESHOT, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_BULK:
        return symbol<MG_KERNEL_BULK, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_COMBINE:
        return symbol<MG_KERNEL_COMBINE, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_HANDOFF:
        return symbol<MG_KERNEL_HANDOFF, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_TINY:
        return symbol<MG_KERNEL_TINY, MG_FEW_STEPS>(few_steps);
    case MG_KERNEL_LOAN:
        return symbol<MG_KERNEL_LOAN, MG_FEW_STEPS>(few_steps);
    default:
        return symbol<MG_KERNEL_LED, MG_MAX_STEPS>(few_steps);
    }
}
