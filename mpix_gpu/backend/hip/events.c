/* Wraps HIP's streams, events and capture queries. */
#include "backend/hip/context.h"

static int check_stream(mg_gpu *self, void *stream)
{
    const mg_hip_guard guard = mg_hip_enter(self->place, true);
    const int ordinal = hipGetStreamDeviceId(stream);
    mg_hip_leave(guard, hipSuccess, NULL);
    return ordinal == self->place.ordinal
               ? MPI_SUCCESS
               : MG_FAIL(MPI_ERR_ARG, "the stream is not on the queue's GPU");
}

static uint64_t find_capture(mg_gpu *self, void *stream)
{
    hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
    unsigned long long id = 0;
    const mg_hip_guard guard = mg_hip_enter(self->place, false);
    hipError_t result = hipStreamIsCapturing(stream, &status);
    if (result == hipSuccess && status == hipStreamCaptureStatusActive)
        result = hipStreamGetCaptureInfo(stream, &status, &id);
    mg_hip_succeeded(result);
    mg_hip_leave(guard, hipSuccess, NULL);
    if (result == hipErrorStreamCaptureImplicit || status == hipStreamCaptureStatusInvalidated)
        return MG_IMPLIED_CAPTURE;
    return status == hipStreamCaptureStatusNone ? MG_NO_CAPTURE : id + 1;
}

static int query_stream(mg_gpu *self, void *stream, bool *idle)
{
    const mg_hip_guard guard = mg_hip_enter(self->place, true);
    return mg_hip_leave(guard, mg_hip_query_result(hipStreamQuery(stream), idle),
                        "testing the stream");
}

static bool waits_implicitly(mg_gpu *self, void *stream)
{
    unsigned flags = hipStreamNonBlocking;
    if (stream)
        return false;
    const mg_hip_guard guard = mg_hip_enter(self->place, true);
    mg_hip_leave(guard, hipStreamGetFlags(self->stream, &flags), "asking for a stream's flags");
    return !(flags & hipStreamNonBlocking);
}

static int record(mg_gpu *self, void *stream, void **event)
{
    hipEvent_t own = *event;
    const mg_hip_guard guard = mg_hip_enter(self->place, true);
    /* The host reads statuses and pinned buffers after the event, so it needs a system release. */
    hipError_t result =
        own ? hipSuccess
            : hipEventCreateWithFlags(&own, hipEventDisableTiming | hipEventReleaseToSystem);
    if (result == hipSuccess) {
        *event = own;
        result = hipEventRecord(own, stream);
    }
    return mg_hip_leave(guard, result, "recording an event");
}

static int await_event(mg_gpu *self, void *event)
{
    const mg_hip_guard guard = mg_hip_enter(self->place, false);
    return mg_hip_leave(guard, hipStreamWaitEvent(self->stream, event, 0), "joining two streams");
}

const mg_gpu_calls mg_hip_calls = {
    .check_stream = check_stream,
    .find_capture = find_capture,
    .query_stream = query_stream,
    .waits_implicitly = waits_implicitly,
    .record = record,
    .await_event = await_event,
    .allocate = mg_hip_allocate,
    .pin = mg_hip_pin,
    .map_peer = mg_hip_map_peer,
    .release_now = mg_hip_release_now,
};

int mg_hip_has_passed(mg_device *device, mg_marker marker, bool *passed)
{
    const mg_hip_guard guard = mg_hip_enter(((mg_gpu *)device)->place, true);
    return mg_hip_leave(guard, mg_hip_query_result(hipEventQuery(marker.event), passed),
                        "waiting for the stream");
}

void mg_hip_unmark(mg_device *device, mg_marker marker)
{
    const mg_hip_guard guard = mg_hip_enter(((mg_gpu *)device)->place, true);
    (void)hipEventDestroy(marker.event);
    mg_hip_leave(guard, hipSuccess, NULL);
}

/* The graph takes over our one reference to a user object. HIP counts a graph's references
 * correctly only from 6.3 on. */
bool mg_hip_watch_graph(mg_device *device, void (*ended)(void *), void *argument)
{
#if HIP_VERSION >= 60300000
    const mg_gpu *self = (mg_gpu *)device;
    hipStreamCaptureStatus status = hipStreamCaptureStatusNone;
    hipGraph_t graph = NULL;
    hipUserObject_t object;
    const mg_hip_guard guard = mg_hip_enter(self->place, true);
    const bool watched =
        mg_hip_succeeded(
            hipStreamGetCaptureInfo_v2(self->stream, &status, NULL, &graph, NULL, NULL)) &&
        status == hipStreamCaptureStatusActive &&
        mg_hip_succeeded(
            hipUserObjectCreate(&object, argument, ended, 1, hipUserObjectNoDestructorSync)) &&
        mg_hip_succeeded(hipGraphRetainUserObject(graph, object, 1, hipGraphUserObjectMove));
    mg_hip_leave(guard, hipSuccess, NULL);
    return watched;
#else
    (void)device, (void)ended, (void)argument;
    return false;
#endif
}
