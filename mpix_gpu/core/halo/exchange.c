/* Puts a halo's gathers and scatters into the stream. */
#include <stdlib.h>
#include <string.h>

#include "core/datatype/number.h"
#include "core/halo/halo.h"
#include "core/plan/device_request.h"
#include "core/plan/enqueue.h"
#include "mpix_gpu.h"

/* Gives the field's address for the stream, or null if it is left out. */
static int locate(mg_halo *halo, uint32_t index, char *field, char **address)
{
    mg_context *context = halo->context;
    const mg_bounds range = halo->pattern.ranges[index];
    const uint64_t bytes = (uint64_t)(range.high - range.low);
    mg_host_bounce *bounce = &halo->bounces[index];
    *address = bounce->original = NULL;
    if (!field)
        return MPI_SUCCESS;
    char *first = field + range.low;
    mg_location location;
    const int status = context->device->ops->locate(context->device, first, bytes, &location);
    if (status != MPI_SUCCESS)
        return MG_FAIL(status, "field %u: %s", index, mg_message());
    if (location.reach == MG_REACH_HOST && !bounce->piece.slab)
        MG_TRY(mg_host_bounce_create(&context->mem.bounces, first, bytes, true, bounce));
    bounce->original = location.reach == MG_REACH_HOST ? first : NULL;
    const char *reached = bounce->original ? mg_host_bounce_address(bounce) : location.address;
    *address = mg_pointer((uintptr_t)reached - (uint64_t)range.low);
    return MPI_SUCCESS;
}

static int locate_fields(mg_halo *halo, void *const fields[])
{
    const mg_halo_pattern *pattern = &halo->pattern;
    for (uint32_t i = 0; i < pattern->set_count; i++) {
        const mg_field_set *set = &pattern->sets[i];
        char **addresses = halo->fields + set->first;
        uint16_t present = 0;
        /* A rank that exchanges nothing may have no fields at all. */
        if (set->first == pattern->fields ||
            !(set->cells[MG_OWNED].bytes || set->cells[MG_GHOSTS].bytes))
            continue;
        if (!fields)
            return MG_FAIL(MPI_ERR_ARG, "the argument fields is null");
        for (uint32_t field = set->first; field < set->first + set->count; field++) {
            halo->fields[field] = NULL;
            MG_TRY(locate(halo, field, fields[field], &addresses[present]));
            present += addresses[present] != NULL;
        }
        halo->present[i] = present;
    }
    return MPI_SUCCESS;
}

static int copy_host_bounces(const mg_halo *halo, enum mg_ownership ownership, bool drains)
{
    const mg_halo_pattern *pattern = &halo->pattern;
    mg_host_bounces *bounces = &halo->context->mem.bounces;
    for (const mg_field_set *set = pattern->sets; set < pattern->sets + pattern->set_count; set++) {
        const mg_layout_ref cells = set->cells[ownership];
        for (uint32_t i = set->first; cells.bytes && i < set->first + set->count; i++) {
            const mg_host_bounce *bounce = &halo->bounces[i];
            if (!bounce->original)
                continue;
            const mg_span span = {bounce->original + (cells.offset - pattern->ranges[i].low),
                                  cells.bytes, pattern->layouts, cells, true};
            MG_TRY(drains ? mg_host_bounce_drain(bounces, bounce, span, false)
                          : mg_host_bounce_fill(bounces, bounce, span));
        }
    }
    return MPI_SUCCESS;
}

static int check_order(const mg_halo *halo)
{
    const mg_plan *plan = &halo->plan->plan;
    uint32_t count = 0;
    mg_order_peer *peers = calloc(plan->count + 1, sizeof *peers);
    if (!peers)
        return MG_NO_MEMORY();
    for (const mg_plan_entry *each = plan->entries; each < plan->entries + plan->count; each++)
        if (each->step.peer != halo->context->peers.config.rank)
            peers[count++] = (mg_order_peer){each->step.peer, each->step.role == MG_RECV};
    const int status = mg_order_enqueue(
        halo->halos->order, (mg_call_signature){halo->number, halo->plan->flow == MG_SCATTER, 0},
        count, peers);
    free(peers);
    return status;
}

