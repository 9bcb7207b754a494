/* The protocol's kernels. */
#ifndef MG_DEVICE_GPU_KERNELS_H
#define MG_DEVICE_GPU_KERNELS_H

#include "device/protocol/layout.h"

#ifdef __cplusplus
extern "C" {
#endif

/* The symbol of a kernel whose argument is an mg_op of MG_FEW_STEPS, or of MG_MAX_STEPS. */
const void *mg_gpu_kernel(enum mg_kernel kernel, bool few_steps);

#ifdef __cplusplus
}
#endif

#endif
