/* Gives a request its step, and runs the requests of a call as one plan. */
#include "core/p2p/request.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "util/log.h"

/* Finds out whether a large direct message can do without staging. */
static void prepare_get(mg_p2p *p2p, mg_request *request)
{
    mg_ipc_cache *cache = &p2p->matcher->cache;
    mg_step *step = &request->step;
    const mg_transport *net = p2p->context->peers.net;
    if (net == p2p->context->peers.by_rank[step->peer] && step->bytes >= net->zero_copy_bytes)
        step->post.registered = mg_ipc_cache_register(cache, &request->buffer);
    if (step->role == MG_RECV) {
        step->post.may_get = step->peer == MG_ANY || mg_ipc_cache_has_imports(cache, step->peer);
        return;
    }
    if (!step->layout)
        step->post.mapped = mg_ipc_cache_use_for(cache, &request->buffer, step->peer);
    if (step->post.mapped || step->post.registered || step->bytes <= MG_EAGER_BYTES ||
        p2p->rndv_logged)
        return;
    p2p->rndv_logged = true;
    mg_log(MG_LOG_INFO,
           "direct messages above %d bytes go through staging while their receiver has not mapped "
           "the buffer, as it has not %p",
           MG_EAGER_BYTES, (void *)step->buffer);
}

int mg_request_init(mg_p2p *p2p, const mg_message_spec *spec, bool persistent, mg_request *request)
{
    *request =
        (mg_request){.p2p = p2p, .persistent = persistent, .no_peer = spec->peer == MPI_PROC_NULL};
    mg_step *step = &request->step;
    step->role = (uint8_t)spec->role;
    step->peer = spec->peer == MPI_ANY_SOURCE ? MG_ANY : spec->peer;
    step->tag = spec->tag == MPI_ANY_TAG ? MG_ANY : spec->tag;
    if (request->no_peer)
        return MPI_SUCCESS;
    mg_transport *transport = p2p->context->peers.by_rank[step->peer];
    if (!persistent)
        MG_TRY(transport->ops->route(transport, step, true));
    step->bytes = spec->span.bytes;
    if (spec->span.layout_table)
        mg_layout_table_hold(spec->span.layout_table);
    const mg_allocation *known =
        spec->allocation ? spec->allocation : mg_starts_find_allocation(&p2p->starts, &spec->span);
    if (known)
        mg_operand_open_within(known, &spec->span, &request->buffer);
    else
        MG_TRY(mg_operand_open(&p2p->context->mem, &spec->span, persistent, &request->buffer));
    step->buffer = request->buffer.view.base;
    step->layout = request->buffer.view.layout;
    if (!persistent && step->bytes > MG_SMALL_BYTES)
        prepare_get(p2p, request);
    if (!persistent && request->buffer.bounce.original)
        step->post.delivered = mg_host_bounce_length(&request->buffer.bounce);
    return MPI_SUCCESS;
}

void mg_request_end(mg_request *request)
{
    if (request->buffer.span.layout_table)
        mg_layout_table_drop(request->buffer.span.layout_table);
    if (request->buffer.bounce.original)
        mg_host_bounce_destroy(&request->p2p->context->mem.bounces, &request->buffer.bounce,
                               request->captured);
}

static bool is_capturing(const mg_p2p *p2p)
{
    return p2p->context->device->ops->is_capturing(p2p->context->device);
}

static const mg_step *step_of(const mg_request *request)
{
    return request->pair ? &request->pair->step : &request->step;
}

static int note_status(mg_p2p *p2p, mg_request *request, unsigned actions, MPI_Status *status)
{
    mg_envelope envelope = MG_EMPTY_ENVELOPE;
    if (request && (actions & MG_START || request->active) && request->step.role == MG_RECV) {
        const mg_step *step = step_of(request);
        if (request->no_peer)
            envelope.source = MPI_PROC_NULL;
        else if (request->pair)
            envelope = (mg_envelope){step->peer, step->tag, step->bytes};
        else
            return mg_statuses_expect(&p2p->statuses, status, &request->step.post);
    }
    return mg_statuses_promise(&p2p->statuses, status, envelope);
}

