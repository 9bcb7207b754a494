/* The routines, for each back end's compiler. */
#ifndef RIG_PLOTS_H
#define RIG_PLOTS_H

#include "mpix_gpu_device.h"
#include "pattern.h"
#include "routine.h"

#ifdef MG_ON_GPU
#define BY_SCOPE(call, scope, request)                                                             \
    ((scope) == RIG_BLOCK  ? MPIX_GpuDevice_##call##_block(request)                                \
     : (scope) == RIG_WARP ? MPIX_GpuDevice_##call##_warp(request)                                 \
                           : MPIX_GpuDevice_##call(request))
#else
#define BY_SCOPE(call, scope, request) ((void)(scope), MPIX_GpuDevice_##call(request))
#endif

/* Goes on only while all is well. */
#define THEN(call, request) (answer = answer ? answer : BY_SCOPE(call, scope, request))

MG_FN int plot_finish(const rig_routine *job, enum rig_scope scope, MPIX_GpuDeviceRequest request)
{
    if (job->plot != RIG_POLLS)
        return BY_SCOPE(wait, scope, request);
    int answer;
    for (uint32_t polls = 0; (answer = BY_SCOPE(test, scope, request)) == MPIX_GPU_DEVICE_PENDING;)
        mg_relax(polls++);
    return answer;
}

MG_FN int plot_rounds(const rig_routine *job, enum rig_scope scope, size_t thread, size_t threads,
                      uint64_t *wrong)
{
    int answer = MPIX_GPU_DEVICE_DONE;
    for (uint64_t round = 0; !answer && round < (uint64_t)job->rounds; round++) {
        for (size_t i = thread; i < job->bytes; i += threads)
            job->out[i] = (char)rig_pattern(job->out_seed + round, i);
        THEN(start, job->receive);
        if (job->send)
            THEN(start, job->send);
        const int again = job->plot == RIG_TWICE ? BY_SCOPE(start, scope, job->receive) : 0;
        answer = answer ? answer : plot_finish(job, scope, job->receive);
        answer = answer || !job->send ? answer : plot_finish(job, scope, job->send);
        for (size_t i = thread; !answer && i < job->bytes; i += threads)
            *wrong += job->in[i] != (char)rig_pattern(job->in_seed + round, i);
        answer = answer ? answer : again;
    }
    return answer;
}

MG_FN int plot_pingpong(const rig_routine *job, enum rig_scope scope, size_t thread)
{
    int answer = MPIX_GPU_DEVICE_DONE;
    if (job->plot == RIG_RETURN) {
        THEN(start, job->receive);
        THEN(wait, job->receive);
    }
    for (int left = job->rounds; !answer && left--;) {
        const bool awaits = left || job->plot == RIG_SERVE;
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
MG_FN uint64_t plot_run(const rig_routine *job, enum rig_scope scope, size_t thread, size_t threads)
{
    uint64_t wrong = 0;
    const int answer = job->plot == RIG_SERVE || job->plot == RIG_RETURN
                           ? plot_pingpong(job, scope, thread)
                           : plot_rounds(job, scope, thread, threads, &wrong);
    if (thread == 0)
        *job->answer = answer;
    return wrong;
}

#endif
