/* A request may be freed while it is active or a graph holds it. It is then abandoned, and ends
 * later. */
#include "core/p2p/request_table.h"

#include <stdlib.h>

#include "core/p2p/request_check.h"
#include "core/persistent/match.h"
#include "core/plan/device_request.h"
#include "util/handle.h"

enum { FIRST_PAIR_SWEEP = 16, MOST_SPARES = 256 };

static const struct {
    uint32_t first, count;
} number_ranges[2] = {{MG_FIRST_REQUEST, MG_MAX_REQUESTS},
                      {MG_FIRST_CAPTURED, MG_MAX_CAPTURED_REQUESTS}};

_Static_assert(MG_FIRST_UNEXPECTED <= UINT16_MAX, "transfer numbers fit 16 bits");

int mg_p2p_init(mg_p2p *p2p, mg_context *context, mg_matcher *matcher)
{
    p2p->context = p2p->side_streams.context = context;
    p2p->matcher = matcher;
    mg_statuses_init(&p2p->statuses, context->device, (uint32_t)context->peers.config.first_round);
    mg_starts_init(&p2p->starts, context, &p2p->side_streams);
    mg_background_init(&p2p->background, &p2p->starts.log);
    TAILQ_INIT(&p2p->requests);
    TAILQ_INIT(&p2p->abandoned);
    TAILQ_INIT(&p2p->spares);
    for (int i = 0; i < 2; i++)
        if (!(p2p->numbers[i].returned = malloc(number_ranges[i].count * sizeof(uint16_t))))
            return MG_NO_MEMORY();
    return MPI_SUCCESS;
}

/* Whether the other blocks of a wait could help with it. */
static bool is_large(const mg_step *step)
{
    return step->bytes > MG_SMALL_BYTES && (step->role == MG_RECV || !step->post.mapped);
}

/* A graph keeps its numbers, so it must not share them with requests that are open when it runs. */
static int take_number(mg_request *request)
{
    mg_p2p *p2p = request->p2p;
    mg_transfer_numbers *numbers = &p2p->numbers[request->captured];
    const uint32_t most = number_ranges[request->captured].count;
    if (!numbers->count && numbers->issued == most)
        return MG_FAIL(MPI_ERR_NO_MEM,
                       "%u Isend and Irecv requests%s have not been waited for, which is the limit",
                       most, request->captured ? " of a capture" : "");
    request->step.post.transfer = numbers->count
                                      ? numbers->returned[--numbers->count]
                                      : number_ranges[request->captured].first + numbers->issued++;
    p2p->context->counts.open++;
    if (is_large(&request->step)) {
        p2p->context->counts.open_large++;
        p2p->context->counts.largest_open =
            mg_max(p2p->context->counts.largest_open, request->step.bytes);
    }
    return MPI_SUCCESS;
}

static void give_number(mg_request *request)
{
    mg_p2p *p2p = request->p2p;
    mg_transfer_numbers *numbers = &p2p->numbers[request->step.post.transfer >= MG_FIRST_CAPTURED];
    numbers->returned[numbers->count++] = (uint16_t)request->step.post.transfer;
    p2p->context->counts.open--;
    if (is_large(&request->step) && --p2p->context->counts.open_large == 0)
        p2p->context->counts.largest_open = 0;
}

static int create_pair(mg_request *request)
{
    const mg_step *step = &request->step;
    mg_remote remote;
    const bool named =
        step->bytes > MG_LL_SLICE_BYTES && !step->layout &&
        mg_buffer_name(&request->p2p->context->allocations, &request->buffer, &remote);
    if (named)
        request->exported = remote.region;
    /* An SM is slow to reach scattered words, so a message with a layout is spread over more of
     * them. */
    return mg_matcher_create_pair(
        request->p2p->matcher, step, named ? &remote : NULL, step->layout ? MG_LL_SLICE_BYTES : 0,
        (mg_pair_usage){.is_registrable = request->buffer.is_registrable}, &request->pair);
}

static int allocate(mg_p2p *p2p, mg_request **request, void **handle)
{
    if ((*request = TAILQ_FIRST(&p2p->spares))) {
        TAILQ_REMOVE(&p2p->spares, *request, link);
        p2p->spare_count--;
        *handle = mg_handle_reissue((*request)->handle);
        return MPI_SUCCESS;
    }
    *request = malloc(sizeof **request);
    const int status =
        *request ? mg_handle_create(MG_HANDLE_REQUEST, *request, handle) : MG_NO_MEMORY();
    if (status != MPI_SUCCESS)
        free(*request);
    return status;
}