static int run(mg_halo *halo, unsigned actions)
{
    const bool gathers = halo->plan->flow == MG_GATHER;
    halo->active = false;
    if (actions & MG_START && halo->context->peers.config.checks)
        MG_TRY(check_order(halo));
    if (actions & MG_START)
        MG_TRY(copy_host_bounces(halo, gathers ? MG_OWNED : MG_GHOSTS, false));
    MG_TRY(mg_plan_run(&halo->plan->plan, actions));
    halo->active = actions == MG_START;
    if (halo->active)
        return MPI_SUCCESS;
    if (!gathers) {
        MG_TRY(copy_host_bounces(halo, MG_OWNED, false));
        MG_TRY(mg_launch_with(halo->context, &halo->merger.head, (const void *)halo->fields,
                              halo->plan->plan.field_count * sizeof(char *)));
    }
    return copy_host_bounces(halo, gathers ? MG_GHOSTS : MG_OWNED, true);
}

static int check_field(const mg_halo *halo, uint32_t field, mg_number number, MPI_Op op,
                       bool on_gpu)
{
    enum mg_reduction reduction;
    const int status = mg_reduction_of(op, number, on_gpu, &reduction);
    if (status == MPI_SUCCESS)
        return status;
    return MG_FAIL(status, "field %d: %s", field < halo->pattern.fields ? (int)field : -1,
                   mg_message());
}

/* The operation must suit each field that is not left out, even if this rank has no cells in it, so
 * that all ranks give the same answer. */
static int choose_reduction(const mg_halo *halo, void *const fields[], MPI_Op op,
                            enum mg_reduction *reduction)
{
    const mg_halo_pattern *pattern = &halo->pattern;
    const bool on_gpu = halo->context->device->identity.kind != MPIX_GPU_STREAM_HOST;
    MG_TRY(mg_reduction_of(op, (mg_number){MG_SIGNED, 1}, on_gpu, reduction));
    for (const mg_field_set *set = pattern->sets; set < pattern->sets + pattern->set_count; set++)
        for (uint32_t field = set->first; field < set->first + set->count; field++)
            if (field == pattern->fields || (fields && fields[field]))
                MG_TRY(check_field(halo, field, set->cell.number, op, on_gpu));
    return MPI_SUCCESS;
}

/* Checks a call's arguments, and sets the plan, the fields and the reduction. Enqueues nothing. */
static int prepare(mg_halo *halo, enum mg_flow flow, void *const fields[], MPI_Op op)
{
    if (halo->active)
        return MG_FAIL(MPI_ERR_REQUEST, "the halo is still active: call MPIX_GpuHalo_wait first");
    enum mg_reduction reduction = MG_REPLACE;
    MG_TRY(locate_fields(halo, fields));
    if (flow == MG_SCATTER)
        MG_TRY(choose_reduction(halo, fields, op, &reduction));
    MG_TRY(mg_halo_choose_plan(halo, flow));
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
        if (known->plan == halo->plan && known->reduction == merge->reduction &&
            !memcmp((const void *)known->fields, (const void *)halo->fields, field_bytes)) {
            *device_request = known->address;
            return MPI_SUCCESS;
        }
    known = malloc(sizeof *known + field_bytes);
    const int status = known ? mg_device_request_create(
                                   &halo->plan->plan,
                                   (mg_device_ending){.merge = flow == MG_SCATTER ? merge : NULL},
                                   &halo->device_requests)
                             : MG_NO_MEMORY();
    if (status != MPI_SUCCESS) {
        free(known);
        return status;
    }
    *device_request = halo->device_requests->piece.address;
    *known = (mg_halo_device_request){
        .address = *device_request, .plan = halo->plan, .reduction = merge->reduction};
    memcpy((void *)known->fields, (const void *)halo->fields, field_bytes);
    SLIST_INSERT_HEAD(&halo->issued, known, link);
    return MPI_SUCCESS;
}
