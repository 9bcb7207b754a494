/* From a halo's matched pairs to its launches. */
#include <stdlib.h>

#include "core/halo/halo.h"
#include "core/plan/launch.h"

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
    mg_tables *tables = &halo->queue->tables;
    MG_TRY(mg_table_create(tables, halo->layout_table->bytes, &halo->layouts));
    return mg_table_write(tables, halo->layouts, halo->layout_table->words,
                          halo->layout_table->bytes);
}

/* Lanes are dealt to the blocks in turn, so this spreads the long ones. */
static int by_urgency(const void *left, const void *right)
{
    const mg_step *a = left, *b = right;
    if (a->role != b->role)
        return a->role == MG_RECV ? 1 : -1;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

uint16_t mg_halo_list_steps(const mg_halo *halo, enum mg_flow flow, unsigned actions,
                            mg_step steps[])
{
    uint16_t count = 0;
    char *inbox = halo->merger.inbox;
    for (uint32_t i = 0; i < 2 * halo->pattern.link_count; i++) {
        const bool sends = i % 2;
        const mg_pair *pair =
            (sends ? halo->link_pairs[i / 2].out : halo->link_pairs[i / 2].in)[flow];
        if (!pair || (actions == MG_START && mg_start_is_idle(&pair->step)))
            continue;
        mg_step *step = &steps[count++];
        *step = pair->step;
        step->actions = (uint8_t)(actions | (mg_start_is_idle(step) ? MG_START : 0));
        if (flow == MG_SCATTER && !sends) {
            step->buffer = inbox;
            inbox += step->bytes;
        } else {
            /* A gather receives into the cells that a scatter sends. */
            step->layout = mg_layout_at(halo->layouts->piece.address,
                                        halo->link_pairs[i / 2].sent[sends ? flow : MG_SCATTER]);
        }
    }
    qsort(steps, count, sizeof *steps, by_urgency);
    return count;
}

static int write_steps(mg_halo *halo, enum mg_flow flow, const mg_table *table, mg_step steps[])
{
    size_t used = 0;
    for (unsigned actions = MG_START; actions <= (MG_START | MG_WAIT); actions++) {
        mg_launch_head *head = &halo->plans[flow].heads[actions];
        *head = mg_launch_plan(halo->queue, steps + used,
                               mg_halo_list_steps(halo, flow, actions, steps + used));
        head->plan = (const mg_step *)table->piece.address + used;
        used += head->count;
    }
    return mg_table_write(&halo->queue->tables, table, steps, used * sizeof *steps);
}

static int store_steps(mg_halo *halo, enum mg_flow flow)
{
    const size_t most = (size_t)(MG_START | MG_WAIT) * 2 * halo->pattern.link_count;
    mg_table *table;
    MG_TRY(mg_table_create(&halo->queue->tables, most * sizeof(mg_step), &table));
    mg_step *steps = calloc(most + 1, sizeof *steps);
    const int status = steps ? write_steps(halo, flow, table, steps) : MG_NO_MEMORY();
    free(steps);
    if (status == MPI_SUCCESS)
        halo->plans[flow].steps = table;
    else
        mg_table_discard(&halo->queue->tables, table);
    return status;
}

int mg_halo_plan_gather(mg_halo *halo)
{
    MG_TRY(store_layouts(halo));
    return store_steps(halo, MG_GATHER);
}

int mg_halo_plan_scatter(mg_halo *halo)
{
    if (halo->plans[MG_SCATTER].steps)
        return MPI_SUCCESS;
    if (!halo->merger.table)
        MG_TRY(mg_merger_create(halo->queue, &halo->pattern, halo->layout_table, &halo->merger));
    return store_steps(halo, MG_SCATTER);
}
