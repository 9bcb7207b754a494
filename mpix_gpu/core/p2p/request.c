#include "core/p2p/request.h"

#include <stdlib.h>

#include "core/mem/allocation.h"
#include "core/mem/operand.h"
#include "core/p2p/enqueue.h"
#include "core/p2p/request_check.h"
#include "util/handle.h"
#include "util/log.h"

enum { FIRST_PAIR_SWEEP = 16 };

static const struct {
    uint32_t first, count;
} number_ranges[2] = {{MG_FIRST_REQUEST, MG_MAX_REQUESTS},
                      {MG_FIRST_CAPTURED, MG_MAX_CAPTURED_REQUESTS}};

_Static_assert(MG_FIRST_UNEXPECTED <= UINT16_MAX, "transfer numbers fit 16 bits");

int mg_numbers_init(mg_queue *queue)
{
    for (int i = 0; i < 2; i++) {
        queue->numbers[i].returned = malloc(number_ranges[i].count * sizeof(uint16_t));
        if (!queue->numbers[i].returned)
            return MG_NO_MEMORY();
    }
    return MPI_SUCCESS;
}

/* A graph keeps its numbers, so it must not share them with requests that may be open when it runs.
 */
static int take_number(mg_request *request)
{
    mg_queue *queue = request->queue;
    mg_numbers *numbers = &queue->numbers[request->captured];
    const uint32_t most = number_ranges[request->captured].count;
    if (!numbers->count && numbers->issued == most)
        return MG_FAIL(MPI_ERR_NO_MEM,
                       "%u Isend and Irecv requests%s have not been waited for, which is the limit",
                       most, request->captured ? " of a capture" : "");
    request->direct.post.transfer =
        numbers->count ? numbers->returned[--numbers->count]
                       : number_ranges[request->captured].first + numbers->issued++;
    queue->direct.count++;
    if (request->direct.bytes > MG_SMALL_BYTES) {
        queue->direct.large++;
        queue->direct.largest = mg_max(queue->direct.largest, request->direct.bytes);
    }
    return MPI_SUCCESS;
}

static void give_number(mg_request *request)
{
    mg_queue *queue = request->queue;
    mg_numbers *numbers = &queue->numbers[request->direct.post.transfer >= MG_FIRST_CAPTURED];
    numbers->returned[numbers->count++] = (uint16_t)request->direct.post.transfer;
    queue->direct.count--;
    if (request->direct.bytes > MG_SMALL_BYTES && --queue->direct.large == 0)
        queue->direct.largest = 0;
}

static void log_rndv(mg_queue *queue)
{
    queue->rndv_logged = true;
    mg_log(MG_LOG_INFO,
           "direct messages above %d bytes go through staging, whatever their memory; a persistent "
           "request can do without",
           MG_EAGER_BYTES);
}

static int init(mg_queue *queue, const mg_message_spec *spec, bool persistent, mg_request *request,
                enum mg_reach *reach)
{
    *request = (mg_request){.queue = queue, .no_peer = spec->peer == MPI_PROC_NULL};
    mg_step *step = &request->direct;
    step->role = (uint8_t)spec->role;
    step->peer = spec->peer == MPI_ANY_SOURCE ? MG_ANY : spec->peer;
    step->tag = spec->tag == MPI_ANY_TAG ? MG_ANY : spec->tag;
    *reach = MG_REACH_STREAM;
    if (!request->no_peer && !persistent)
        MG_TRY(mg_peers_route(&queue->peers, step, true));
    if (request->no_peer || !spec->span.bytes)
        return MPI_SUCCESS;
    step->bytes = spec->span.bytes;
    if (!persistent && step->bytes > MG_EAGER_BYTES && !queue->rndv_logged)
        log_rndv(queue);
    request->span = spec->span;
    mg_layout_table_hold(request->span.layout_table);
    mg_operand operand;
    MG_TRY(mg_operand_open(queue, &spec->span, persistent, &operand));
    step->buffer = operand.view.base;
    step->layout = operand.view.layout;
    request->bounce = operand.bounce;
    *reach = operand.reach;
    return MPI_SUCCESS;
}

int mg_request_init_blocking(mg_queue *queue, const mg_message_spec *spec, mg_request *request)
{
    enum mg_reach reach;
    MG_TRY(init(queue, spec, false, request, &reach));
    request->direct.post.transfer = spec->role == MG_RECV ? MG_BLOCKING_RECV : MG_BLOCKING_SEND;
    request->captured = request->bounce.original && queue->device->ops->is_capturing(queue->device);
    return MPI_SUCCESS;
}

void mg_request_end(mg_request *request)
{
    mg_layout_table_drop(request->span.layout_table);
    if (request->bounce.original)
        mg_host_bounce_destroy(&request->queue->bounces, &request->bounce, request->captured);
    if (request->direct.post.transfer >= MG_FIRST_REQUEST)
        give_number(request);
}

static int create_pair(mg_request *request, enum mg_reach reach)
{
    mg_queue *queue = request->queue;
    const mg_step *step = &request->direct;
    mg_remote remote;
    const bool named = step->bytes > MG_LL_SLICE_BYTES && !step->layout &&
                       mg_buffer_name(queue, step->buffer, step->bytes, reach, &remote);
    if (named)
        request->exported = remote.region;
    const bool shared = named && mg_ipc_can_share(&queue->peers.node, &remote.region);
    /* An SM is slow to reach scattered words, so a shape is spread over more of them. */
    return mg_matcher_create_pair(&queue->matcher, step, shared ? &remote : NULL,
                                  step->layout ? MG_LL_SLICE_BYTES : 0, &request->pair);
}

