/* All the data that the host builds and the kernels work on. Zeroed memory is the valid starting
 * state of every structure, apart from the fields that are marked constant. */
#ifndef MG_KERNEL_ABI_ABI_H
#define MG_KERNEL_ABI_ABI_H

#include "kernel/abi/device_state.h"
#include "kernel/abi/halo.h"
#include "kernel/abi/launch.h"
#include "kernel/abi/scratch.h"

#endif