static void deallocate(mg_request *request)
{
    mg_handle_destroy(request->handle);
    free(request);
}

static void destroy(mg_request *request)
{
    mg_p2p *p2p = request->p2p;
    mg_device *device = p2p->context->device;
    if (request->exported.by_descriptor)
        device->ops->unexport(device, &request->exported);
    if (!request->persistent && request->step.post.transfer)
        give_number(request);
    mg_request_end(request);
    if (p2p->spare_count == MOST_SPARES) {
        deallocate(request);
        return;
    }
    mg_handle_revoke(request->handle);
    TAILQ_INSERT_HEAD(&p2p->spares, request, link);
    p2p->spare_count++;
}

static int finish(struct mg_requests *list, mg_request *request)
{
    mg_p2p *p2p = request->p2p;
    TAILQ_REMOVE(list, request, link);
    if (request->persistent)
        mg_plan_cache_clear(&p2p->plans);
    if (request->pair)
        mg_copy_engine_release(request->pair);
    int status = request->pair ? mg_matcher_retire(p2p->matcher, request->pair) : MPI_SUCCESS;
    if (request->operation)
        status = request->operation->end(request->operation, false);
    MG_THEN(status, mg_table_retire(&p2p->context->mem.tables, request->device_request));
    destroy(request);
    return status;
}

static int finish_abandoned(mg_request *request)
{
    MG_TRY(mg_requests_enqueue(request->p2p, 1, &request, MG_WAIT, NULL));
    request->p2p->abandoned_pairs -= request->persistent;
    return finish(&request->p2p->abandoned, request);
}

/* A program may free its requests instead of waiting for them. When the numbers run out, the stream
 * waits for the oldest of those, which as a rule is long complete. */
static int make_room(mg_p2p *p2p)
{
    if (p2p->numbers[0].count || p2p->numbers[0].issued < MG_MAX_REQUESTS)
        return MPI_SUCCESS;
    mg_request *each;
    TAILQ_FOREACH (each, &p2p->abandoned, link)
        if (!each->persistent && !each->captured && !each->operation)
            return finish_abandoned(each);
    return MPI_SUCCESS;
}

/* A persistent one is known to be complete once its partner has ended, after as many starts. They
 * are looked through each time that their number has doubled. */
static int finish_complete_pairs(mg_p2p *p2p)
{
    if (p2p->abandoned_pairs < FIRST_PAIR_SWEEP + 2 * p2p->unfinished_pairs)
        return MPI_SUCCESS;
    for (mg_request *each = TAILQ_FIRST(&p2p->abandoned), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->pair && !each->in_graph && each->pair->partner_released &&
            each->pair->partner_starts >= each->pair->starts)
            MG_TRY(finish_abandoned(each));
    }
    p2p->unfinished_pairs = p2p->abandoned_pairs;
    return MPI_SUCCESS;
}

static int prepare(mg_request *request, bool persistent)
{
    mg_device *device = request->p2p->context->device;
    if (request->no_peer)
        return MPI_SUCCESS;
    const bool captured = device->ops->is_capturing(device);
    if (!captured)
        MG_TRY(persistent ? finish_complete_pairs(request->p2p) : make_room(request->p2p));
    if (persistent)
        return create_pair(request);
    request->captured = captured;
    return take_number(request);
}

int mg_request_create(mg_p2p *p2p, const mg_message_spec *spec, bool persistent,
                      mg_request **request)
{
    mg_request *self;
    void *handle;
    MG_TRY(allocate(p2p, &self, &handle));
    int status = mg_request_init(p2p, spec, persistent, self);
    self->handle = handle;
    MG_THEN(status, prepare(self, persistent));
    if (status != MPI_SUCCESS) {
        destroy(self);
        return status;
    }
    if (p2p->context->peers.config.checks)
        mg_request_check_register(self);
    TAILQ_INSERT_TAIL(&p2p->requests, self, link);
    *request = self;
    return MPI_SUCCESS;
}

int mg_request_create_for(mg_p2p *p2p, mg_operation *operation, bool persistent,
                          mg_request **request)
{
    const mg_message_spec nothing = {.role = MG_SEND, .peer = MPI_PROC_NULL};
    const int status = mg_request_create(p2p, &nothing, persistent, request);
    if (status != MPI_SUCCESS) {
        operation->end(operation, false);
        return status;
    }
    (*request)->operation = operation;
    p2p->has_operations = true;
    return MPI_SUCCESS;
}

