#include "backend/gpu/backlog.h"

/* The host may be 256 calls ahead, with three stream entries for each call. */
enum { BATCH_CALLS = 256 / MG_BACKLOG_BATCHES, BATCH_ENTRIES = 3 * BATCH_CALLS };

/* Ends the batch with the oldest batch's event, after waiting for the stream to pass that event. */
static int close_batch(mg_gpu *self)
{
    mg_device *device = &self->device;
    void **event = &self->backlog.events[self->backlog.batches++ % MG_BACKLOG_BATCHES];
    bool passed = !*event;
    for (uint32_t polls = 0; !passed; mg_device_pause(device, polls++))
        MG_TRY(device->ops->has_passed(device, (mg_marker){*event}, &passed));
    return self->calls->record(self, self->stream, event);
}

int mg_gpu_await_room(mg_gpu *self)
{
    mg_gpu_backlog *backlog = &self->backlog;
    const bool is_new_call = backlog->last_call != self->device.calls;
    /* A side stream has no `pause`. It is never further behind than the queue's stream. */
    if (!self->device.pause)
        return MPI_SUCCESS;
    if (backlog->entries >= BATCH_ENTRIES || (is_new_call && backlog->calls >= BATCH_CALLS)) {
        backlog->calls = backlog->entries = 0;
        if (!self->device.ops->is_capturing(&self->device))
            MG_TRY(close_batch(self));
    }
    backlog->last_call = self->device.calls;
    backlog->calls += is_new_call;
    backlog->entries++;
    return MPI_SUCCESS;
}
