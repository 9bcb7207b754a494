/* Makes a halo's layouts and its stored plans, once its pairs are matched. */
#include <stdlib.h>

#include "core/halo/halo.h"

static mg_layout_ref join_links(mg_halo_pattern *pattern, bool ghosts)
{
    mg_layout_ref *items = mg_layout_ref_array(&pattern->builder, pattern->link_count);
    for (uint32_t i = 0; items && i < pattern->link_count; i++)
        items[i] = ghosts ? pattern->links[i].ghosts : pattern->links[i].owned;
    const mg_layout_ref all = mg_layout_join(&pattern->builder, items, pattern->link_count);
    free(items);
    return all;
}

static void widen(mg_halo *halo, mg_layout_ref ref)
{
    if (!ref.bytes)
        return;
    const mg_bounds within =
        mg_layout_bounds(mg_layout_at(halo->layout_table->words, ref), ref.bytes);
    const mg_bounds more = {ref.offset + within.low, ref.offset + within.high};
    mg_bounds *range = &halo->range;
    range->low = range->low == range->high || more.low < range->low ? more.low : range->low;
    range->high = more.high > range->high ? more.high : range->high;
}

static int store_layouts(mg_halo *halo)
{
    mg_halo_pattern *pattern = &halo->pattern;
    halo->owned = join_links(pattern, false);
    halo->ghosts = join_links(pattern, true);
    for (uint32_t i = 0; i < pattern->link_count; i++) {
        mg_layout_ref *sent = halo->link_pairs[i].sent;
        sent[MG_GATHER] =
            mg_layout_in_fields(&pattern->builder, pattern->links[i].owned, pattern->fields);
        sent[MG_SCATTER] =
            mg_layout_in_fields(&pattern->builder, pattern->links[i].ghosts, pattern->fields);
    }
    MG_TRY(mg_layout_table_create(&pattern->builder, &halo->layout_table));
    widen(halo, halo->owned);
    widen(halo, halo->ghosts);
    mg_tables *tables = &halo->context->mem.tables;
    MG_TRY(mg_table_create(tables, halo->layout_table->bytes, &halo->layouts));
    return mg_table_write(tables, halo->layouts, halo->layout_table->words,
                          halo->layout_table->bytes);
}

/* The sends come first, also if the NIC's slots run short. Slices are dealt to the blocks in turn,
 * so going by size spreads the long ones. */
static int by_urgency(const void *left, const void *right)
{
    const mg_step *a = &((const mg_plan_entry *)left)->step,
                  *b = &((const mg_plan_entry *)right)->step;
    if (a->role != b->role)
        return a->role == MG_RECV ? 1 : -1;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static void add_steps(const mg_halo *halo, enum mg_flow flow, mg_plan *plan)
{
    char *inbox = halo->merger.inbox;
    for (uint32_t i = 0; i < 2 * halo->pattern.link_count; i++) {
        const bool sends = i % 2;
        const mg_link_pairs *link = &halo->link_pairs[i / 2];
        mg_pair *pair = (sends ? link->out : link->in)[flow];
        if (!pair)
            continue;
        mg_step step = pair->step;
        if (flow == MG_SCATTER && !sends) {
            step.buffer = inbox;
            inbox += step.bytes;
        } else {
            /* A gather receives into the cells that a scatter sends. */
            step.layout =
                mg_layout_at(halo->layouts->piece.address, link->sent[sends ? flow : MG_SCATTER]);
        }
        mg_plan_add(plan, &step, pair);
    }
}

static int store_plan(mg_halo *halo, enum mg_flow flow)
{
    mg_plan *plan = &halo->plans[flow];
    mg_plan_destroy(plan); /* of an earlier try */
    MG_TRY(mg_plan_init(plan, halo->context, NULL, 2 * (size_t)halo->pattern.link_count));
    add_steps(halo, flow, plan);
    qsort(plan->entries, plan->count, sizeof *plan->entries, by_urgency);
    return mg_plan_store(plan, halo->fields, halo->pattern.fields);
}

int mg_halo_plan_gather(mg_halo *halo)
{
    MG_TRY(store_layouts(halo));
    return store_plan(halo, MG_GATHER);
}

int mg_halo_plan_scatter(mg_halo *halo)
{
    if (halo->plans[MG_SCATTER].table)
        return MPI_SUCCESS;
    if (!halo->merger.table)
        MG_TRY(mg_merger_create(halo->context, &halo->pattern, halo->layout_table, &halo->merger));
    return store_plan(halo, MG_SCATTER);
}
