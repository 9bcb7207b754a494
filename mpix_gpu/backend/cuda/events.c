/* Wraps CUDA's streams, events and capture queries. */
#include "backend/cuda/context.h"

CUresult mg_cuda_query_result(CUresult result, bool *yes)
{
    *yes = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? CUDA_SUCCESS : result;
}

int mg_cuda_stream_create(mg_gpu_place place, int priority, void **stream)
{
    CUstream made = NULL;
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(place, true, &guard));
    const CUresult result =
        mg_driver.cuStreamCreateWithPriority(&made, CU_STREAM_NON_BLOCKING, priority);
    *stream = made;
    return mg_cuda_leave(guard, result, "creating a stream");
}

void mg_cuda_stream_destroy(mg_gpu_place place, void *stream)
{
    mg_cuda_guard guard;
    if (!stream || mg_cuda_enter(place, true, &guard) != MPI_SUCCESS)
        return;
    mg_driver.cuStreamDestroy(stream);
    mg_cuda_leave(guard, CUDA_SUCCESS, NULL);
}

static int check_stream(mg_gpu *self, void *stream)
{
    CUcontext context = NULL;
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(self->place, true, &guard));
    if (mg_cuda_leave(guard, mg_driver.cuStreamGetCtx(stream, &context),
                      "finding the stream's device"))
        return MPI_ERR_ARG;
    return context == self->place.context
               ? MPI_SUCCESS
               : MG_FAIL(MPI_ERR_ARG,
                         "the stream is not on the queue's GPU, or not in its context");
}

static uint64_t find_capture(mg_gpu *self, void *stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    cuuint64_t id = 0;
    mg_cuda_guard guard;
    if (mg_cuda_enter(self->place, false, &guard) != MPI_SUCCESS)
        return MG_NO_CAPTURE;
    const CUresult result =
        mg_driver.get_capture_info(stream, &status, &id, NULL, NULL, NULL, NULL);
    mg_cuda_leave(guard, CUDA_SUCCESS, NULL);
    if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
        status == CU_STREAM_CAPTURE_STATUS_INVALIDATED)
        return MG_IMPLIED_CAPTURE;
    return status == CU_STREAM_CAPTURE_STATUS_NONE ? MG_NO_CAPTURE : id + 1;
}

static int query_stream(mg_gpu *self, void *stream, bool *idle)
{
    return MG_CUDA_CALL(self->place, true,
                        mg_cuda_query_result(mg_driver.cuStreamQuery(stream), idle),
                        "testing the stream");
}

static bool waits_implicitly(mg_gpu *self, void *stream)
{
    unsigned flags = CU_STREAM_NON_BLOCKING;
    mg_cuda_guard guard;
    if ((stream && stream != CU_STREAM_LEGACY) ||
        mg_cuda_enter(self->place, true, &guard) != MPI_SUCCESS)
        return false;
    if (find_capture(self, self->stream) == MG_NO_CAPTURE)
        mg_driver.cuStreamGetFlags(self->stream, &flags);
    mg_cuda_leave(guard, CUDA_SUCCESS, NULL);
    return !(flags & CU_STREAM_NON_BLOCKING);
}

static int record(mg_gpu *self, void *stream, void **event)
{
    CUevent own = *event;
    mg_cuda_guard guard;
    MG_TRY(mg_cuda_enter(self->place, true, &guard));
    CUresult result = own ? CUDA_SUCCESS : mg_driver.cuEventCreate(&own, CU_EVENT_DISABLE_TIMING);
    if (result == CUDA_SUCCESS) {
        *event = own;
        result = mg_driver.cuEventRecord(own, stream);
    }
    return mg_cuda_leave(guard, result, "recording an event");
}

static int await_event(mg_gpu *self, void *event)
{
    return MG_CUDA_CALL(self->place, false, mg_driver.cuStreamWaitEvent(self->stream, event, 0),
                        "joining two streams");
}

const mg_gpu_calls mg_cuda_calls = {
    .check_stream = check_stream,
    .find_capture = find_capture,
    .query_stream = query_stream,
    .waits_implicitly = waits_implicitly,
    .record = record,
    .await_event = await_event,
    .allocate = mg_cuda_allocate,
    .pin = mg_cuda_pin,
    .map_peer = mg_cuda_map_peer,
    .release_now = mg_cuda_release_now,
};

int mg_cuda_has_passed(mg_device *device, mg_marker marker, bool *passed)
{
    return MG_CUDA_CALL(((mg_gpu *)device)->place, true,
                        mg_cuda_query_result(mg_driver.cuEventQuery(marker.event), passed),
                        "waiting for the stream");
}

void mg_cuda_unmark(mg_device *device, mg_marker marker)
{
    mg_cuda_guard guard;
    if (mg_cuda_enter(((mg_gpu *)device)->place, true, &guard) != MPI_SUCCESS)
        return;
    mg_driver.cuEventDestroy(marker.event);
    mg_cuda_leave(guard, CUDA_SUCCESS, NULL);
}

mg_capture_point mg_cuda_find_capture_point(mg_device *device)
{
    mg_gpu *self = (mg_gpu *)device;
    mg_capture_point point = {find_capture(self, self->stream), NULL};
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    const CUgraphNode *last = NULL;
    size_t edges_or_count = 0, count = SIZE_MAX;
    mg_cuda_guard guard;
    if (mg_cuda_enter(self->place, false, &guard) != MPI_SUCCESS)
        return point;
    const CUresult result = mg_driver.get_capture_info(self->stream, &status, NULL, NULL, &last,
                                                       &edges_or_count, &count);
    if (result == CUDA_SUCCESS && status == CU_STREAM_CAPTURE_STATUS_ACTIVE &&
        (count == SIZE_MAX ? edges_or_count : count) == 1)
        point.last = *last;
    mg_cuda_leave(guard, CUDA_SUCCESS, NULL);
    return point;
}

/* The graph takes over our one reference to a user object, and each executable graph made from it
 * takes another. If the graph cannot take it, the object leaks and `ended` is never called. */
bool mg_cuda_watch_graph(mg_device *device, void (*ended)(void *), void *argument)
{
    const mg_gpu *self = (mg_gpu *)device;
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    CUgraph graph = NULL;
    CUuserObject object;
    mg_cuda_guard guard;
    if (mg_cuda_enter(self->place, true, &guard) != MPI_SUCCESS)
        return false;
    mg_driver.get_capture_info(self->stream, &status, NULL, &graph, NULL, NULL, NULL);
    const bool watched =
        status == CU_STREAM_CAPTURE_STATUS_ACTIVE &&
        mg_driver.cuUserObjectCreate(&object, argument, ended, 1,
                                     CU_USER_OBJECT_NO_DESTRUCTOR_SYNC) == CUDA_SUCCESS &&
        mg_driver.cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE) ==
            CUDA_SUCCESS;
    mg_cuda_leave(guard, CUDA_SUCCESS, NULL);
    return watched;
}
