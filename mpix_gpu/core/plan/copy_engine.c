/* Puts the copies into side streams, and orders those with the queue's stream. */
#include "core/plan/copy_engine.h"

#include "core/plan/enqueue.h"

static mg_launch launch_for(const mg_context *context, const mg_pair *pair, unsigned actions)
{
    mg_launch launch = {mg_launch_head_of(context, MG_KERNEL_COPY_ENGINE, 1, 1, 0), {{pair->step}}};
    launch.head.count = launch.head.carried = 1;
    launch.steps[0].actions = (uint8_t)actions;
    return launch;
}

int mg_copy_engine_begin(mg_side_streams *streams, mg_pair *pair)
{
    mg_context *context = streams->context;
    if (context->device->ops->is_capturing(context->device))
        pair->in_graph = true;
    if (!pair->side_stream)
        MG_TRY(mg_side_stream_take(streams, true, &pair->side_stream));
    const mg_launch begin = launch_for(context, pair, MG_START);
    return mg_launch_enqueue(context, &begin);
}

int mg_copy_engine_fork(mg_side_streams *streams, mg_pair *pair)
{
    const mg_step *step = &pair->step;
    mg_device *beside = pair->side_stream->device;
    const mg_device_ops *ops = beside->ops;
    MG_TRY(ops->follow(beside, streams->context->device, NULL));
    MG_TRY(ops->await_wait_flags(beside, 1, &step->pair.my_wait_flag));
    MG_TRY(ops->copy(beside, mg_slices_snapshot(step), step->pair.mine,
                     step->slices * sizeof(mg_slice)));
    MG_TRY(ops->copy(beside, step->buffer, step->pair.remote, step->bytes));
    const mg_launch end = launch_for(streams->context, pair, 0);
    return ops->launch(beside, &end);
}

int mg_copy_engine_join(mg_side_streams *streams, mg_pair *pair)
{
    mg_device *device = streams->context->device;
    return device->ops->follow(device, pair->side_stream->device, NULL);
}

void mg_copy_engine_release(mg_pair *pair)
{
    if (pair->side_stream)
        pair->side_stream->taken = false;
}
