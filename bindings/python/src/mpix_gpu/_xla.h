/* The handlers for XLA, and their table of queues. mpix_gpu.jax finds these with ctypes. */
#ifndef MPIX_GPU_XLA_H
#define MPIX_GPU_XLA_H

#include "_xla_abi.h"

#include <mpi.h>

/* Returns the queue's key, which is never used again, or 0 if there is no memory. `stream` is null
 * for a host queue. */
int64_t mg_xla_add_queue(MPIX_GpuQueue queue, void *stream);
/* Between these two, no handler uses the queue. With `remove`, none ever does again. */
void mg_xla_lock_queue(int64_t key);
void mg_xla_unlock_queue(int64_t key, int remove);

/* These run one call. The first blocks until it is complete, and the others only enqueue it. */
void *mg_xla_on_host(mg_xla_frame *frame);
void *mg_xla_in_stream(mg_xla_frame *frame);
void *mg_xla_in_stream_or_graph(mg_xla_frame *frame);
/* Writes XLA's stream to the host address that is its attribute. */
void *mg_xla_find_stream(mg_xla_frame *frame);

#endif
