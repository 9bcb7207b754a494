/* Makes a halo's stored plans and their layouts, once its pairs are matched.
 *
 * All plans use the same pairs, so none needs the neighbours to be made. Where fields are left out,
 * a message is shorter, or else padded with zeros. */
#include <stdlib.h>
#include <string.h>

#include "core/halo/halo.h"

typedef struct planner {
    mg_halo *halo;
    mg_halo_plan *made;
    mg_layout_builder builder;
    mg_layout_ref *items, *messages; /* of one message; by the plan's entries */
    uint64_t padding_bytes;          /* the most of one message */
} planner;

static uint64_t count_present_bytes(const mg_halo *halo, const struct mg_link_cells *cells)
{
    const mg_section *sections = halo->pattern.sections + cells->first_section;
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < cells->sections; i++)
        bytes += sections[i].cells.bytes * halo->present[sections[i].set];
    return bytes;
}

static mg_pair *pair_of(const planner *self, uint32_t link, bool sends)
{
    const mg_link_pairs *pairs = &self->halo->link_pairs[link];
    return (sends ? pairs->out : pairs->in)[self->made->flow];
}

/* A graph's writes are queued ahead at their full length, and LL lines that no receiver waits for
 * could land on a later round's. Without stripes, the length also gives the number of writes. */
static bool needs_full_length(const mg_step *step)
{
    return step->internode && (step->route == MG_ROUTE_LL || mg_net_parts(step) != step->stripes);
}

static uint64_t count_padding(const planner *self, uint32_t link, bool sends)
{
    const mg_pair *pair = pair_of(self, link, sends);
    const struct mg_link_cells *cells =
        &self->halo->pattern.links[link].cells[mg_ownership_in(self->made->flow, sends)];
    return pair && needs_full_length(&pair->step)
               ? cells->bytes - count_present_bytes(self->halo, cells)
               : 0;
}

/* The sends read its first half, and the receives write its second. */
static int create_padding(planner *self)
{
    const mg_halo *halo = self->halo;
    mg_device *device = halo->context->device;
    bool settled;
    for (uint32_t i = 0; i < 2 * halo->pattern.link_count; i++)
        self->padding_bytes = mg_max(self->padding_bytes, count_padding(self, i / 2, i % 2));
    self->padding_bytes = mg_round_up(self->padding_bytes, MG_PIECE_ALIGN);
    if (!self->padding_bytes)
        return MPI_SUCCESS;
    MG_TRY(
        mg_table_create(&halo->context->mem.tables, 2 * self->padding_bytes, &self->made->padding));
    MG_TRY(device->ops->clear(device, self->made->padding->piece.address, self->padding_bytes));
    return device->ops->settle(device, true, &settled);
}

static mg_layout_ref at_address(const char *address, uint64_t bytes)
{
    return (mg_layout_ref){bytes, (int64_t)(uintptr_t)address, 0};
}

/* A scatter receives into the inbox, and that layout holds addresses. */
static mg_layout_ref describe_message(planner *self, uint32_t index, bool sends, bool to_inbox)
{
    const mg_halo *halo = self->halo;
    const mg_halo_pattern *pattern = &halo->pattern;
    const mg_link *link = &pattern->links[index];
    const enum mg_ownership ownership = mg_ownership_in(self->made->flow, sends);
    const mg_section *section = pattern->sections + link->cells[ownership].first_section;
    const uint64_t padding = count_padding(self, index, sends);
    size_t count = 0;
    for (; count < link->cells[ownership].sections; section++) {
        const mg_field_set *set = &pattern->sets[section->set];
        const uint32_t present = halo->present[section->set];
        self->items[count++] =
            to_inbox ? at_address(halo->merger.inbox + set->inbox_offset + section->inbox_offset,
                                  section->cells.bytes * present)
                     : mg_layout_in_fields(&self->builder, section->cells, set->first, present);
    }
    if (padding) {
        const char *zeros = self->made->padding->piece.address + (sends ? 0 : self->padding_bytes);
        self->items[count++] =
            to_inbox ? at_address(zeros, padding)
                     : mg_layout_in_fields(&self->builder,
                                           at_address(zeros - MG_ADDRESS_FIELD_START, padding),
                                           pattern->fields, 1);
    }
    const mg_layout_ref message = mg_layout_join(&self->builder, self->items, count);
    return to_inbox ? message : mg_layout_without_offset(&self->builder, message);
}

