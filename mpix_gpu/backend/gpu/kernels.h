/* The protocol's kernels. */
#pragma once

#include "kernel/abi/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A kernel comes with an argument of MG_FEW_STEPS, of MG_SOME_STEPS and of MG_MAX_STEPS. A shorter
 * one is quicker to launch. */
enum mg_argument_size {
    MG_SHORT_ARGUMENT,
    MG_MEDIUM_ARGUMENT,
    MG_LONG_ARGUMENT,
    MG_ARGUMENT_SIZES
};

static inline enum mg_argument_size mg_argument_size_of(const mg_launch *launch)
{
    return launch->head.carried <= MG_FEW_STEPS    ? MG_SHORT_ARGUMENT
           : launch->head.carried <= MG_SOME_STEPS ? MG_MEDIUM_ARGUMENT
                                                   : MG_LONG_ARGUMENT;
}

/* Returns the kernel's symbol. It is the medium one's if the compiler has no long arguments. */
const void *mg_gpu_kernel(enum mg_kernel kernel, enum mg_argument_size size);

#ifdef __cplusplus
}
#endif