static void destroy(mg_request *request)
{
    if (request->handle)
        mg_handle_destroy(request->handle);
    if (request->side_stream)
        request->side_stream->taken = false;
    if (request->exported.by_descriptor)
        request->queue->device->ops->unexport(request->queue->device, &request->exported);
    mg_request_end(request);
    free(request);
}

static int finish(struct mg_requests *list, mg_request *request)
{
    TAILQ_REMOVE(list, request, link);
    int status =
        request->pair ? mg_matcher_retire(&request->queue->matcher, request->pair) : MPI_SUCCESS;
    if (status == MPI_SUCCESS)
        status = mg_table_retire(&request->queue->tables, request->device_request);
    destroy(request);
    return status;
}

static int finish_abandoned(mg_request *request)
{
    MG_TRY(mg_enqueue(request->queue, 1, &request, MG_WAIT, NULL));
    request->queue->abandoned_pairs -= request->persistent;
    return finish(&request->queue->abandoned, request);
}

/* A program may free its requests instead of waiting for them. When the numbers run out, the stream
 * waits for the oldest of those, which as a rule is long complete. */
static int make_room(mg_queue *queue)
{
    if (queue->numbers[0].count || queue->numbers[0].issued < MG_MAX_REQUESTS)
        return MPI_SUCCESS;
    mg_request *each;
    TAILQ_FOREACH (each, &queue->abandoned, link)
        if (!each->persistent && !each->captured)
            return finish_abandoned(each);
    return MPI_SUCCESS;
}

/* A persistent one is known to be complete once its partner has ended, after as many starts. They
 * are looked through each time that their number has doubled. */
static int finish_complete_pairs(mg_queue *queue)
{
    if (queue->abandoned_pairs < FIRST_PAIR_SWEEP + 2 * queue->unfinished_pairs)
        return MPI_SUCCESS;
    for (mg_request *each = TAILQ_FIRST(&queue->abandoned), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->pair && !each->in_graph && each->pair->partner_released &&
            each->pair->partner_starts >= each->pair->starts)
            MG_TRY(finish_abandoned(each));
    }
    queue->unfinished_pairs = queue->abandoned_pairs;
    return MPI_SUCCESS;
}

static int prepare(mg_request *request, bool persistent, enum mg_reach reach)
{
    mg_device *device = request->queue->device;
    request->persistent = persistent;
    if (request->no_peer)
        return MPI_SUCCESS;
    const bool captured = device->ops->is_capturing(device);
    if (!captured)
        MG_TRY(persistent ? finish_complete_pairs(request->queue) : make_room(request->queue));
    if (persistent)
        return create_pair(request, reach);
    request->captured = captured;
    return take_number(request);
}

int mg_request_create(mg_queue *queue, const mg_message_spec *spec, bool persistent,
                      mg_request **request)
{
    mg_request *self = malloc(sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    enum mg_reach reach;
    int status = init(queue, spec, persistent, self, &reach);
    if (status == MPI_SUCCESS)
        status = mg_handle_create(MG_HANDLE_REQUEST, self, &self->handle);
    if (status == MPI_SUCCESS)
        status = prepare(self, persistent, reach);
    if (status != MPI_SUCCESS) {
        destroy(self);
        return status;
    }
    if (queue->peers.config.checks)
        mg_request_check_register(self);
    TAILQ_INSERT_TAIL(&queue->requests, self, link);
    *request = self;
    return MPI_SUCCESS;
}

static void leave_graph(void *request)
{
    ((mg_request *)request)->in_graph = false;
}

int mg_request_free(mg_request *request)
{
    mg_queue *queue = request->queue;
    request->active &= !request->no_peer;
    request->in_graph = request->persistent && queue->device->ops->is_capturing(queue->device);
    if (!request->active && !request->in_graph)
        return finish(&queue->requests, request);
    queue->abandoned_pairs += request->persistent;
    mg_handle_destroy(request->handle);
    request->handle = NULL;
    TAILQ_REMOVE(&queue->requests, request, link);
    TAILQ_INSERT_TAIL(&queue->abandoned, request, link);
    return request->in_graph ? mg_captures_hold(&queue->captures, leave_graph, request)
                             : MPI_SUCCESS;
}

int mg_requests_sweep(mg_queue *queue, bool wait)
{
    for (mg_request *each = TAILQ_FIRST(&queue->abandoned), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->active && !wait)
            continue;
        MG_TRY(each->in_graph ? mg_enqueue(queue, 1, &each, MG_WAIT, NULL)
                              : finish_abandoned(each));
    }
    return MPI_SUCCESS;
}

static void destroy_all(mg_request *first)
{
    for (mg_request *each = first, *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        each->captured = false; /* no graph may run now */
        destroy(each);
    }
}

void mg_requests_destroy(mg_queue *queue)
{
    destroy_all(TAILQ_FIRST(&queue->requests));
    destroy_all(TAILQ_FIRST(&queue->abandoned));
    for (int i = 0; i < 2; i++)
        free(queue->numbers[i].returned);
}
