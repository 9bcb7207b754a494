#include "device/cuda/kernels.h"

#include <string.h>

#include "device/protocol/run.h"

namespace {

template <int STEPS> struct arguments {
    mg_op_head head;
    mg_step steps[STEPS];
};

/* Only the led kernel needs more registers than half of an SM's. */
template <mg_kernel KERNEL, int STEPS>
__global__ void __launch_bounds__(MG_MAX_THREADS, KERNEL == MG_KERNEL_LED ? 1 : 2)
    mpix_gpu_run(const __grid_constant__ arguments<STEPS> given)
{
    const mg_op *op = reinterpret_cast<const mg_op *>(&given);
#if __CUDA_ARCH__ >= 900
    /* The launch may come before the kernel ahead has ended. One that waits does not pass that on:
     * the next kernel's blocks would sit on the GPU for as long as it waits. */
    cudaGridDependencySynchronize();
    if (!(op->head.flags & MG_OP_WAITS))
        cudaTriggerProgrammaticLaunchCompletion();
#endif
    if (KERNEL == MG_KERNEL_EXPRESS)
        mg_run_express(mg_group(), op);
    else if (KERNEL == MG_KERNEL_PAIRS)
        mg_run_pairs(mg_group(), op);
    else
        mg_run_led(mg_group(), op);
}

template <mg_kernel KERNEL> const void *symbol(bool few_steps)
{
    return few_steps ? (const void *)mpix_gpu_run<KERNEL, MG_FEW_STEPS>
                     : (const void *)mpix_gpu_run<KERNEL, MG_MAX_STEPS>;
}

} // namespace

const void *mg_cuda_kernel(enum mg_kernel kernel, bool few_steps)
{
    return kernel == MG_KERNEL_EXPRESS ? symbol<MG_KERNEL_EXPRESS>(few_steps)
           : kernel == MG_KERNEL_PAIRS ? symbol<MG_KERNEL_PAIRS>(few_steps)
                                       : symbol<MG_KERNEL_LED>(few_steps);
}
