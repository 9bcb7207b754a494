#include "backend/gpu/streams.h"

#include "backend/gpu/backlog.h"
#include "backend/gpu/release.h"
#include "mpix_gpu.h"

static bool is_per_thread(const mg_gpu *self)
{
    return self->device.varies_by_thread;
}

static bool has_tail(const mg_gpu *self)
{
    return self->outside.state != MG_TAIL_NONE || self->inside.state != MG_TAIL_NONE;
}

static int record_tail(mg_gpu *self, mg_gpu_tail *tail, void *stream, uint64_t capture)
{
    MG_TRY(self->calls->record(self, stream, &tail->event));
    *tail = (mg_gpu_tail){MG_TAIL_RECORDED, stream, tail->event, pthread_self(), capture};
    return MPI_SUCCESS;
}

/* True while the queue's latest work is in a stream that has since begun a capture. No event can
 * mark that work until the capture has ended. */
static bool is_tail_in_capture(mg_gpu *self)
{
    return self->outside.state == MG_TAIL_UNRECORDED &&
           self->calls->find_capture(self, self->outside.stream) != MG_NO_CAPTURE;
}

int mg_gpu_check_order(mg_device *device)
{
    mg_gpu *self = (mg_gpu *)device;
    if (!is_tail_in_capture(self) || self->calls->find_capture(self, self->stream) != MG_NO_CAPTURE)
        return MPI_SUCCESS;
    return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                   "the queue's earlier operations are in a stream that is being captured, so none "
                   "can follow them outside that capture until it has ended");
}

static int join_outside(mg_gpu *self)
{
    mg_gpu_tail *tail = &self->outside;
    MG_TRY(mg_gpu_check_order(&self->device));
    if (tail->state == MG_TAIL_UNRECORDED)
        MG_TRY(record_tail(self, tail, tail->stream, MG_NO_CAPTURE));
    if (!is_per_thread(self) || tail->stream != self->stream ||
        !pthread_equal(tail->thread, pthread_self()))
        MG_TRY(self->calls->await_event(self, tail->event));
    /* The next call may come from yet another thread. */
    if (!is_per_thread(self))
        tail->state = MG_TAIL_NONE;
    return MPI_SUCCESS;
}

/* Orders the current stream after the queue's latest work. A graph is not ordered after work
 * outside it, since the program orders its runs. */
static int join(mg_gpu *self)
{
    if (!has_tail(self))
        return MPI_SUCCESS;
    const uint64_t capture = self->calls->find_capture(self, self->stream);
    if (capture == MG_NO_CAPTURE)
        return self->outside.state == MG_TAIL_NONE ? MPI_SUCCESS : join_outside(self);
    if (self->inside.state == MG_TAIL_NONE || self->inside.capture != capture)
        return MPI_SUCCESS;
    self->inside.state = MG_TAIL_NONE;
    return self->calls->await_event(self, self->inside.event);
}

int mg_gpu_enqueue_begin(mg_gpu *self)
{
    MG_TRY(mg_gpu_await_room(self));
    mg_gpu_defer_collection();
    const int status = join(self);
    if (status != MPI_SUCCESS)
        mg_gpu_allow_collection();
    return status;
}

/* No other thread can name this thread's default stream, so its tail is recorded every time. */
int mg_gpu_enqueue_end(mg_gpu *self, int status)
{
    if (status == MPI_SUCCESS && is_per_thread(self) && !mg_gpu_is_capturing(&self->device))
        status = record_tail(self, &self->outside, self->stream, MG_NO_CAPTURE);
    mg_gpu_allow_collection();
    return status;
}

static int leave_stream(mg_gpu *self)
{
    const uint64_t capture = self->calls->find_capture(self, self->stream);
    if (capture == MG_NO_CAPTURE && is_tail_in_capture(self))
        return MPI_SUCCESS;
    MG_TRY(join(self));
    if (capture == MG_NO_CAPTURE)
        return record_tail(self, &self->outside, self->stream, capture);
    if (self->outside.state == MG_TAIL_NONE && !is_per_thread(self)) {
        self->outside.state = MG_TAIL_UNRECORDED;
        self->outside.stream = self->stream;
    }
    return capture == MG_IMPLIED_CAPTURE ? MPI_SUCCESS
                                         : record_tail(self, &self->inside, self->stream, capture);
}

