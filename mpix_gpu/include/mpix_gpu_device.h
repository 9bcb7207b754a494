/* mpix-gpu: starting, testing and waiting for messages inside a running kernel, with CUDA or HIP.
 * Without their compilers, the calls by thread are there for the functions of a host queue.
 *
 * MPIX_GpuRequest_get_device and MPIX_GpuHalo_get_device_gather or _scatter give a handle, which a
 * kernel takes as a plain argument. One thread, one whole warp or one whole block makes each call,
 * and moves the data itself. A warp's or a block's calls are barriers for it, and all its threads
 * get the same result.
 *
 * - The group must have seen the writes to what it sends before the start, and others may read what
 *   it has received once they have met it after the wait. Across blocks that takes a grid
 *   barrier.
 * - One group at a time may use a request or a halo. Each start has its wait, or a test that says
 *   done, before the host starts it again. The two sides of a pair need not both be in kernels.
 * - The kernel runs in the queue's stream, or ends before the request, halo or queue is freed.
 * - A wait obeys the queue's timeout, and is reported when it stalls. It does not advance the
 *   queue's direct calls. */
#ifndef MPIX_GPU_DEVICE_H
#define MPIX_GPU_DEVICE_H

#define MG_IN_PROGRAM
#include "kernel/device_request.h"

#ifndef MPIX_GPU_HAS_DEVICE_REQUEST
#define MPIX_GPU_HAS_DEVICE_REQUEST
typedef struct MPIX_GpuDeviceRequest_opaque *MPIX_GpuDeviceRequest;
#endif

enum {
    MPIX_GPU_DEVICE_DONE = MG_DONE,       /* 0 */
    MPIX_GPU_DEVICE_PENDING = MG_NOT_YET, /* only from a test */
    /* The queue has failed. The kernel should end, and MPIX_GpuQueue_wait gives the cause. */
    MPIX_GPU_DEVICE_FAILED = MG_HAS_FAILED,
    MPIX_GPU_DEVICE_ACTIVE = MG_IS_ACTIVE, /* a start before the last one's wait; it did nothing */
    MPIX_GPU_DEVICE_VERSION =
        MG_WRONG_VERSION /* compile the kernel again, with the library's header */
};

/* A start never waits for the peer, nor does a test. A wait or a test of a request that is not
 * active is done at once. */
#define MG_DEFINE_DEVICE_CALLS(suffix, scope)                                                      \
    MG_FN int MPIX_GpuDevice_start##suffix(MPIX_GpuDeviceRequest request)                          \
    {                                                                                              \
        mg_device_request *own = (mg_device_request *)(void *)request;                             \
        return (int)mg_device_start(mg_group_of(scope, own->workspace), own);                      \
    }                                                                                              \
    MG_FN int MPIX_GpuDevice_test##suffix(MPIX_GpuDeviceRequest request)                           \
    {                                                                                              \
        mg_device_request *own = (mg_device_request *)(void *)request;                             \
        return (int)mg_device_wait(mg_group_of(scope, own->workspace), own, false);                \
    }                                                                                              \
    MG_FN int MPIX_GpuDevice_wait##suffix(MPIX_GpuDeviceRequest request)                           \
    {                                                                                              \
        mg_device_request *own = (mg_device_request *)(void *)request;                             \
        return (int)mg_device_wait(mg_group_of(scope, own->workspace), own, true);                 \
    }

/* MPIX_GpuDevice_start, _test and _wait; the same with _warp; and with _block. */
MG_DEFINE_DEVICE_CALLS(, MG_BY_THREAD)
#ifdef MG_ON_GPU
MG_DEFINE_DEVICE_CALLS(_warp, MG_BY_WARP)
MG_DEFINE_DEVICE_CALLS(_block, MG_BY_BLOCK)
#endif

#endif
