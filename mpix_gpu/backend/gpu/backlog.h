/* Bounds how far the host runs ahead of a GPU's stream. The driver has room for about 1,000
 * launches, and past that a launch blocks with no progress for plain MPI, which a peer may need.
 * So the library waits first, at a depth that leaves room for the program's own kernels. */
#ifndef MG_BACKEND_GPU_BACKLOG_H
#define MG_BACKEND_GPU_BACKLOG_H

#include "backend/gpu/gpu.h"

/* Before each entry in the stream. */
int mg_gpu_await_room(mg_gpu *self);

#endif
