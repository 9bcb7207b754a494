#include "plots.h"
#include "vendor.h"

namespace
{

enum { WIDTH = 64, HEIGHT = 4 };

/* The group is the last thread, the last warp, or the whole block of two dimensions. */
template <rig_scope SCOPE>
__global__ void __launch_bounds__(WIDTH *HEIGHT) perform(const rig_routine job)
{
    const unsigned all = WIDTH * HEIGHT, thread = threadIdx.y * WIDTH + threadIdx.x;
    const unsigned threads = SCOPE == RIG_THREAD ? 1 : SCOPE == RIG_WARP ? warpSize : all;
    if (thread + threads < all)
        return;
    const uint64_t wrong = plot_run(&job, SCOPE, thread - (all - threads), threads);
    if (wrong)
        atomicAdd((unsigned long long *)job.mismatches, wrong);
}

} // namespace

int rig_gpu_perform(void *stream, rig_routine routine)
{
    const void *const kernels[] = {(void *)perform<RIG_THREAD>, (void *)perform<RIG_WARP>,
                                   (void *)perform<RIG_BLOCK>};
    void *arguments[] = {&routine};
    GPU(FuncAttributes) attributes;
    if (routine.rounds)
        return GPU(LaunchKernel)(kernels[routine.scope], 1, dim3(WIDTH, HEIGHT), arguments, 0,
                                 (GPU(Stream_t))stream);
    for (const void *kernel : kernels)
        (void)GPU(FuncGetAttributes)(&attributes, kernel);
    return GPU(GetLastError)();
}
