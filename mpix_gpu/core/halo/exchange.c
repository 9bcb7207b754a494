/* Puts a halo's gathers and scatters into the stream. */
#include <stdlib.h>

#include "core/datatype/number.h"
#include "core/halo/halo.h"
#include "core/p2p/enqueue.h"
#include "core/plan/launch.h"
#include "core/plan/wait_flags.h"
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
    mg_host_bounce *bounce = &halo->bounces[index];
    if (reach == MG_REACH_HOST && !bounce->piece.slab)
        MG_TRY(mg_host_bounce_create(&queue->bounces, first, bytes, true, bounce));
    bounce->original = reach == MG_REACH_HOST ? first : NULL;
    address = bounce->original ? mg_host_bounce_address(bounce) : address;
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
    for (uint32_t i = 0; i < halo->pattern.fields; i++) {
        const int status = locate(halo, i, fields[i]);
        if (status != MPI_SUCCESS)
            return MG_FAIL(status, "field %u: %s", i, mg_message());
    }
    return MPI_SUCCESS;
}

static int copy_host_bounces(const mg_halo *halo, mg_layout_ref cells, bool drains)
{
    mg_host_bounces *bounces = &halo->queue->bounces;
    for (uint32_t i = 0; cells.bytes && i < halo->pattern.fields; i++) {
        const mg_host_bounce *bounce = &halo->bounces[i];
        if (!bounce->original)
            continue;
        const mg_span span = {bounce->original + (cells.offset - halo->range.low), cells.bytes,
                              halo->layout_table, cells, true};
        MG_TRY(drains ? mg_host_bounce_drain(bounces, bounce, span, false)
                      : mg_host_bounce_fill(bounces, bounce, span));
    }
    return MPI_SUCCESS;
}

static int launch(const mg_halo *halo, const mg_launch_head *head)
{
    return mg_launch_stored(halo->queue, head, halo->fields, halo->pattern.fields);
}

/* A start, a wait, or both. */
static int exchange(const mg_halo *halo, unsigned actions)
{
    mg_net *net = halo->queue->peers.net;
    mg_device *device = halo->queue->device;
    const bool captured = net && device->ops->is_capturing(device);
    /* The sends first, since they are the more urgent if the NIC's slots run short. */
    for (uint32_t i = 0, links = halo->pattern.link_count; net && i < 2 * links; i++) {
        const mg_pair *pair =
            (i < links ? halo->link_pairs[i].out : halo->link_pairs[i - links].in)[halo->flow];
        if (pair)
            mg_pair_plan(pair, net, actions, captured);
    }
    return launch(halo, &halo->plans[halo->flow].heads[actions]);
}

static int await_wait_flags(const mg_halo *halo)
{
    mg_wait_flags wait_flags;
    wait_flags.count = 0;
    for (uint32_t i = 0; halo->queue->peers.config.wait_flags && i < 2 * halo->pattern.link_count;
         i++) {
        const mg_pair *pair =
            (i % 2 ? halo->link_pairs[i / 2].out : halo->link_pairs[i / 2].in)[halo->flow];
        if (pair)
            MG_TRY(mg_wait_flags_add(halo->queue, &wait_flags, &pair->step));
    }
    return mg_wait_flags_await(halo->queue, &wait_flags);
}

/* `actions` has the start too, unless that has been enqueued. */
static int finish(mg_halo *halo, unsigned actions)
{
    halo->active = false;
    MG_TRY(await_wait_flags(halo));
    MG_TRY(exchange(halo, actions));
    if (halo->flow == MG_SCATTER) {
        MG_TRY(copy_host_bounces(halo, halo->owned, false));
        MG_TRY(launch(halo, &halo->merger.head));
    }
    return copy_host_bounces(halo, halo->flow == MG_GATHER ? halo->ghosts : halo->owned, true);
}

static int check_order(const mg_halo *halo)
{
    uint32_t count = 0;
    mg_order_peer *peers = calloc(halo->pattern.link_count + 1, sizeof *peers);
    if (!peers)
        return MG_NO_MEMORY();
    for (uint32_t i = 0; i < halo->pattern.link_count; i++) {
        const mg_link_pairs *link_pairs = &halo->link_pairs[i];
        const int peer = halo->pattern.links[i].peer;
        if (peer != halo->queue->peers.config.rank &&
            (link_pairs->in[halo->flow] || link_pairs->out[halo->flow]))
            peers[count++] = (mg_order_peer){peer, link_pairs->in[halo->flow] != NULL};
    }
    const int status = mg_order_enqueue(
        halo->queue, (mg_call_signature){halo->number, halo->flow == MG_SCATTER, 0}, count, peers);
    free(peers);
    return status;
}

static void count_start(const mg_halo *halo)
{
    for (const mg_link_pairs *link_pairs = halo->link_pairs;
         link_pairs < halo->link_pairs + halo->pattern.link_count; link_pairs++) {
        if (link_pairs->out[halo->flow])
            mg_count_up(&link_pairs->out[halo->flow]->starts);
        if (link_pairs->in[halo->flow])
            mg_count_up(&link_pairs->in[halo->flow]->starts);
    }
}

static int begin(mg_halo *halo, bool waits)
{
    count_start(halo);
    if (halo->queue->peers.config.checks)
        MG_TRY(check_order(halo));
    MG_TRY(copy_host_bounces(halo, halo->flow == MG_GATHER ? halo->owned : halo->ghosts, false));
    if (waits && !halo->queue->peers.config.wait_flags)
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
        MG_TRY(mg_reduction_of(op, halo->pattern.cell.number,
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
