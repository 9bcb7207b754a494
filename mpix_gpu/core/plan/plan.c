/* Turns a plan's entries into as few launches as it can, and runs those with all that goes round
 * them. */
#include "core/plan/plan.h"

#include <stdlib.h>
#include <string.h>

#include "core/plan/enqueue.h"

enum { BOTH = MG_START | MG_WAIT };

int mg_plan_init(mg_plan *plan, mg_context *context, mg_side_streams *side_streams, size_t room)
{
    memset(plan, 0, offsetof(mg_plan, few));
    plan->context = context;
    plan->side_streams = side_streams;
    plan->entries = plan->few;
    if (room > sizeof plan->few / sizeof *plan->few)
        plan->entries = malloc(room * sizeof *plan->entries);
    return plan->entries ? MPI_SUCCESS : MG_NO_MEMORY();
}

void mg_plan_add(mg_plan *plan, const mg_step *step, mg_pair *pair)
{
    plan->entries[plan->count].step = *step;
    plan->entries[plan->count++].pair = pair;
    plan->has_wait_flags |= pair && step->pair.my_wait_flag;
    plan->mapped_bytes += step->route == MG_ROUTE_MAPPED ? step->bytes : 0;
    plan->uses_copy_engine |= pair && pair->end->by_copy_engine;
    plan->uses_network |= plan->context->peers.by_rank[step->peer] != plan->context->peers.node;
}

void mg_plan_destroy(mg_plan *plan)
{
    for (unsigned actions = MG_START; plan->is_kept && actions <= BOTH; actions++)
        free(plan->launches[actions].all);
    if (plan->entries != plan->few)
        free(plan->entries);
}

/* The start of a buffered receive has nothing to do, so it is left to the launch that waits. */
static bool start_is_idle(const mg_step *step)
{
    return step->role == MG_RECV &&
           (step->route == MG_ROUTE_LL || step->route == MG_ROUTE_STAGED) &&
           !step->pair.my_wait_flag;
}

static uint32_t most_steps(const mg_plan *plan)
{
    return plan->context->device->max_steps - (plan->counted != NULL);
}

/* Lists at most so many steps, from entry `*at` on, and returns the head of their launch. */
static mg_launch_head next_launch(const mg_plan *plan, unsigned actions, uint32_t *at,
                                  mg_step steps[], bool stored)
{
    uint16_t count = 0;
    for (; *at < plan->count && (stored || count < most_steps(plan)); ++*at) {
        const mg_plan_entry *entry = &plan->entries[*at];
        const bool idle = start_is_idle(&entry->step);
        if (actions == MG_START && (idle || (entry->pair && entry->pair->end->by_copy_engine)))
            continue;
        steps[count] = entry->step;
        steps[count++].actions = (uint8_t)(entry->step.actions ? entry->step.actions
                                           : idle              ? actions | MG_START
                                                               : actions);
    }
    mg_launch_head head = mg_launch_for_steps(plan->context, steps, count, stored);
    head.serial = plan->serial;
    return plan->counted && count ? mg_launch_for_counts(plan->context, head, steps, plan->counted)
                                  : head;
}

static int store_launches(mg_plan *plan, const mg_table *table, mg_step steps[])
{
    size_t used = 0;
    for (uint32_t actions = MG_START, at = 0; actions <= BOTH; actions++, at = 0) {
        struct mg_plan_launches *launches = &plan->launches[actions];
        if (!(launches->all = malloc(sizeof *launches->all)))
            return MG_NO_MEMORY();
        mg_launch_head *head = &launches->all->head;
        *head = next_launch(plan, actions, &at, steps + used, true);
        head->plan = (const mg_step *)table->piece.address + used;
        used += head->count;
    }
    return mg_table_write(&plan->context->mem.tables, table, steps, used * sizeof *steps);
}

int mg_plan_store(mg_plan *plan, char *const fields[], uint32_t field_count)
{
    mg_tables *tables = &plan->context->mem.tables;
    const size_t most = (size_t)BOTH * plan->count;
    mg_table *table;
    plan->is_kept = true;
    plan->fields = fields;
    plan->field_count = field_count;
    MG_TRY(mg_table_create(tables, most * sizeof(mg_step), &table));
    mg_step *steps = calloc(most + 1, sizeof *steps);
    const int status = steps ? store_launches(plan, table, steps) : MG_NO_MEMORY();
    free(steps);
    if (status == MPI_SUCCESS)
        plan->table = table;
    else
        mg_table_discard(tables, table);
    return status;
}

