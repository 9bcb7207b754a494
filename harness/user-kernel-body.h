/* The body of the user kernel, which the host's and the GPU's compilers both include. */
#ifndef HARNESS_USER_KERNEL_BODY_H
#define HARNESS_USER_KERNEL_BODY_H

#include "mpix_gpu_device.h"
#include "pattern.h"
#include "user-kernel.h"

#if defined __CUDACC__ || defined __HIP__
#define USER_FN static __device__ inline __attribute__((always_inline))
#define USER_PAUSE(polls) ((void)(polls))
#define BY_SCOPE(call, scope, request)                                                             \
    ((scope) == SCOPE_BLOCK  ? MPIX_GpuDevice_##call##_block(request)                              \
     : (scope) == SCOPE_WARP ? MPIX_GpuDevice_##call##_warp(request)                               \
                             : MPIX_GpuDevice_##call(request))
#else
#include "util/pause.h"
#define USER_FN static inline
#define USER_PAUSE mg_pause
#define BY_SCOPE(call, scope, request) ((void)(scope), MPIX_GpuDevice_##call(request))
#endif

/* Makes the call only if all before it have succeeded. */
#define THEN(call, request) (answer = answer ? answer : BY_SCOPE(call, scope, request))

USER_FN int user_kernel_finish(const user_kernel *job, enum user_scope scope,
                               MPIX_GpuDeviceRequest request)
{
    if (job->loop != LOOP_TEST)
        return BY_SCOPE(wait, scope, request);
    int answer;
    for (uint32_t polls = 0; (answer = BY_SCOPE(test, scope, request)) == MPIX_GPU_DEVICE_PENDING;)
        USER_PAUSE(polls++);
    return answer;
}

USER_FN int user_kernel_rounds(const user_kernel *job, enum user_scope scope, size_t thread,
                               size_t threads, uint64_t *wrong)
{
    int answer = MPIX_GPU_DEVICE_DONE;
    for (uint64_t round = 0; !answer && round < (uint64_t)job->rounds; round++) {
        for (size_t i = thread; i < job->bytes; i += threads)
            job->out[i] = (char)harness_pattern(job->out_seed + round, i);
        THEN(start, job->receive);
        if (job->send)
            THEN(start, job->send);
        const int again = job->loop == LOOP_START_TWICE ? BY_SCOPE(start, scope, job->receive) : 0;
        answer = answer ? answer : user_kernel_finish(job, scope, job->receive);
        answer = answer || !job->send ? answer : user_kernel_finish(job, scope, job->send);
        for (size_t i = thread; !answer && i < job->bytes; i += threads)
            *wrong += job->in[i] != (char)harness_pattern(job->in_seed + round, i);
        answer = answer ? answer : again;
    }
    return answer;
}

USER_FN int user_kernel_pingpong(const user_kernel *job, enum user_scope scope, size_t thread)
{
    int answer = MPIX_GPU_DEVICE_DONE;
    if (job->loop == LOOP_PONG) {
        THEN(start, job->receive);
        THEN(wait, job->receive);
    }
    for (int left = job->rounds; !answer && left--;) {
        const bool awaits = left || job->loop == LOOP_PING;
        if (thread == 0)
            *job->out = (char)(*job->in + 1);
        THEN(start, job->send);
        if (awaits)
            THEN(start, job->receive);
        THEN(wait, job->send);
        THEN(wait, job->receive);
    }
    return answer;
}

/* Returns the bytes that this thread has found wrong. */
USER_FN uint64_t user_kernel_run(const user_kernel *job, enum user_scope scope, size_t thread,
                                 size_t threads)
{
    uint64_t wrong = 0;
    const int answer = job->loop == LOOP_PING || job->loop == LOOP_PONG
                           ? user_kernel_pingpong(job, scope, thread)
                           : user_kernel_rounds(job, scope, thread, threads, &wrong);
    if (thread == 0)
        *job->answer = answer;
    return wrong;
}

#endif
