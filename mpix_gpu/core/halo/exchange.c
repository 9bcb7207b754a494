/* Puts a halo's gathers and scatters into the stream. */
#include <stdlib.h>
#include <string.h>

#include "core/datatype/number.h"
#include "core/halo/halo.h"
#include "core/plan/device_request.h"
#include "core/plan/enqueue.h"
#include "mpix_gpu.h"

static int locate(mg_halo *halo, uint32_t index, char *field)
{
    mg_context *context = halo->context;
    const uint64_t bytes = (uint64_t)(halo->range.high - halo->range.low);
    if (!field)
        return MG_FAIL(MPI_ERR_BUFFER, "it is null");
    char *first = field + halo->range.low;
    mg_location location;
    MG_TRY(context->device->ops->locate(context->device, first, bytes, &location));
    mg_host_bounce *bounce = &halo->bounces[index];
    if (location.reach == MG_REACH_HOST && !bounce->piece.slab)
        MG_TRY(mg_host_bounce_create(&context->mem.bounces, first, bytes, true, bounce));
    bounce->original = location.reach == MG_REACH_HOST ? first : NULL;
    const char *address = bounce->original ? mg_host_bounce_address(bounce) : location.address;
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
    mg_host_bounces *bounces = &halo->context->mem.bounces;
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

static int check_order(const mg_halo *halo)
{
    const mg_plan *plan = &halo->plans[halo->flow];
    uint32_t count = 0;
    mg_order_peer *peers = calloc(plan->count + 1, sizeof *peers);
    if (!peers)
        return MG_NO_MEMORY();
    for (const mg_plan_entry *each = plan->entries; each < plan->entries + plan->count; each++)
        if (each->step.peer != halo->context->peers.config.rank)
            peers[count++] = (mg_order_peer){each->step.peer, each->step.role == MG_RECV};
    const int status = mg_order_enqueue(
        halo->halos->order, (mg_call_signature){halo->number, halo->flow == MG_SCATTER, 0}, count,
        peers);
    free(peers);
    return status;
}

static int run(mg_halo *halo, unsigned actions)
{
    const bool gathers = halo->flow == MG_GATHER;
    halo->active = false;
    if (actions & MG_START && halo->context->peers.config.checks)
        MG_TRY(check_order(halo));
    if (actions & MG_START)
        MG_TRY(copy_host_bounces(halo, gathers ? halo->owned : halo->ghosts, false));
    MG_TRY(mg_plan_run(&halo->plans[halo->flow], actions));
    halo->active = actions == MG_START;
    if (halo->active)
        return MPI_SUCCESS;
    if (!gathers) {
        MG_TRY(copy_host_bounces(halo, halo->owned, false));
        MG_TRY(mg_launch_with(halo->context, &halo->merger.head, (const void *)halo->fields,
                              halo->pattern.fields * sizeof(char *)));
    }
    return copy_host_bounces(halo, gathers ? halo->ghosts : halo->owned, true);
}

/* Checks a call's arguments, and sets the flow, the fields and the reduction. Enqueues nothing. */
static int prepare(mg_halo *halo, enum mg_flow flow, void *const fields[], MPI_Op op)
{
    if (halo->active)
        return MG_FAIL(MPI_ERR_REQUEST, "the halo is still active: call MPIX_GpuHalo_wait first");
    enum mg_reduction reduction = MG_REPLACE;
    if (flow == MG_SCATTER)
        MG_TRY(mg_reduction_of(op, halo->pattern.cell.number,
                               halo->context->device->identity.kind != MPIX_GPU_STREAM_HOST,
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
    MG_TRY(prepare(halo, flow, fields, op));
    return mg_health_check_launches(halo->context,
                                    run(halo, waits ? MG_START | MG_WAIT : MG_START));
}

int mg_halo_wait(mg_halo *halo)
{
    return halo->active ? mg_health_check_launches(halo->context, run(halo, MG_WAIT)) : MPI_SUCCESS;
}

int mg_halo_get_device(mg_halo *halo, enum mg_flow flow, void *const fields[], MPI_Op op,
                       void **device_request)
{
    const size_t field_bytes = halo->pattern.fields * sizeof(char *);
    MG_TRY(prepare(halo, flow, fields, op));
    const mg_launch_head *merge = &halo->merger.head;
    for (uint32_t i = 0; i < halo->pattern.fields; i++)
        if (halo->bounces[i].original)
            return MG_REFUSE_PAGEABLE();
    mg_halo_device_request *known;
    SLIST_FOREACH (known, &halo->issued, link)
        if (known->flow == flow && known->reduction == merge->reduction &&
            !memcmp((const void *)known->fields, (const void *)halo->fields, field_bytes)) {
            *device_request = known->address;
            return MPI_SUCCESS;
        }
    known = malloc(sizeof *known + field_bytes);
    const int status =
        known ? mg_device_request_create(&halo->plans[flow], flow == MG_SCATTER ? merge : NULL,
                                         &halo->device_requests)
              : MG_NO_MEMORY();
    if (status != MPI_SUCCESS) {
        free(known);
        return status;
    }
    *device_request = halo->device_requests->piece.address;
    *known = (mg_halo_device_request){
        .address = *device_request, .flow = flow, .reduction = merge->reduction};
    memcpy((void *)known->fields, (const void *)halo->fields, field_bytes);
    SLIST_INSERT_HEAD(&halo->issued, known, link);
    return MPI_SUCCESS;
}
