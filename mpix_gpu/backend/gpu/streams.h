/* Keeps a queue's operations in the order of their calls, in whichever streams they go to. The
 * stream changes when the program sets another, and a per-thread default stream is another in each
 * thread. */
#ifndef MG_BACKEND_GPU_STREAMS_H
#define MG_BACKEND_GPU_STREAMS_H

#include "backend/gpu/gpu.h"

/* Around whatever gives the stream work. The first may wait for room. If it succeeds the second
 * must follow, which returns `status` or its own error. */
int mg_gpu_enqueue_begin(mg_gpu *self);
int mg_gpu_enqueue_end(mg_gpu *self, int status);

/* For the table of operations. */
int mg_gpu_set_stream(mg_device *device, void *stream);
int mg_gpu_await_stream(mg_device *device, void *stream);
int mg_gpu_check_order(mg_device *device);
int mg_gpu_follow(mg_device *device, mg_device *other);
int mg_gpu_mark(mg_device *device, mg_marker *marker);
int mg_gpu_is_idle(mg_device *device, bool *idle);
bool mg_gpu_is_capturing(mg_device *device);

/* Destroys the device's events. */
void mg_gpu_streams_destroy(mg_gpu *self);

#endif
