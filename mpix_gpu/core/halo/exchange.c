/* Puts a halo's gathers and scatters into the stream. */
#include <stdlib.h>

#include "core/bells.h"
#include "core/enqueue.h"
#include "core/halo/halo.h"
#include "core/launch.h"
#include "core/types/number.h"
#include "mpix_gpu.h"

static int locate(mg_halo *halo, uint32_t index, char *field)
{
    mg_queue *queue = halo->queue;
    const uint64_t bytes = (uint64_t)(halo->range.high - halo->range.low);
    if (!field)
        return MG_FAIL(MPI_ERR_BUFFER, "it is null");
    char *first = field + halo->range.low, *address;
    enum mg_reach reach;
    MG_TRY(queue->device->ops->locate(queue->device, first, bytes, &reach, &address));
    mg_shadow *shadow = &halo->shadows[index];
    if (reach == MG_REACH_HOST && !shadow->piece.slab)
        MG_TRY(mg_shadow_create(&queue->shadows, first, bytes, true, shadow));
    shadow->original = reach == MG_REACH_HOST ? first : NULL;
    address = shadow->original ? mg_shadow_address(shadow) : address;
    halo->fields[index] = mg_pointer((uintptr_t)address - (uint64_t)halo->range.low);
    return MPI_SUCCESS;
}

static int locate_fields(mg_halo *halo, void *const fields[])
{
    /* A rank that exchanges nothing may have no fields at all. */
    if (!halo->range.high)
        return MPI_SUCCESS;
    if (!fields)
        return MG_FAIL(MPI_ERR_ARG, "the argument fields is null");
    for (uint32_t i = 0; i < halo->outline.fields; i++) {
        const int status = locate(halo, i, fields[i]);
        if (status != MPI_SUCCESS)
            return MG_FAIL(status, "field %u: %s", i, mg_message());
    }
    return MPI_SUCCESS;
}

static int copy_shadows(const mg_halo *halo, mg_form cells, bool drains)
{
    mg_shadows *shadows = &halo->queue->shadows;
    for (uint32_t i = 0; cells.bytes && i < halo->outline.fields; i++) {
        const mg_shadow *shadow = &halo->shadows[i];
        if (!shadow->original)
            continue;
        const mg_span span = {shadow->original + (cells.offset - halo->range.low), cells.bytes,
                              halo->layout, cells, true};
        MG_TRY(drains ? mg_shadow_drain(shadows, shadow, span, false)
                      : mg_shadow_fill(shadows, shadow, span));
    }
    return MPI_SUCCESS;
}

static int launch(const mg_halo *halo, const mg_op_head *head)
{
    return mg_launch_stored(halo->queue, head, halo->fields, halo->outline.fields);
}

/* A start, a wait, or both. */
static int exchange(const mg_halo *halo, unsigned actions)
{
    mg_net *net = halo->queue->peers.net;
    mg_device *device = halo->queue->device;
    const bool captured = net && device->ops->is_capturing(device);
    /* The sends first, since they are the more urgent if the NIC's slots run short. */
    for (uint32_t i = 0, links = halo->outline.link_count; net && i < 2 * links; i++) {
        const mg_pair *pair =
            (i < links ? halo->wires[i].out : halo->wires[i - links].in)[halo->flow];
        if (pair)
            mg_pair_plan(pair, net, actions, captured);
    }
    return launch(halo, &halo->plans[halo->flow].heads[actions]);
}

static int await_bells(const mg_halo *halo)
{
    mg_bells bells;
    bells.count = 0;
    for (uint32_t i = 0; halo->queue->peers.terms.bells && i < 2 * halo->outline.link_count; i++) {
        const mg_pair *pair = (i % 2 ? halo->wires[i / 2].out : halo->wires[i / 2].in)[halo->flow];
        if (pair)
            MG_TRY(mg_bells_add(halo->queue, &bells, &pair->step));
    }
    return mg_bells_await(halo->queue, &bells);
}

/* `actions` has the start too, unless that has been enqueued. */
static int finish(mg_halo *halo, unsigned actions)
{
    halo->active = false;
    MG_TRY(await_bells(halo));
    MG_TRY(exchange(halo, actions));
    if (halo->flow == MG_SCATTER) {
        MG_TRY(copy_shadows(halo, halo->owned, false));
        MG_TRY(launch(halo, &halo->merger.head));
    }
    return copy_shadows(halo, halo->flow == MG_GATHER ? halo->ghosts : halo->owned, true);
}

static int check_order(const mg_halo *halo)
{
    uint32_t count = 0;
    mg_witness *witnesses = calloc(halo->outline.link_count + 1, sizeof *witnesses);
    if (!witnesses)
        return MG_NO_MEMORY();
    for (uint32_t i = 0; i < halo->outline.link_count; i++) {
        const mg_wires *wires = &halo->wires[i];
        const int peer = halo->outline.links[i].peer;
        if (peer != halo->queue->peers.terms.rank &&
            (wires->in[halo->flow] || wires->out[halo->flow]))
            witnesses[count++] = (mg_witness){peer, wires->in[halo->flow] != NULL};
    }
    const int status = mg_order_enqueue(
        halo->queue, (mg_deed){halo->number, halo->flow == MG_SCATTER, 0}, count, witnesses);
    free(witnesses);
    return status;
}

static void count_start(const mg_halo *halo)
{
    for (const mg_wires *wires = halo->wires; wires < halo->wires + halo->outline.link_count;
         wires++) {
        if (wires->out[halo->flow])
            mg_ledger_count(&wires->out[halo->flow]->starts);
        if (wires->in[halo->flow])
            mg_ledger_count(&wires->in[halo->flow]->starts);
    }
}

static int begin(mg_halo *halo, bool waits)
{
    count_start(halo);
    if (halo->queue->peers.terms.checks)
        MG_TRY(check_order(halo));
    MG_TRY(copy_shadows(halo, halo->flow == MG_GATHER ? halo->owned : halo->ghosts, false));
    if (waits && !halo->queue->peers.terms.bells)
        return finish(halo, MG_START | MG_WAIT);
    MG_TRY(exchange(halo, MG_START));
    halo->active = true;
    return waits ? finish(halo, MG_WAIT) : MPI_SUCCESS;
}

int mg_halo_prepare(mg_halo *halo, enum mg_flow flow, void *const fields[], MPI_Op op)
{
    if (halo->active)
        return MG_FAIL(MPI_ERR_REQUEST, "the halo is still active: call MPIX_GpuHalo_wait first");
    enum mg_reduction reduction = MG_REPLACE;
    if (flow == MG_SCATTER)
        MG_TRY(mg_reduction_of(op, halo->outline.cell.number,
                               halo->queue->device->identity.kind != MPIX_GPU_STREAM_HOST,
                               &reduction));
    MG_TRY(locate_fields(halo, fields));
    if (flow == MG_SCATTER)
        MG_TRY(mg_halo_plan_scatter(halo));
    halo->flow = flow;
    halo->merger.head.reduction = (uint8_t)reduction;
    return MPI_SUCCESS;
}

int mg_halo_start(mg_halo *halo, enum mg_flow flow, void *const fields[], MPI_Op op, bool waits)
{
    MG_TRY(mg_halo_prepare(halo, flow, fields, op));
    return mg_enqueue_result(halo->queue, begin(halo, waits));
}

int mg_halo_wait(mg_halo *halo)
{
    return halo->active ? mg_enqueue_result(halo->queue, finish(halo, MG_WAIT)) : MPI_SUCCESS;
}