/* A direct call gets its ordinal, for reports. */
static int begin(mg_request *request)
{
    mg_context *context = request->p2p->context;
    mg_step *step = &request->step;
    const bool receives = step->role == MG_RECV;
    request->active = true;
    request->order = ++request->p2p->last_order;
    if (!request->persistent && !request->no_peer) {
        mg_peer_counts *counts = &context->counts.by_peer[step->peer];
        atomic_store_explicit(&counts->last_tags[receives], step->tag, memory_order_relaxed);
        MG_COUNT_UP(counts->calls[receives]);
        step->post.ordinal = counts->calls[receives];
    }
    return request->buffer.bounce.original && !receives
               ? mg_host_bounce_fill(&context->mem.bounces, &request->buffer.bounce,
                                     request->buffer.span)
               : MPI_SUCCESS;
}

static int end_wait(mg_request *request)
{
    request->active = false;
    if (!request->buffer.bounce.original || request->step.role != MG_RECV)
        return MPI_SUCCESS;
    mg_span received = request->buffer.span;
    received.bytes = step_of(request)->bytes;
    return mg_host_bounce_drain(&request->p2p->context->mem.bounces, &request->buffer.bounce,
                                received, !request->pair);
}

static int make_plan(mg_p2p *p2p, int count, mg_request *const requests[], mg_plan *plan)
{
    MG_TRY(mg_plan_init(plan, p2p->context, &p2p->side_streams, (size_t)count));
    for (int i = 0; i < count; i++)
        if (requests[i] && requests[i]->active && !requests[i]->no_peer)
            mg_plan_add(plan, step_of(requests[i]), requests[i]->pair);
    return MPI_SUCCESS;
}

static int run_once(mg_p2p *p2p, int count, mg_request *const requests[], unsigned actions)
{
    mg_plan plan;
    int status = make_plan(p2p, count, requests, &plan);
    bool has_pairs = false;
    for (uint32_t i = 0; i < plan.count; i++)
        has_pairs |= plan.entries[i].pair != NULL;
    if (has_pairs)
        MG_THEN(status, mg_starts_launch(&p2p->starts));
    if (plan.count)
        MG_THEN(status, has_pairs ? mg_plan_run(&plan, actions)
                                  : mg_starts_run_with(&p2p->starts, &plan, actions));
    mg_plan_destroy(&plan);
    return status;
}

static uint64_t order_of(const mg_request *request)
{
    return request ? request->order : 0;
}

static int by_order(const void *left, const void *right)
{
    const uint64_t a = order_of(*(mg_request *const *)left),
                   b = order_of(*(mg_request *const *)right);
    return (a > b) - (a < b);
}

/* A wait takes its requests in the order of their starts, in which they match. */
static int run_in_order(mg_p2p *p2p, int count, mg_request *const requests[], unsigned actions)
{
    int sorted = 1;
    while (sorted < count && order_of(requests[sorted - 1]) <= order_of(requests[sorted]))
        sorted++;
    if (sorted >= count || actions != MG_WAIT)
        return run_once(p2p, count, requests, actions);
    mg_request **copy = (mg_request **)malloc((size_t)count * sizeof(mg_request *));
    if (!copy)
        return MG_NO_MEMORY();
    memcpy((void *)copy, (const void *)requests, (size_t)count * sizeof(mg_request *));
    qsort((void *)copy, (size_t)count, sizeof(mg_request *), by_order);
    const int status = run_once(p2p, count, copy, actions);
    free((void *)copy);
    return status;
}

static int run_kept(mg_p2p *p2p, int count, mg_request *const requests[], unsigned actions)
{
    MG_TRY(mg_starts_launch(&p2p->starts));
    const size_t key_bytes = (size_t)count * sizeof(mg_request *);
    mg_plan *plan = mg_plan_cache_find(&p2p->plans, (const void *)requests, key_bytes);
    if (!plan) {
        plan = mg_plan_cache_add(&p2p->plans, (const void *)requests, key_bytes);
        if (!plan || make_plan(p2p, count, requests, plan) != MPI_SUCCESS) {
            mg_plan_cache_clear(&p2p->plans);
            return MG_NO_MEMORY();
        }
        plan->is_kept = true;
    }
    return mg_plan_run(plan, actions);
}

static int run(mg_p2p *p2p, int count, mg_request *const requests[], unsigned actions)
{
    bool repeats = count > 0; /* the same array will need the same plan again */
    for (int i = 0; i < count; i++) {
        if (requests[i] && actions & MG_START)
            MG_TRY(begin(requests[i]));
        repeats &= !requests[i] || (requests[i]->persistent && requests[i]->active);
    }
    MG_TRY((repeats ? run_kept : run_in_order)(p2p, count, requests, actions));
    for (int i = 0; actions & MG_WAIT && i < count; i++)
        if (requests[i] && requests[i]->active && !requests[i]->operation)
            MG_TRY(end_wait(requests[i]));
    return MPI_SUCCESS;
}

