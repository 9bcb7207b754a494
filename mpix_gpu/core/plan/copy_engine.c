#include "core/plan/copy_engine.h"

#include <stdlib.h>

#include "core/p2p/request.h"
#include "core/plan/launch.h"
#include "core/queue/completion.h"

static int take_side_stream(mg_queue *queue, mg_side_stream **taken)
{
    mg_side_stream *side_stream;
    SLIST_FOREACH (side_stream, &queue->side_streams, link)
        if (!side_stream->taken)
            break;
    if (!side_stream) {
        side_stream = calloc(1, sizeof *side_stream);
        const int status =
            side_stream ? queue->device->ops->open_beside(queue->device, &side_stream->device)
                        : MG_NO_MEMORY();
        if (status != MPI_SUCCESS) {
            free(side_stream);
            return status;
        }
        SLIST_INSERT_HEAD(&queue->side_streams, side_stream, link);
    }
    side_stream->taken = true;
    *taken = side_stream;
    return MPI_SUCCESS;
}

int mg_copy_engine_begin(mg_request *request)
{
    mg_device *device = request->queue->device;
    if (device->ops->is_capturing(device))
        request->pair->in_graph = true;
    if (!request->side_stream)
        MG_TRY(take_side_stream(request->queue, &request->side_stream));
    return mg_launch_copy_engine(request->queue, device, &request->pair->step, MG_START);
}

int mg_copy_engine_fork(const mg_request *request)
{
    const mg_step *step = &request->pair->step;
    mg_device *beside = request->side_stream->device;
    const mg_device_ops *ops = beside->ops;
    MG_TRY(ops->follow(beside, request->queue->device));
    MG_TRY(ops->await_wait_flags(beside, 1, &step->pair.my_wait_flag));
    MG_TRY(ops->copy(beside, mg_slices_snapshot(step), step->pair.mine,
                     step->slices * sizeof(mg_slice)));
    MG_TRY(ops->copy(beside, step->buffer, step->pair.remote, step->bytes));
    return mg_launch_copy_engine(request->queue, beside, step, 0);
}

int mg_copy_engine_join(const mg_request *request)
{
    mg_device *device = request->queue->device;
    return device->ops->follow(device, request->side_stream->device);
}

void mg_side_streams_drain(mg_queue *queue)
{
    const mg_side_stream *each;
    SLIST_FOREACH (each, &queue->side_streams, link) {
        bool idle = false;
        for (uint32_t polls = 0;
             each->device->ops->is_idle(each->device, &idle) == MPI_SUCCESS && !idle; polls++)
            mg_queue_pause(queue, polls);
    }
}

void mg_side_streams_destroy(mg_queue *queue)
{
    for (mg_side_stream *each = SLIST_FIRST(&queue->side_streams), *next; each; each = next) {
        next = SLIST_NEXT(each, link);
        each->device->ops->close(each->device);
        free(each);
    }
}
