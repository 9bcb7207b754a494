/* Opens side streams when they are first needed, and keeps them until the queue ends. */
#include "core/plan/side_streams.h"

#include <stdlib.h>

#include "core/context/host_wait.h"

/* One long gap may only mean that the thread was held up. */
enum { SHORTEST_LAUNCH_NS = 2000, GAPS_BEFORE_FORK = 2 };

int mg_side_stream_take(mg_side_streams *streams, bool may_block, mg_side_stream **taken)
{
    mg_device *device = streams->context->device;
    mg_side_stream *side_stream;
    SLIST_FOREACH (side_stream, &streams->all, link)
        if (!side_stream->taken)
            break;
    if (!side_stream) {
        side_stream = calloc(1, sizeof *side_stream);
        const int status = side_stream
                               ? device->ops->open_beside(device, may_block, &side_stream->device)
                               : MG_NO_MEMORY();
        if (status != MPI_SUCCESS || !side_stream->device) {
            free(side_stream);
            return status;
        }
        SLIST_INSERT_HEAD(&streams->all, side_stream, link);
    }
    side_stream->taken = true;
    *taken = side_stream;
    return MPI_SUCCESS;
}

void mg_overlap_note_start(mg_side_streams *streams)
{
    streams->started_at = mg_clock_ns();
}

void mg_overlap_note_wait(mg_side_streams *streams)
{
    if (streams->started_at && mg_clock_ns() - streams->started_at < SHORTEST_LAUNCH_NS)
        streams->waits_at_once = GAPS_BEFORE_FORK;
    else if (streams->started_at && streams->waits_at_once)
        streams->waits_at_once--;
    streams->started_at = 0;
}

bool mg_overlap_pays(const mg_side_streams *streams)
{
    mg_device *device = streams->context->device;
    return !streams->waits_at_once && device->moves_beside &&
           !streams->context->peers.config.takes_turns;
}

int mg_overlap_fork(mg_side_streams *streams, mg_side_stream **beside)
{
    mg_device *device = streams->context->device;
    const bool captured = device->ops->is_capturing(device);
    mg_side_stream **own = captured ? &streams->captured_overlap : &streams->overlap;
    *beside = NULL;
    if (!mg_overlap_pays(streams))
        return MPI_SUCCESS;
    if (!*own)
        MG_TRY(mg_side_stream_take(streams, false, own));
    if (!*own)
        return MPI_SUCCESS;
    mg_device *side = (*own)->device;
    const uint64_t capture = captured ? side->ops->find_capture_point(side).capture : 0;
    /* It stays in a capture until that ends, and the program may have begun another meanwhile. */
    if (capture && capture != device->ops->find_capture_point(device).capture)
        return MPI_SUCCESS;
    *beside = *own;
    return side->ops->follow(side, device, NULL);
}

static void await_idle(mg_context *context, mg_device *beside)
{
    bool idle = false;
    for (uint32_t polls = 0; beside->ops->is_idle(beside, &idle) == MPI_SUCCESS && !idle; polls++)
        mg_host_pause(context, polls);
}

/* A graph cannot depend on work outside it, so in a capture the host waits instead. */
int mg_overlap_join(mg_side_streams *streams, const mg_side_stream *beside)
{
    mg_device *device = streams->context->device;
    if (beside == streams->captured_overlap || !device->ops->is_capturing(device))
        return device->ops->follow(device, beside->device, NULL);
    await_idle(streams->context, beside->device);
    return MPI_SUCCESS;
}

void mg_side_streams_drain(mg_side_streams *streams)
{
    const mg_side_stream *each;
    SLIST_FOREACH (each, &streams->all, link)
        await_idle(streams->context, each->device);
}

void mg_side_streams_destroy(mg_side_streams *streams)
{
    for (mg_side_stream *each = SLIST_FIRST(&streams->all), *next; each; each = next) {
        next = SLIST_NEXT(each, link);
        each->device->ops->close(each->device);
        free(each);
    }
}
