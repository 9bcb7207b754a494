/* The user kernel on a GPU, for a thread, a warp or a block. */
#include "user-kernel-body.h"
#include "vendor.h"

namespace
{

enum { WIDTH = 64, HEIGHT = 4 };

/* The group is the last thread, the last warp, or the whole block of two dimensions. */
template <user_scope SCOPE>
__global__ void __launch_bounds__(WIDTH *HEIGHT) run(const user_kernel job)
{
    const unsigned all = WIDTH * HEIGHT, thread = threadIdx.y * WIDTH + threadIdx.x;
    const unsigned threads = SCOPE == SCOPE_THREAD ? 1 : SCOPE == SCOPE_WARP ? warpSize : all;
    if (thread + threads < all)
        return;
    const uint64_t wrong = user_kernel_run(&job, SCOPE, thread - (all - threads), threads);
    if (wrong)
        atomicAdd((unsigned long long *)job.mismatches, wrong);
}

} // namespace

int user_kernel_launch_on_gpu(void *stream, user_kernel kernel)
{
    const void *const kernels[] = {(void *)run<SCOPE_THREAD>, (void *)run<SCOPE_WARP>,
                                   (void *)run<SCOPE_BLOCK>};
    void *arguments[] = {&kernel};
    GPU(FuncAttributes) attributes;
    if (kernel.rounds)
        return GPU(LaunchKernel)(kernels[kernel.scope], 1, dim3(WIDTH, HEIGHT), arguments, 0,
                                 (GPU(Stream_t))stream);
    for (const void *each : kernels)
        (void)GPU(FuncGetAttributes)(&attributes, each);
    return GPU(GetLastError)();
}
