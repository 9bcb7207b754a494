/* Limits how far the host runs ahead of a GPU's stream.
 * The driver has room for about 1,000 launches. Beyond that a launch blocks with no MPI progress,
 * which a peer may need. So the library waits earlier, and leaves room for the program's
 * kernels. */
#pragma once

#include "backend/gpu/gpu.h"

/* Call it before each entry that is added to the stream. It may block. */
int mg_gpu_await_room(mg_gpu *self);
