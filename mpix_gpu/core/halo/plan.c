/* From a halo's matched pairs to its launches. */
#include <stdlib.h>

#include "core/halo/halo.h"
#include "core/launch.h"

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

static int store_shapes(mg_halo *halo)
{
    mg_outline *outline = &halo->outline;
    halo->owned = join_links(outline, false);
    halo->ghosts = join_links(outline, true);
    for (uint32_t i = 0; i < outline->link_count; i++) {
        mg_form *sent = halo->wires[i].sent;
        sent[MG_GATHER] =
            mg_form_in_fields(&outline->forms, outline->links[i].owned, outline->fields);
        sent[MG_SCATTER] =
            mg_form_in_fields(&outline->forms, outline->links[i].ghosts, outline->fields);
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

uint16_t mg_halo_list_steps(const mg_halo *halo, enum mg_flow flow, unsigned actions,
                            mg_step steps[])
{
    uint16_t count = 0;
    char *inbox = halo->merger.inbox;
    for (uint32_t i = 0; i < 2 * halo->outline.link_count; i++) {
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
            /* A gather receives into the cells that a scatter sends. */
            step->shape = mg_form_shape(halo->shapes->piece.address,
                                        halo->wires[i / 2].sent[sends ? flow : MG_SCATTER]);
        }
    }
    qsort(steps, count, sizeof *steps, by_urgency);
    return count;
}

static int write_steps(mg_halo *halo, enum mg_flow flow, const mg_table *table, mg_step steps[])
{
    size_t used = 0;
    for (unsigned actions = MG_START; actions <= (MG_START | MG_WAIT); actions++) {
        mg_op_head *head = &halo->plans[flow].heads[actions];
        *head = mg_launch_plan(halo->queue, steps + used,
                               mg_halo_list_steps(halo, flow, actions, steps + used));
        head->plan = (const mg_step *)table->piece.address + used;
        used += head->count;
    }
    return mg_table_write(&halo->queue->tables, table, steps, used * sizeof *steps);
}

static int store_steps(mg_halo *halo, enum mg_flow flow)
{
    const size_t most = (size_t)(MG_START | MG_WAIT) * 2 * halo->outline.link_count;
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
    MG_TRY(store_shapes(halo));
    return store_steps(halo, MG_GATHER);
}

int mg_halo_plan_scatter(mg_halo *halo)
{
    if (halo->plans[MG_SCATTER].steps)
        return MPI_SUCCESS;
    if (!halo->merger.table)
        MG_TRY(mg_merger_create(halo->queue, &halo->outline, halo->layout, &halo->merger));
    return store_steps(halo, MG_SCATTER);
}
