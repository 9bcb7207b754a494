/* Makes and releases a GPU's regions. It defers each release, and reuses the region meanwhile.
 * Freeing, unmapping and unpinning all wait until the process's kernels have ended, and block its
 * other launches meanwhile. Behind a kernel that waits for a peer, that can be for ever. So they
 * are deferred until the host waits and finds the streams of all the process's queues idle. Some
 * programs never let that happen, so a queue reuses such regions before it makes new ones. */
#pragma once

#include "backend/gpu/gpu.h"

/* These implement mg_device_ops. */
int mg_gpu_create(mg_device *device, enum mg_memory memory, uint64_t bytes, mg_region *region);
int mg_gpu_import(mg_device *device, const mg_region_name *name, mg_region *region);
void mg_gpu_release(mg_device *device, mg_region *region);
void mg_gpu_defer(mg_device *device, int (*function)(void *), void *argument);
mg_deferred_releases mg_gpu_count_deferred(mg_device *device);
void mg_gpu_collect(mg_device *device);
bool mg_gpu_abandon(mg_device *device);

void mg_gpu_register(mg_gpu *self);
/* This also completes the deferred releases, if it can. */
void mg_gpu_unregister(mg_gpu *self);
/* Put these around code that enqueues a wait or changes the stream. No release runs in between. */
void mg_gpu_defer_collection(void);
void mg_gpu_allow_collection(void);
