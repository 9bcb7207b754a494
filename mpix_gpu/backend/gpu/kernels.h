/* The protocol's kernels. */
#pragma once

#include "kernel/abi/abi.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The symbol of a kernel whose argument is an mg_launch of MG_FEW_STEPS, or of MG_MAX_STEPS. */
const void *mg_gpu_kernel(enum mg_kernel kernel, bool few_steps);

#ifdef __cplusplus
}
#endif