static int run_operations(int count, mg_request *const requests[], unsigned actions)
{
    for (int i = 0; actions && i < count; i++) {
        mg_request *request = requests[i];
        if (!request || !request->operation || !(actions & MG_START || request->active))
            continue;
        MG_TRY(request->operation->run(request->operation, actions));
        request->active = actions == MG_START;
    }
    return MPI_SUCCESS;
}

/* All starts come before any wait. */
static int run_with_operations(mg_p2p *p2p, int count, mg_request *const requests[],
                               unsigned actions)
{
    if (count == 1 && *requests && (*requests)->operation)
        return run_operations(1, requests, actions);
    if (p2p->has_operations)
        MG_TRY(run_operations(count, requests, actions & MG_START));
    MG_TRY(run(p2p, count, requests, actions));
    return p2p->has_operations ? run_operations(count, requests, actions & MG_WAIT) : MPI_SUCCESS;
}

int mg_requests_enqueue(mg_p2p *p2p, int count, mg_request *const requests[], unsigned actions,
                        MPI_Status *statuses)
{
    if (actions == MG_WAIT)
        mg_overlap_note_wait(&p2p->side_streams);
    if (statuses && !is_capturing(p2p))
        for (int i = 0; i < count; i++)
            MG_TRY(note_status(p2p, requests[i], actions, &statuses[i]));
    const int status = run_with_operations(p2p, count, requests, actions);
    return status == MPI_SUCCESS ? status : mg_health_check_launches(p2p->context, status);
}

int mg_requests_enqueue_counted(mg_p2p *p2p, int count, mg_request *const requests[],
                                const mg_counted *counted)
{
    mg_plan plan;
    for (int i = 0; i < count; i++)
        MG_TRY(begin(requests[i]));
    int status = make_plan(p2p, count, requests, &plan);
    plan.counted = counted;
    MG_THEN(status, mg_plan_run(&plan, MG_START | MG_WAIT));
    mg_plan_destroy(&plan);
    return status;
}

int mg_request_start_direct(mg_request *request)
{
    mg_p2p *p2p = request->p2p;
    int status = begin(request);
    if (!request->no_peer)
        MG_THEN(status, mg_starts_add(&p2p->starts, &request->step, &request->buffer.allocation,
                                      request->captured));
    return mg_health_check_launches(p2p->context, status);
}

/* Its plan is too small to need memory. Only the last request can be a receive. */
static int run_blocking(mg_p2p *p2p, int count, mg_request requests[])
{
    mg_plan plan;
    MG_TRY(mg_plan_init(&plan, p2p->context, NULL, 2));
    for (int i = 0; i < count; i++) {
        MG_TRY(begin(&requests[i]));
        if (!requests[i].no_peer)
            mg_plan_add(&plan, &requests[i].step, NULL);
    }
    if (plan.count)
        MG_TRY(mg_starts_run_with(&p2p->starts, &plan, MG_START | MG_WAIT));
    return end_wait(&requests[count - 1]);
}

int mg_enqueue_blocking(mg_p2p *p2p, int count, const mg_message_spec specs[], MPI_Status *status)
{
    assert(count == 1 || count == 2);
    mg_request requests[2];
    int made = 0, result = MPI_SUCCESS;
    for (; made < count && result == MPI_SUCCESS; made++) {
        mg_request *request = &requests[made];
        result = mg_request_init(p2p, &specs[made], false, request);
        request->step.post.transfer =
            specs[made].role == MG_RECV ? MG_BLOCKING_RECV : MG_BLOCKING_SEND;
        request->captured = request->buffer.bounce.original && is_capturing(p2p);
    }
    if (result == MPI_SUCCESS && status && !is_capturing(p2p))
        result = note_status(p2p, &requests[count - 1], MG_START | MG_WAIT, status);
    if (result == MPI_SUCCESS && (result = run_blocking(p2p, count, requests)) != MPI_SUCCESS)
        result = mg_health_check_launches(p2p->context, result);
    while (made--)
        mg_request_end(&requests[made]);
    return result;
}
