/* Keeps a queue's operations in the order of their calls, even when its stream changes.
 * The program may set another stream, and a per-thread default stream differs in each thread. */
#pragma once

#include "backend/gpu/gpu.h"

/* Put these around code that gives the stream work. The first may wait for room. If it succeeds,
 * the second must follow, and returns `status` or its own error. */
int mg_gpu_enqueue_begin(mg_gpu *self);
int mg_gpu_enqueue_end(mg_gpu *self, int status);

/* These implement mg_device_ops. */
int mg_gpu_set_stream(mg_device *device, void *stream);
int mg_gpu_await_stream(mg_device *device, void *stream);
int mg_gpu_check_order(mg_device *device);
int mg_gpu_follow(mg_device *device, mg_device *other, const mg_marker *marker);
int mg_gpu_mark(mg_device *device, mg_marker *marker);
int mg_gpu_is_idle(mg_device *device, bool *idle);
bool mg_gpu_is_capturing(mg_device *device);
int mg_gpu_background_is_idle(mg_device *device, bool *idle);

/* The members of mg_device_ops that are the same for CUDA and HIP. */
#define MG_GPU_COMMON_OPS                                                                          \
    .set_stream = mg_gpu_set_stream, .await_stream = mg_gpu_await_stream,                          \
    .check_order = mg_gpu_check_order, .mark = mg_gpu_mark, .is_idle = mg_gpu_is_idle,             \
    .is_capturing = mg_gpu_is_capturing, .collect = mg_gpu_collect, .abandon = mg_gpu_abandon,     \
    .import = mg_gpu_import, .release = mg_gpu_release,                                            \
    .count_deferred_releases = mg_gpu_count_deferred,                                              \
    .background_is_idle = mg_gpu_background_is_idle

/* Destroys the device's events. */
void mg_gpu_streams_destroy(mg_gpu *self);
