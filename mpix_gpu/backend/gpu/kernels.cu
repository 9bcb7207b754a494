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

/* HIP's second bound counts the wavefronts of one of a compute unit's four SIMDs. It reads the
 * argument where it lies, since taking its address would give every thread a copy. */
#ifdef __HIP__
#define BOUNDS(blocks) __launch_bounds__(MG_MAX_THREADS, MG_MAX_THREADS / 64 / 4 * (blocks))
#define PARAMETER const arguments<STEPS>
#define ARGUMENT (const void *)__builtin_amdgcn_kernarg_segment_ptr()
#else
#define BOUNDS(blocks) __launch_bounds__(MG_MAX_THREADS, blocks)
#define PARAMETER const __grid_constant__ arguments<STEPS> given
#define ARGUMENT &given
#endif

#define DEFINE_KERNEL(NAME, name, steps, blocks)                                                   \
    template <int STEPS> __global__ void BOUNDS(blocks) mpix_gpu_##name(PARAMETER)                 \
    {                                                                                              \
        mg_run_##name(mg_thread_group(), (const mg_launch *)ARGUMENT);                             \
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
