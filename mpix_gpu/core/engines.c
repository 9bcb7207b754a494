#include "core/engines.h"

#include <stdlib.h>

#include "core/completion.h"
#include "core/launch.h"
#include "core/request.h"

static int take_siding(mg_queue *queue, mg_siding **taken)
{
    mg_siding *siding;
    SLIST_FOREACH (siding, &queue->sidings, link)
        if (!siding->taken)
            break;
    if (!siding) {
        siding = calloc(1, sizeof *siding);
        const int status = siding ? queue->device->ops->open_beside(queue->device, &siding->device)
                                  : MG_NO_MEMORY();
        if (status != MPI_SUCCESS) {
            free(siding);
            return status;
        }
        SLIST_INSERT_HEAD(&queue->sidings, siding, link);
    }
    siding->taken = true;
    *taken = siding;
    return MPI_SUCCESS;
}

int mg_engine_begin(mg_request *request)
{
    mg_device *device = request->queue->device;
    if (device->ops->is_capturing(device))
        request->pair->in_graph = true;
    if (!request->siding)
        MG_TRY(take_siding(request->queue, &request->siding));
    return mg_launch_handoff(request->queue, device, &request->pair->step, MG_START);
}

int mg_engine_fork(const mg_request *request)
{
    const mg_step *step = &request->pair->step;
    mg_device *beside = request->siding->device;
    const mg_device_ops *ops = beside->ops;
    MG_TRY(ops->follow(beside, request->queue->device));
    MG_TRY(ops->await_bells(beside, 1, &step->pair.my_bell));
    MG_TRY(ops->copy(beside, mg_noted_lanes(step), step->pair.mine, step->lanes * sizeof(mg_lane)));
    MG_TRY(ops->copy(beside, step->buffer, step->pair.remote, step->bytes));
    return mg_launch_handoff(request->queue, beside, step, 0);
}

int mg_engine_join(const mg_request *request)
{
    mg_device *device = request->queue->device;
    return device->ops->follow(device, request->siding->device);
}

void mg_sidings_drain(mg_queue *queue)
{
    const mg_siding *each;
    SLIST_FOREACH (each, &queue->sidings, link) {
        bool idle = false;
        for (uint32_t polls = 0;
             each->device->ops->is_idle(each->device, &idle) == MPI_SUCCESS && !idle; polls++)
            mg_queue_pause(queue, polls);
    }
}

void mg_sidings_destroy(mg_queue *queue)
{
    for (mg_siding *each = SLIST_FIRST(&queue->sidings), *next; each; each = next) {
        next = SLIST_NEXT(each, link);
        each->device->ops->close(each->device);
        free(each);
    }
}