/* The steps lack their layouts so far. */
static void add_steps(planner *self)
{
    const mg_halo *halo = self->halo;
    mg_plan *plan = &self->made->plan;
    for (uint32_t i = 0; i < 2 * halo->pattern.link_count; i++) {
        const bool sends = i % 2, to_inbox = self->made->flow == MG_SCATTER && !sends;
        mg_pair *pair = pair_of(self, i / 2, sends);
        if (!pair)
            continue;
        const mg_layout_ref message = describe_message(self, i / 2, sends, to_inbox);
        mg_step step = pair->step;
        step.bytes = message.bytes;
        step.buffer = mg_pointer((uint64_t)message.offset);
        self->messages[plan->count] = message;
        mg_plan_add(plan, &step, pair);
    }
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

static int store(planner *self)
{
    mg_halo *halo = self->halo;
    mg_tables *tables = &halo->context->mem.tables;
    mg_plan *plan = &self->made->plan;
    MG_TRY(mg_plan_init(plan, halo->context, NULL, 2 * (size_t)halo->pattern.link_count));
    MG_TRY(create_padding(self));
    mg_layout_builder_include(&self->builder, halo->pattern.layouts->words,
                              halo->pattern.layouts->bytes);
    add_steps(self);
    MG_TRY(self->builder.status);
    const uint64_t bytes = self->builder.count * sizeof(uint64_t);
    MG_TRY(mg_table_create(tables, bytes, &self->made->layouts));
    MG_TRY(mg_table_write(tables, self->made->layouts, self->builder.words, bytes));
    for (uint32_t i = 0; i < plan->count; i++)
        plan->entries[i].step.layout =
            mg_layout_at(self->made->layouts->piece.address, self->messages[i]);
    qsort(plan->entries, plan->count, sizeof *plan->entries, by_urgency);
    return mg_plan_store(plan, halo->fields,
                         halo->pattern.fields +
                             (halo->pattern.has_addresses || self->padding_bytes));
}

static void discard(mg_halo *halo, mg_halo_plan *made)
{
    mg_table *const tables[] = {made->plan.table, made->layouts, made->padding};
    for (size_t i = 0; i < sizeof tables / sizeof(mg_table *); i++)
        if (tables[i])
            mg_table_discard(&halo->context->mem.tables, tables[i]);
    mg_plan_destroy(&made->plan);
    free(made);
}

static size_t present_bytes(const mg_halo *halo)
{
    return halo->pattern.set_count * sizeof *halo->present;
}

static int make_plan(mg_halo *halo, enum mg_flow flow, uint64_t key)
{
    const mg_halo_pattern *pattern = &halo->pattern;
    const size_t most_items =
        mg_max(pattern->piece_counts[MG_OWNED], pattern->piece_counts[MG_GHOSTS]) + 1;
    if (flow == MG_SCATTER && !halo->merger.table)
        MG_TRY(mg_merger_create(halo->context, pattern, &halo->merger));
    planner self = {halo, .made = calloc(1, sizeof(mg_halo_plan) + present_bytes(halo))};
    if (!self.made)
        return MG_NO_MEMORY();
    self.made->flow = flow;
    memcpy(self.made->present, halo->present, present_bytes(halo));
    self.items = mg_layout_ref_array(&self.builder, most_items);
    self.messages = mg_layout_ref_array(&self.builder, 2 * (size_t)pattern->link_count);
    int status = self.items && self.messages ? store(&self) : MG_NO_MEMORY();
    MG_THEN(status, mg_map_add(&halo->plans_by_hash, key, (mg_value){.pointer = self.made}));
    mg_layout_builder_destroy(&self.builder);
    free(self.items);
    free(self.messages);
    if (status != MPI_SUCCESS) {
        discard(halo, self.made);
        return status;
    }
    SLIST_INSERT_HEAD(&halo->plans, self.made, link);
    halo->plan = self.made;
    return MPI_SUCCESS;
}

static bool suits(const mg_halo *halo, const mg_halo_plan *plan, enum mg_flow flow)
{
    return plan->flow == flow && !memcmp(plan->present, halo->present, present_bytes(halo));
}

/* A plan whose hash another has taken goes under the next odd key. */
int mg_halo_choose_plan(mg_halo *halo, enum mg_flow flow)
{
    if (halo->plan && suits(halo, halo->plan, flow))
        return MPI_SUCCESS;
    uint64_t key = flow;
    for (uint32_t set = 0; set < halo->pattern.set_count; set++)
        key = mg_hash_word(key, halo->present[set]);
    const mg_value *known;
    for (key |= 1; (known = mg_map_find(&halo->plans_by_hash, key)); key += 2)
        if (suits(halo, known->pointer, flow)) {
            halo->plan = known->pointer;
            return MPI_SUCCESS;
        }
    return make_plan(halo, flow, key);
}