static int keep_launches(const mg_plan *plan, unsigned actions, struct mg_plan_launches *launches)
{
    if (!(launches->all = malloc((plan->count / MG_SOME_STEPS + 1) * sizeof *launches->all)))
        return MG_NO_MEMORY();
    for (uint32_t at = 0; at < plan->count;) {
        mg_launch *launch = &launches->all[launches->count];
        launch->head = next_launch(plan, actions, &at, launch->steps, false);
        launches->count += launch->head.count != 0;
    }
    return MPI_SUCCESS;
}

/* `beside` is null for the queue's own stream. */
static int enqueue_anew(const mg_plan *plan, unsigned actions, const mg_side_stream *beside)
{
    mg_launch launch;
    for (uint32_t at = 0; at < plan->count;) {
        launch.head = next_launch(plan, actions, &at, launch.steps, false);
        if (launch.head.count)
            MG_TRY(beside ? mg_launch_beside(plan->context, beside->device, &launch)
                          : mg_launch_enqueue(plan->context, &launch));
    }
    return MPI_SUCCESS;
}

/* Waits in separate launches cannot block each other: every wait advances all direct calls, and a
 * persistent pair needs only one side to be waiting. A single launch is a tail call, from here and
 * from run_launches, since every frame above the driver makes a launch slower. */
static int enqueue_launches(mg_plan *plan, unsigned actions)
{
    struct mg_plan_launches *kept = &plan->launches[actions];
    if (plan->table)
        return mg_launch_with(plan->context, &kept->all->head, (const void *)plan->fields,
                              plan->field_count * sizeof(char *));
    /* While large direct calls are open, a wait needs other kernels, which help with them. */
    if (!plan->is_kept || plan->context->counts.open_large)
        return enqueue_anew(plan, actions, NULL);
    if (!kept->all)
        MG_TRY(keep_launches(plan, actions, kept));
    if (kept->count == 1)
        return mg_launch_enqueue(plan->context, kept->all);
    for (uint32_t i = 0; i < kept->count; i++)
        MG_TRY(mg_launch_enqueue(plan->context, &kept->all[i]));
    return MPI_SUCCESS;
}

/* An inter-node send raises its signal at its start. So does a zero-copy receive, and any other at
 * its wait. */
void mg_plan_expect(const mg_plan *plan, unsigned actions, bool captured)
{
    for (const mg_plan_entry *entry = plan->entries; entry < plan->entries + plan->count; entry++) {
        mg_transport *transport = plan->context->peers.by_rank[entry->step.peer];
        const mg_transport_ops *ops = transport->ops;
        if (!entry->pair && !entry->step.actions && ops->expect_direct && actions & MG_START)
            ops->expect_direct(transport, &entry->step, captured);
        if (entry->pair && ops->expect_pair &&
            actions & (start_is_idle(&entry->step) ? MG_WAIT : MG_START))
            ops->expect_pair(entry->pair->end, &entry->step, captured);
    }
}

/* MPIX_GPU_CHECK's test of ready sends. The receives come first, since a rank may be its own peer.
 */
static int check_ready_sends(const mg_plan *plan)
{
    mg_launch launch = {.head = mg_launch_head_of(plan->context, MG_KERNEL_READY_CHECK, 1, 1, 0)};
    for (uint32_t i = 0; i < 2 * plan->count; i++) {
        const mg_pair *pair = plan->entries[i % plan->count].pair;
        if (pair && pair->receives == (i < plan->count) && mg_pair_is_ready(pair))
            launch.steps[launch.head.carried++] = pair->step;
        launch.head.count = launch.head.carried;
        if (launch.head.count == MG_SOME_STEPS || (launch.head.count && i + 1 == 2 * plan->count)) {
            MG_TRY(mg_launch_enqueue(plan->context, &launch));
            launch.head.carried = 0;
        }
    }
    return MPI_SUCCESS;
}

/* The stream itself waits, ahead of the kernel. It must not while direct calls are open, because
 * only a kernel can advance those. */
