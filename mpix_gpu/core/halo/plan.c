/* From an outline to pairs, and from the matched pairs to launches. */
#include <stdlib.h>

#include "core/halo/halo.h"
#include "core/launch.h"

enum { PLANS = MG_FLOWS * (MG_START | MG_WAIT), PAIRS_OF_A_LINK = 2 * MG_FLOWS };

/* What a link sends or receives in a flow. */
static mg_form cells_of(const mg_link *link, enum mg_flow flow, bool sends)
{
    return sends == (flow == MG_GATHER) ? link->owned : link->ghosts;
}

static uint64_t longer_message(const mg_outline *outline, uint32_t link)
{
    return mg_max(outline->links[link].owned.bytes, outline->links[link].ghosts.bytes) *
           outline->fields;
}

/* Whether all messages are packed, and have a block for each lane. That is the quickest way. */
static bool has_blocks_enough(const mg_node *node, const mg_outline *outline, uint64_t lane_bytes)
{
    uint64_t lanes = 0;
    for (uint32_t i = 0; i < outline->link_count; i++) {
        if (!mg_pair_is_packed(node, longer_message(outline, i)))
            return false;
        lanes += mg_lanes_for(longer_message(outline, i), lane_bytes, MG_MAX_SEATS);
    }
    return lanes <= node->terms.lanes;
}

uint64_t mg_halo_lane_bytes(const mg_node *node, const mg_outline *outline)
{
    for (uint64_t bytes = MG_PACKED_LANE_BYTES; bytes <= MG_LANE_BYTES; bytes *= 2)
        if (has_blocks_enough(node, outline, bytes))
            return bytes;
    /* Otherwise the long messages together get about a lane for each block. */
    uint64_t total = 0, bytes = MG_PACKED_LANE_BYTES;
    for (uint32_t i = 0; i < outline->link_count; i++)
        total += longer_message(outline, i);
    while (bytes < total / node->terms.lanes)
        bytes *= 2;
    return bytes;
}

static int wire(mg_halo *halo, const mg_link *link, bool sends, mg_pair *pairs[])
{
    for (enum mg_flow flow = 0; flow < MG_FLOWS; flow++) {
        const mg_step step = {.bytes = cells_of(link, flow, sends).bytes * halo->field_count,
                              .peer = link->peer,
                              .tag = sends ? link->send_tag : link->receive_tag,
                              .role = sends ? MG_SEND : MG_RECV};
        if (flow == MG_SCATTER && link->owned.bytes == link->ghosts.bytes)
            pairs[flow] = pairs[MG_GATHER];
        else if (step.bytes)
            MG_TRY(mg_matcher_create_pair(&halo->queue->matcher, &step, NULL, link->lane_bytes,
                                          &pairs[flow]));
    }
    return MPI_SUCCESS;
}

int mg_halo_wire(mg_halo *halo, const mg_outline *outline)
{
    halo->wires = calloc(outline->link_count + 1, sizeof *halo->wires);
    if (!halo->wires)
        return MG_NO_MEMORY();
    halo->link_count = outline->link_count;
    for (uint32_t i = 0; i < halo->link_count; i++) {
        MG_TRY(wire(halo, &outline->links[i], true, halo->wires[i].out));
        MG_TRY(wire(halo, &outline->links[i], false, halo->wires[i].in));
    }
    return MPI_SUCCESS;
}

mg_pair *mg_halo_next_pair(const mg_halo *halo, size_t *cursor)
{
    while (*cursor < (size_t)halo->link_count * PAIRS_OF_A_LINK) {
        const size_t at = (*cursor)++, flow = at % MG_FLOWS;
        const mg_wires *wires = &halo->wires[at / PAIRS_OF_A_LINK];
        mg_pair *const *pairs = at / MG_FLOWS % 2 ? wires->in : wires->out;
        if (pairs[flow] && (flow == MG_GATHER || pairs[flow] != pairs[MG_GATHER]))
            return pairs[flow];
    }
    return NULL;
}

static mg_form join_links(mg_outline *outline, bool ghosts)
{
    mg_form *items = mg_forms_array(&outline->forms, outline->link_count);
    for (uint32_t i = 0; items && i < outline->link_count; i++)
        items[i] = ghosts ? outline->links[i].ghosts : outline->links[i].owned;
    const mg_form all = mg_form_join(&outline->forms, items, outline->link_count);
    free(items);
    return all;
}

