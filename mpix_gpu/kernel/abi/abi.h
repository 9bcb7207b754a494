/* All the data that the host builds and the kernels work on. Zeroed memory is the valid starting
 * state of every structure, apart from the fields that are marked constant. */
#pragma once

#include "kernel/abi/device_state.h"
#include "kernel/abi/halo.h"
#include "kernel/abi/kernels.h"
#include "kernel/abi/launch.h"
#include "kernel/abi/scratch.h"
