/* Builds a device request in host memory, and writes it into a table. */
#include "core/plan/device_request.h"

#include <stdlib.h>
#include <string.h>

#include "core/plan/launch.h"
#include "kernel/abi/device_request.h"
#include "mpix_gpu_device.h"

#define MG_PROTOCOL_VERSION MPIXG_PROTOCOL_VERSION

static void choose_way(mg_device_request *self, const mg_step *step, uint16_t count)
{
    for (const mg_step *each = step; each < step + count; each++)
        if (each->route != MG_ROUTE_LL || each->slices > 1 || each->internode || each->layout ||
            each->pair.my_wait_flag || self->checks)
            return;
    self->way = count > 1 ? MG_WAY_REDUCE : step->role == MG_RECV ? MG_WAY_RECEIVE : MG_WAY_SEND;
    self->bytes = (uint32_t)step->bytes;
    self->stride = (uint32_t)mg_bounce_bytes(step->route, 1, step->pair.slice_bytes);
    self->buffer = step->buffer;
    self->bounce = step->pair.remote;
    self->mine = step->pair.mine;
    self->theirs = step->pair.theirs;
}

/* `self` is the image of what will lie at `stored`. One thread group runs it, as if it were all
 * blocks. */
static void fill(const mg_plan *plan, mg_device_ending ending, mg_device_request *self,
                 const mg_device_request *stored)
{
    const uint16_t count = (uint16_t)plan->count;
    const mg_step *stored_steps = (const mg_step *)(stored + 1);
    mg_step *steps = (mg_step *)(self + 1);
    uint64_t blocks = 0;
    self->way = MG_WAY_GENERAL;
    self->fields = (char *const *)(stored_steps + 2 * (size_t)count);
    self->failed = &plan->context->dev->head.failed;
    for (uint16_t i = 0; i < count; i++) {
        mg_step step = plan->entries[i].step;
        step.buffer = step.buffer || !step.layout ? step.buffer : (char *)self->fields;
        steps[i] = steps[count + i] = step;
        steps[i].actions = MG_START;
        steps[count + i].actions = MG_WAIT;
        blocks = mg_max(blocks, step.slices);
        self->checks |=
            plan->context->peers.config.checks && mg_pair_is_ready(plan->entries[i].pair);
    }
    if (plan->field_count)
        memcpy(steps + 2 * (size_t)count, (const void *)plan->fields,
               plan->field_count * sizeof(char *));
    else if (ending.combination
                 ? ending.is_all_to_all && !mg_is_half(ending.combination->how.number)
                 : count == 1 && !ending.merge)
        choose_way(self, steps, count);
    if (ending.merge)
        self->merge = *ending.merge;
    if (ending.combination)
        self->combination = *ending.combination;
    self->next = ending.next;
    self->start = mg_launch_head_of(plan->context, MG_KERNEL_PAIRS_LAYOUT, (uint32_t)blocks, 1, 0);
    self->start.count = count;
    self->wait = self->start;
    self->start.plan = stored_steps;
    self->wait.plan = stored_steps + count;
}

int mg_device_request_create(const mg_plan *plan, mg_device_ending ending, mg_table **issued)
{
    mg_tables *tables = &plan->context->mem.tables;
    const size_t bytes = sizeof(mg_device_request) + 2 * sizeof(mg_step) * plan->count +
                         plan->field_count * sizeof(char *);
    mg_table *table;
    MG_TRY(mg_table_create(tables, bytes, &table));
    mg_device_request *self = calloc(1, bytes);
    if (self)
        fill(plan, ending, self, (const mg_device_request *)table->piece.address);
    const int status = self ? mg_table_write(tables, table, self, bytes) : MG_NO_MEMORY();
    free(self);
    if (status != MPI_SUCCESS) {
        mg_table_discard(tables, table);
        return status;
    }
    table->sibling = *issued;
    *issued = table;
    /* As for a graph, the host does not know how often it will be started. */
    mg_plan_expect(plan, MG_START | MG_WAIT, true);
    return MPI_SUCCESS;
}