int mg_request_check_startable(const mg_request *request)
{
    if (request->operation && request->active)
        return MG_FAIL(MPI_ERR_REQUEST, "the request of %s is still active: wait for it first",
                       request->operation->name);
    return mg_match_check_startable(request->p2p->matcher, request->pair, request->active);
}

int mg_requests_match(mg_p2p *p2p, int count, mg_request *const requests[], bool waits)
{
    mg_pair **pairs = (mg_pair **)calloc((size_t)count, sizeof(mg_pair *));
    if (!pairs)
        return MG_NO_MEMORY();
    for (int i = 0; i < count; i++)
        pairs[i] = requests[i] ? requests[i]->pair : NULL;
    mg_matcher_begin(p2p->matcher, (size_t)count, pairs);
    const int status = waits ? mg_match_wait(p2p->matcher, (size_t)count, pairs) : MPI_SUCCESS;
    free((void *)pairs);
    return status;
}

int mg_request_get_device(mg_request *request, void **device_request)
{
    mg_plan plan;
    mg_operation *operation = request->operation;
    if (operation) {
        MG_TRY(mg_request_check_startable(request));
        return operation->get_device
                   ? operation->get_device(operation, device_request)
                   : MG_FAIL(
                         MPI_ERR_REQUEST,
                         "of the collectives, a kernel can run only a barrier, and an allreduce of "
                         "up to 8 KiB with a predefined operation and no long double");
    }
    if (!request->device_request) {
        MG_TRY(mg_request_check_startable(request));
        if (request->buffer.bounce.original)
            return MG_REFUSE_PAGEABLE();
        /* A plan of one entry allocates nothing. */
        MG_TRY(mg_plan_init(&plan, request->p2p->context, NULL, 1));
        if (request->pair) {
            mg_plan_add(&plan, &request->pair->step, request->pair);
            request->pair->has_device_request = true;
        }
        MG_TRY(mg_device_request_create(&plan, (mg_device_ending){0}, &request->device_request));
    }
    *device_request = request->device_request->piece.address;
    return MPI_SUCCESS;
}

static void leave_graph(void *request)
{
    ((mg_request *)request)->in_graph = false;
}

int mg_request_free(mg_request *request)
{
    mg_p2p *p2p = request->p2p;
    request->active &= !request->no_peer || request->operation;
    request->in_graph =
        request->persistent && p2p->context->device->ops->is_capturing(p2p->context->device);
    if (!request->active && !request->in_graph)
        return finish(&p2p->requests, request);
    p2p->abandoned_pairs += request->persistent;
    mg_handle_revoke(request->handle);
    TAILQ_REMOVE(&p2p->requests, request, link);
    TAILQ_INSERT_TAIL(&p2p->abandoned, request, link);
    /* No wait will come to launch its start. */
    if (!request->persistent && !p2p->context->device->ops->is_capturing(p2p->context->device))
        return mg_starts_launch(&p2p->starts);
    return request->in_graph ? mg_captures_hold(&p2p->context->mem.captures, leave_graph, request)
                             : MPI_SUCCESS;
}

int mg_requests_sweep(mg_p2p *p2p, bool wait)
{
    for (mg_request *each = TAILQ_FIRST(&p2p->abandoned), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        if (each->active && !wait)
            continue;
        MG_TRY(each->in_graph ? mg_requests_enqueue(p2p, 1, &each, MG_WAIT, NULL)
                              : finish_abandoned(each));
    }
    return MPI_SUCCESS;
}

static void destroy_all(mg_request *first)
{
    for (mg_request *each = first, *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        each->captured = false; /* no graph may run now */
        if (each->operation)
            each->operation->end(each->operation, true);
        destroy(each);
    }
}

void mg_p2p_destroy(mg_p2p *p2p)
{
    if (p2p->context)
        mg_background_destroy(&p2p->background);
    mg_start_log_destroy(&p2p->starts.log);
    destroy_all(TAILQ_FIRST(&p2p->requests));
    destroy_all(TAILQ_FIRST(&p2p->abandoned));
    for (mg_request *each = TAILQ_FIRST(&p2p->spares), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        deallocate(each);
    }
    mg_plan_cache_clear(&p2p->plans);
    mg_side_streams_destroy(&p2p->side_streams);
    mg_statuses_destroy(&p2p->statuses);
    for (int i = 0; i < 2; i++)
        free(p2p->numbers[i].returned);
}