static void widen(mg_halo *halo, mg_form form)
{
    if (!form.bytes)
        return;
    const mg_bounds within = mg_shape_bounds(mg_form_shape(halo->layout->words, form), form.bytes);
    const mg_bounds more = {form.offset + within.low, form.offset + within.high};
    mg_bounds *range = &halo->range;
    range->low = range->low == range->high || more.low < range->low ? more.low : range->low;
    range->high = more.high > range->high ? more.high : range->high;
}

/* The links' forms then cover all fields. */
static int store_shapes(mg_halo *halo, mg_outline *outline)
{
    halo->owned = join_links(outline, false);
    halo->ghosts = join_links(outline, true);
    for (mg_link *link = outline->links; link < outline->links + outline->link_count; link++) {
        link->owned = mg_form_in_fields(&outline->forms, link->owned, halo->field_count);
        link->ghosts = mg_form_in_fields(&outline->forms, link->ghosts, halo->field_count);
    }
    MG_TRY(mg_layout_create(&outline->forms, &halo->layout));
    widen(halo, halo->owned);
    widen(halo, halo->ghosts);
    mg_tables *tables = &halo->queue->tables;
    MG_TRY(mg_table_create(tables, halo->layout->bytes, &halo->shapes));
    return mg_table_write(tables, halo->shapes, halo->layout->words, halo->layout->bytes);
}

/* Lanes are dealt to the blocks in turn, so this spreads the long ones. */
static int by_urgency(const void *left, const void *right)
{
    const mg_step *a = left, *b = right;
    if (a->role != b->role)
        return a->role == MG_RECV ? 1 : -1;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static uint16_t list_steps(const mg_halo *halo, const mg_outline *outline, enum mg_flow flow,
                           unsigned actions, mg_step steps[])
{
    uint16_t count = 0;
    char *inbox = halo->merger.inbox;
    for (uint32_t i = 0; i < 2 * halo->link_count; i++) {
        const bool sends = i % 2;
        const mg_pair *pair = (sends ? halo->wires[i / 2].out : halo->wires[i / 2].in)[flow];
        if (!pair || (actions == MG_START && mg_start_is_idle(&pair->step)))
            continue;
        mg_step *step = &steps[count++];
        *step = pair->step;
        step->actions = (uint8_t)(actions | (mg_start_is_idle(step) ? MG_START : 0));
        if (flow == MG_SCATTER && !sends) {
            step->buffer = inbox;
            inbox += step->bytes;
        } else {
            step->shape = mg_form_shape(halo->shapes->piece.address,
                                        cells_of(&outline->links[i / 2], flow, sends));
        }
    }
    qsort(steps, count, sizeof *steps, by_urgency);
    return count;
}

static int store_steps(mg_halo *halo, const mg_outline *outline)
{
    const size_t most = (size_t)PLANS * 2 * halo->link_count;
    mg_tables *tables = &halo->queue->tables;
    MG_TRY(mg_table_create(tables, most * sizeof(mg_step), &halo->steps));
    mg_step *steps = calloc(most + 1, sizeof *steps);
    if (!steps)
        return MG_NO_MEMORY();
    size_t used = 0;
    for (enum mg_flow flow = 0; flow < MG_FLOWS; flow++)
        for (unsigned actions = MG_START; actions <= (MG_START | MG_WAIT); actions++) {
            mg_op_head *plan = &halo->plans[flow][actions];
            *plan = mg_launch_plan(halo->queue, steps + used,
                                   list_steps(halo, outline, flow, actions, steps + used));
            plan->plan = (const mg_step *)halo->steps->piece.address + used;
            used += plan->count;
        }
    const int status = mg_table_write(tables, halo->steps, steps, used * sizeof *steps);
    free(steps);
    return status;
}

int mg_halo_plan(mg_halo *halo, mg_outline *outline)
{
    MG_TRY(mg_merger_create(halo->queue, outline, &halo->merger));
    MG_TRY(store_shapes(halo, outline));
    return store_steps(halo, outline);
}
