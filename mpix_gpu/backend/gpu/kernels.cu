/* The GPU's kernels, from the table in kernel/abi/kernels.h. */
#include "backend/gpu/kernels.h"

#include "kernel/run.h"

namespace
{

template <int STEPS> struct arguments {
    mg_launch_head head;
    mg_step steps[STEPS];
};

static_assert(sizeof(arguments<MG_MAX_STEPS>) == sizeof(mg_launch), "a launch is a long argument");
/* These also complete the shorter types. Clang 15 loses a kernel whose argument's type is not. */
static_assert(sizeof(arguments<MG_SOME_STEPS>) <= 4096 &&
                  sizeof(mg_launch::fields) <= sizeof(arguments<MG_SOME_STEPS>::steps),
              "a medium argument has room for the fields");
static_assert(sizeof(mg_team) <= sizeof(arguments<MG_FEW_STEPS>::steps) &&
                  sizeof(mg_combination) <= sizeof(arguments<MG_FEW_STEPS>::steps),
              "a team or a combination is a short argument");
static_assert(sizeof(arguments<MG_PLAIN_STEPS>) < sizeof(arguments<MG_FEW_STEPS>),
              "a blocking call's argument is shorter still");

#ifdef __HIP__
/* With room for two blocks on a compute unit, the registers would spill to scratch memory. */
#define BOUNDS(blocks) __launch_bounds__(MG_MAX_THREADS)
#define PARAMETER const arguments<STEPS>
#define ARGUMENT find_argument()

/* The argument is read where it lies, since taking its address would give every thread a copy.
 * Before gfx942 that is host memory, so its first cache lines are fetched at once, and not each
 * when another has arrived. */
MG_FN const mg_launch *find_argument()
{
    const auto *words = (const uint32_t *)__builtin_amdgcn_kernarg_segment_ptr();
    uint32_t any = 0;
    MG_UNROLL
    for (size_t at = 0; at < sizeof(arguments<MG_PLAIN_STEPS>); at += 64)
        any |= words[at / sizeof *words];
    asm volatile("" ::"s"(any));
    return (const mg_launch *)words;
}
#else
#define BOUNDS(blocks) __launch_bounds__(MG_MAX_THREADS, blocks)
#define PARAMETER const __grid_constant__ arguments<STEPS> given
#define ARGUMENT (const mg_launch *)&given
#endif

#define DEFINE_KERNEL(NAME, name, steps, blocks)                                                   \
    template <int STEPS> __global__ void BOUNDS(blocks) mpix_gpu_##name(PARAMETER)                 \
    {                                                                                              \
        mg_run_##name(mg_thread_group(), ARGUMENT);                                                \
    }
MG_KERNEL_TABLE(DEFINE_KERNEL)

/* CUDA has had arguments above 4 KiB since 12.1. */
#if defined __HIP__ || CUDART_VERSION < 12010
constexpr int LONGEST = MG_SOME_STEPS;
#else
constexpr int LONGEST = MG_MAX_STEPS;
#endif

constexpr int fewer(int a, int b)
{
    return a < b ? a : b;
}

} // namespace

#define SYMBOLS(NAME, name, steps, blocks)                                                         \
    {(const void *)mpix_gpu_##name<fewer(steps, MG_FEW_STEPS)>,                                    \
     (const void *)mpix_gpu_##name<fewer(steps, MG_SOME_STEPS)>,                                   \
     (const void *)mpix_gpu_##name<fewer(steps, LONGEST)>},

const void *mg_gpu_kernel(enum mg_kernel kernel, enum mg_argument_size size)
{
    static const void *const symbols[][MG_ARGUMENT_SIZES] = {MG_KERNEL_TABLE(SYMBOLS)};
    return symbols[kernel][size];
}
