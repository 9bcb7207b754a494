/* Counts a queue's launches, and gives a large wait its second one. */
#include "core/plan/enqueue.h"

#include <string.h>

#include "mpix_gpu.h"

static _Atomic uint32_t launching_gpu_queues;

static bool is_on_gpu(const mg_context *context)
{
    return context->device->identity.kind != MPIX_GPU_STREAM_HOST;
}

bool mg_launch_shares_driver(const mg_context *context)
{
    return launching_gpu_queues > (context->counts.launches != 0) && is_on_gpu(context);
}

void mg_launch_forget(const mg_context *context)
{
    if (context->counts.launches && is_on_gpu(context))
        launching_gpu_queues--;
}

static inline int hand_over(mg_context *context, mg_device *device, const mg_launch *launch)
{
    if (!context->counts.launches && is_on_gpu(context))
        launching_gpu_queues++;
    MG_COUNT_UP(context->counts.launches);
    context->counts.last_kernel = launch->head.kernel;
    return device->ops->launch(device, launch);
}

/* Of the kernels for direct calls, only the general one can resume a wait. */
static int enqueue_with_resumption(mg_context *context, const mg_launch *first)
{
    MG_TRY(hand_over(context, context->device, first));
    mg_launch second = *first;
    second.head.flags ^= MG_LAUNCH_SUSPENDS | MG_LAUNCH_RESUMES;
    if (first->head.flags & MG_LAUNCH_LED) {
        second.head.kernel = MG_KERNEL_GENERAL;
        second.head.threads = (uint16_t)mg_min(first->head.threads, MG_MAX_THREADS / 2);
    }
    MG_COUNT_UP(context->counts.launches);
    return context->device->ops->launch(context->device, &second);
}

int mg_launch_enqueue(mg_context *context, const mg_launch *launch)
{
    return launch->head.flags & MG_LAUNCH_SUSPENDS ? enqueue_with_resumption(context, launch)
                                                   : hand_over(context, context->device, launch);
}

int mg_launch_beside(mg_context *context, mg_device *beside, mg_launch *launch)
{
    launch->head.flags |= MG_LAUNCH_BESIDE;
    return hand_over(context, beside, launch);
}

int mg_launch_with(mg_context *context, const mg_launch_head *head, const void *argument,
                   size_t bytes)
{
    if (!head->blocks)
        return MPI_SUCCESS;
    mg_launch launch;
    launch.head = *head;
    launch.head.carried = (uint8_t)((bytes + sizeof(mg_step) - 1) / sizeof(mg_step));
    memcpy(launch.steps, argument, bytes);
    return mg_launch_enqueue(context, &launch);
}