static int await_wait_flags(const mg_plan *plan)
{
    mg_device *device = plan->context->device;
    uint64_t *flags[MG_MAX_STEPS];
    uint32_t count = 0;
    if (!plan->context->peers.config.wait_flags || plan->context->counts.open)
        return MPI_SUCCESS;
    for (uint32_t i = 0; i < plan->count; i++) {
        const mg_plan_entry *entry = &plan->entries[i];
        if (entry->pair && entry->step.pair.my_wait_flag && entry->step.role != MG_READY_SEND)
            flags[count++] = entry->step.pair.my_wait_flag;
        if (count == MG_MAX_STEPS || (count && i + 1 == plan->count)) {
            MG_TRY(device->ops->await_wait_flags(device, count, flags));
            count = 0;
        }
    }
    return MPI_SUCCESS;
}

static int for_copy_engines(const mg_plan *plan, mg_copy_engine_action *action)
{
    for (uint32_t i = 0; i < plan->count; i++)
        if (plan->entries[i].pair && plan->entries[i].pair->end->by_copy_engine)
            MG_TRY(action(plan->side_streams, plan->entries[i].pair));
    return MPI_SUCCESS;
}

/* A kernel's wait would not join the side stream. */
static bool can_start_beside(const mg_plan *plan)
{
    bool can = plan->side_streams && !plan->has_wait_flags && !plan->uses_copy_engine &&
               !plan->uses_network && !plan->context->peers.config.checks;
    for (uint32_t i = 0; can && i < plan->count; i++)
        can = !plan->entries[i].pair->has_device_request;
    return can;
}

/* The start of large pairs copies, and would hold up the kernels behind it. It touches nothing but
 * the pairs. */
static int start_large_pairs(mg_plan *plan)
{
    mg_side_stream *beside;
    MG_TRY(mg_overlap_fork(plan->side_streams, &beside));
    MG_TRY(beside ? enqueue_anew(plan, MG_START, beside) : enqueue_launches(plan, MG_START));
    for (uint32_t i = 0; beside && i < plan->count; i++)
        plan->entries[i].pair->started_beside = beside;
    mg_overlap_note_start(plan->side_streams);
    return MPI_SUCCESS;
}

static int join_large_starts(mg_plan *plan)
{
    const mg_side_stream *joined = NULL;
    for (uint32_t i = 0; i < plan->count; i++) {
        mg_pair *pair = plan->entries[i].pair;
        if (!pair || !pair->started_beside)
            continue;
        if (pair->started_beside != joined)
            MG_TRY(mg_overlap_join(plan->side_streams, pair->started_beside));
        joined = pair->started_beside;
        pair->started_beside = NULL;
    }
    return MPI_SUCCESS;
}

static int run_launches(mg_plan *plan, unsigned actions)
{
    mg_device *device = plan->context->device;
    if (plan->uses_network)
        mg_plan_expect(plan, actions, plan->counted || device->ops->is_capturing(device));
    if (actions == MG_START && plan->mapped_bytes >= MG_OVERLAP_BYTES && can_start_beside(plan))
        return start_large_pairs(plan);
    if (actions == MG_WAIT && plan->side_streams && plan->mapped_bytes)
        MG_TRY(join_large_starts(plan));
    if (actions == MG_WAIT && plan->has_wait_flags)
        MG_TRY(await_wait_flags(plan));
    if (!plan->uses_copy_engine)
        return enqueue_launches(plan, actions);
    MG_TRY(
        for_copy_engines(plan, actions == MG_START ? mg_copy_engine_begin : mg_copy_engine_join));
    MG_TRY(enqueue_launches(plan, actions));
    return actions == MG_START ? for_copy_engines(plan, mg_copy_engine_fork) : MPI_SUCCESS;
}

int mg_plan_run(mg_plan *plan, unsigned actions)
{
    for (uint32_t i = 0; actions & MG_START && i < plan->count; i++)
        if (plan->entries[i].pair)
            MG_COUNT_UP(plan->entries[i].pair->starts);
    if (actions & MG_START && plan->context->peers.config.checks)
        MG_TRY(check_ready_sends(plan));
    /* All starts come before any wait, so both go into one launch only if that has room for all. */
    if (actions == BOTH &&
        (plan->has_wait_flags || (!plan->table && plan->count > most_steps(plan)))) {
        MG_TRY(run_launches(plan, MG_START));
        actions = MG_WAIT;
    }
    return run_launches(plan, actions);
}
