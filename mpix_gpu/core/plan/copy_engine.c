/* Puts the copies into side streams, and orders those with the queue's stream. */
#include "core/plan/copy_engine.h"

#include <stdlib.h>

#include "core/context/host_wait.h"
#include "core/plan/launch.h"

static int take_side_stream(mg_copy_engines *engines, mg_side_stream **taken)
{
    mg_device *device = engines->context->device;
    mg_side_stream *side_stream;
    SLIST_FOREACH (side_stream, &engines->side_streams, link)
        if (!side_stream->taken)
            break;
    if (!side_stream) {
        side_stream = calloc(1, sizeof *side_stream);
        const int status =
            side_stream ? device->ops->open_beside(device, &side_stream->device) : MG_NO_MEMORY();
        if (status != MPI_SUCCESS) {
            free(side_stream);
            return status;
        }
        SLIST_INSERT_HEAD(&engines->side_streams, side_stream, link);
    }
    side_stream->taken = true;
    *taken = side_stream;
    return MPI_SUCCESS;
}

static mg_launch launch_for(const mg_context *context, const mg_pair *pair, unsigned actions)
{
    mg_launch launch = {mg_launch_head_of(context, MG_KERNEL_COPY_ENGINE, 1, 1, 0), {{pair->step}}};
    launch.head.count = launch.head.carried = 1;
    launch.steps[0].actions = (uint8_t)actions;
    return launch;
}

int mg_copy_engine_begin(mg_copy_engines *engines, mg_pair *pair)
{
    mg_context *context = engines->context;
    if (context->device->ops->is_capturing(context->device))
        pair->in_graph = true;
    if (!pair->side_stream)
        MG_TRY(take_side_stream(engines, &pair->side_stream));
    const mg_launch begin = launch_for(context, pair, MG_START);
    return mg_launch_enqueue(context, &begin);
}

int mg_copy_engine_fork(mg_copy_engines *engines, mg_pair *pair)
{
    const mg_step *step = &pair->step;
    mg_device *beside = pair->side_stream->device;
    const mg_device_ops *ops = beside->ops;
    MG_TRY(ops->follow(beside, engines->context->device));
    MG_TRY(ops->await_wait_flags(beside, 1, &step->pair.my_wait_flag));
    MG_TRY(ops->copy(beside, mg_slices_snapshot(step), step->pair.mine,
                     step->slices * sizeof(mg_slice)));
    MG_TRY(ops->copy(beside, step->buffer, step->pair.remote, step->bytes));
    const mg_launch end = launch_for(engines->context, pair, 0);
    return ops->launch(beside, &end);
}

int mg_copy_engine_join(mg_copy_engines *engines, mg_pair *pair)
{
    mg_device *device = engines->context->device;
    return device->ops->follow(device, pair->side_stream->device);
}

void mg_copy_engine_release(mg_pair *pair)
{
    if (pair->side_stream)
        pair->side_stream->taken = false;
}

void mg_copy_engines_drain(mg_copy_engines *engines)
{
    const mg_side_stream *each;
    SLIST_FOREACH (each, &engines->side_streams, link) {
        bool idle = false;
        for (uint32_t polls = 0;
             each->device->ops->is_idle(each->device, &idle) == MPI_SUCCESS && !idle; polls++)
            mg_host_pause(engines->context, polls);
    }
}

void mg_copy_engines_destroy(mg_copy_engines *engines)
{
    for (mg_side_stream *each = SLIST_FIRST(&engines->side_streams), *next; each; each = next) {
        next = SLIST_NEXT(each, link);
        each->device->ops->close(each->device);
        free(each);
    }
}