int mg_gpu_set_stream(mg_device *device, void *stream)
{
    mg_gpu *self = (mg_gpu *)device;
    if (stream == self->stream)
        return MPI_SUCCESS;
    MG_TRY(self->calls->check_stream(self, stream));
    mg_gpu_defer_collection();
    const int status = leave_stream(self);
    if (status == MPI_SUCCESS) {
        self->stream = stream;
        device->varies_by_thread = stream == MPIX_GPU_PER_THREAD_STREAM;
    }
    mg_gpu_allow_collection();
    return status;
}

static void destroy_event(mg_gpu *self, void *event)
{
    if (event)
        self->device.ops->unmark(&self->device, (mg_marker){event});
}

static int await_other(mg_gpu *self, void *stream)
{
    void *event = NULL;
    int status = self->calls->record(self, stream, &event);
    MG_THEN(status, self->calls->await_event(self, event));
    destroy_event(self, event);
    return status;
}

int mg_gpu_await_stream(mg_device *device, void *stream)
{
    mg_gpu *self = (mg_gpu *)device;
    /* An event in the legacy stream would wait for all other blocking streams too. */
    if (stream == self->stream || self->calls->waits_implicitly(self, stream))
        return MPI_SUCCESS;
    MG_TRY(self->calls->check_stream(self, stream));
    const uint64_t capture = self->calls->find_capture(self, stream);
    bool idle = false;
    if (capture == MG_IMPLIED_CAPTURE || capture != self->calls->find_capture(self, self->stream))
        return MPI_SUCCESS;
    if (capture == MG_NO_CAPTURE)
        MG_TRY(self->calls->query_stream(self, stream, &idle));
    return idle ? MPI_SUCCESS : await_other(self, stream);
}

/* The other's latest work may still be in a stream that it has left, or in another thread's. */
static int await_device(mg_gpu *self, mg_gpu *other)
{
    MG_TRY(join(other));
    return await_other(self, other->stream);
}

int mg_gpu_follow(mg_device *device, mg_device *other, const mg_marker *marker)
{
    mg_gpu *self = (mg_gpu *)device;
    MG_TRY(mg_gpu_enqueue_begin(self));
    return mg_gpu_enqueue_end(self, marker ? self->calls->await_event(self, marker->event)
                                           : await_device(self, (mg_gpu *)other));
}

int mg_gpu_mark(mg_device *device, mg_marker *marker)
{
    mg_gpu *self = (mg_gpu *)device;
    int status = MPI_SUCCESS;
    if (has_tail(self) || is_per_thread(self)) {
        mg_gpu_defer_collection();
        status = mg_gpu_enqueue_end(self, join(self));
    }
    MG_THEN(status, self->calls->record(self, self->stream, &marker->event));
    if (status != MPI_SUCCESS) {
        destroy_event(self, marker->event);
        marker->event = NULL;
    }
    return status;
}

int mg_gpu_is_idle(mg_device *device, bool *idle)
{
    mg_gpu *self = (mg_gpu *)device;
    const mg_gpu_tail *tail = &self->outside;
    *idle = !is_tail_in_capture(self);
    if (*idle && tail->state == MG_TAIL_UNRECORDED)
        MG_TRY(self->calls->query_stream(self, tail->stream, idle));
    if (tail->state == MG_TAIL_RECORDED)
        MG_TRY(device->ops->has_passed(device, (mg_marker){tail->event}, idle));
    return *idle ? self->calls->query_stream(self, self->stream, idle) : MPI_SUCCESS;
}

/* This is also true for an uncaptured stream, while it cannot be ordered after the queue's work. */
bool mg_gpu_is_capturing(mg_device *device)
{
    mg_gpu *self = (mg_gpu *)device;
    return self->calls->find_capture(self, self->stream) != MG_NO_CAPTURE ||
           is_tail_in_capture(self);
}

int mg_gpu_background_is_idle(mg_device *device, bool *idle)
{
    void *event = ((mg_gpu *)device)->background_event;
    *idle = !event;
    return event ? device->ops->has_passed(device, (mg_marker){event}, idle) : MPI_SUCCESS;
}

void mg_gpu_streams_destroy(mg_gpu *self)
{
    destroy_event(self, self->background_event);
    destroy_event(self, self->outside.event);
    destroy_event(self, self->inside.event);
    for (int i = 0; i < MG_BACKLOG_BATCHES; i++)
        destroy_event(self, self->backlog.events[i]);
}
