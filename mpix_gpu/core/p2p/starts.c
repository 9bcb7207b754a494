/* Collects starts into runs, and decides when a run is launched. */
#include "core/p2p/starts.h"

#include <string.h>

#include "core/context/health.h"
#include "core/plan/enqueue.h"

enum {
    RUNS_REMEMBERED = 1024,
    /* A background kernel waits about as long as its copies take. A peer that is later than that
     * finds this rank in its wait. */
    OVERLAP_LINGER_US = 50,
    OVERLAP_BYTES_PER_US = 500000,
};

void mg_starts_init(mg_starts *starts, mg_context *context, mg_side_streams *side_streams)
{
    starts->context = context;
    starts->side_streams = side_streams;
    mg_start_log_init(&starts->log, context);
}

static mg_capture_point find_point(const mg_starts *starts)
{
    mg_device *device = starts->context->device;
    return device->ops->is_capturing(device) ? device->ops->find_capture_point(device)
                                             : (mg_capture_point){0, NULL};
}

static void end_graph(void *starts)
{
    ((mg_starts *)starts)->graphs--;
}

static int count_graph(mg_starts *starts, uint64_t capture)
{
    if (!capture || capture == starts->capture)
        return MPI_SUCCESS;
    MG_TRY(mg_captures_hold(&starts->context->mem.captures, end_graph, starts));
    starts->capture = capture;
    starts->graphs++;
    return MPI_SUCCESS;
}

static void end_run(mg_starts *starts)
{
    starts->count = starts->allocation_count = 0;
    starts->node = (mg_capture_point){0, NULL};
}

static uint8_t count_behind(const mg_starts *starts, uint32_t index)
{
    return starts->node.capture ? 0 : (uint8_t)(starts->count - index);
}

static void copy_run(const mg_starts *starts, mg_step steps[])
{
    memcpy(steps, starts->run, starts->count * sizeof *steps);
    for (uint32_t i = 0; i < starts->count; i++)
        steps[i].post.behind = count_behind(starts, i);
}

static void describe_run(const mg_starts *starts, mg_launch *launch)
{
    copy_run(starts, launch->steps);
    launch->head =
        mg_launch_for_steps(starts->context, launch->steps, (uint16_t)starts->count, false);
    launch->head.serial = starts->node.capture ? 0 : starts->log.serial;
}

/* Afterwards the run is only kept if it is captured and its launch is still the last. A run from
 * before a capture stays deferred, and the graph has it too, since that may be launched first. */
static int catch_up(mg_starts *starts, mg_capture_point point)
{
    if (starts->node.capture) {
        if (starts->node.capture != point.capture || !point.last || starts->node.last != point.last)
            end_run(starts);
        return MPI_SUCCESS;
    }
    if (!starts->count || (point.capture && point.capture == starts->capture))
        return MPI_SUCCESS;
    mg_launch launch;
    describe_run(starts, &launch);
    MG_TRY(count_graph(starts, point.capture));
    if (!point.capture)
        end_run(starts);
    return mg_health_check_launches(starts->context, mg_launch_enqueue(starts->context, &launch));
}

static void end_calls_in_a_row(mg_starts *starts)
{
    if (starts->position && starts->log.launch_after && ++starts->runs % RUNS_REMEMBERED == 0)
        starts->log.launch_after = 0;
    starts->position = 0;
    starts->send_bytes = starts->get_bytes = 0;
}

int mg_starts_launch(mg_starts *starts)
{
    const mg_context *context = starts->context;
    const bool waits_are_led = context->settings.stats || context->counts.open_large;
    end_calls_in_a_row(starts);
    if (!starts->count && !waits_are_led)
        return MPI_SUCCESS;
    const mg_capture_point point = find_point(starts);
    MG_TRY(catch_up(starts, point));
    return count_graph(starts, point.capture);
}

static int capture_start(mg_starts *starts, const mg_step *step)
{
    mg_context *context = starts->context;
    const mg_capture_point point = find_point(starts);
    mg_launch launch;
    MG_TRY(catch_up(starts, point));
    MG_TRY(count_graph(starts, point.capture));
    if (starts->node.capture && starts->count == context->device->max_steps)
        end_run(starts);
    /* A run from before the capture keeps its place, so this start goes alone. */
    if (starts->count && !starts->node.capture) {
        launch.steps[0] = *step;
        launch.head = mg_launch_for_steps(context, launch.steps, 1, false);
        return mg_launch_enqueue(context, &launch);
    }
    starts->node.capture = point.capture;
    starts->run[starts->count++] = *step;
    describe_run(starts, &launch);
    if (starts->count > 1)
        return context->device->ops->replace_launch(context->device, point.last, &launch);
    MG_TRY(mg_launch_enqueue(context, &launch));
    starts->node = find_point(starts);
    return MPI_SUCCESS;
}

/* A background kernel gets the large messages. It posts the run too, so that no launch holds up the
 * program's next kernel. The run stays deferred, and the serial says which launch has come first.
 */
static int get_beside(mg_starts *starts, uint64_t bytes)
{
    mg_context *context = starts->context;
    mg_side_stream *beside;
    MG_TRY(mg_overlap_fork(starts->side_streams, &beside));
    if (!beside)
        return MPI_SUCCESS;
    mg_launch launch;
    launch.head = mg_launch_head_of(context, MG_KERNEL_BACKGROUND,
                                    context->peers.config.rndv_slices, MG_MAX_THREADS / 2, 0);
    launch.head.linger_us = (uint32_t)(OVERLAP_LINGER_US + bytes / OVERLAP_BYTES_PER_US);
    launch.head.serial = starts->count ? starts->log.serial : 0;
    launch.head.count = launch.head.carried = launch.head.posts = (uint8_t)starts->count;
    copy_run(starts, launch.steps);
    return mg_launch_beside(context, beside->device, &launch);
}

/* A send's RTS must not wait behind an earlier background kernel, which may be waiting for a
 * peer's. */
static int overlap(mg_starts *starts)
{
    const uint64_t get_bytes = starts->get_bytes;
    if (starts->send_bytes || starts->count > MG_SOME_STEPS)
        MG_TRY(catch_up(starts, (mg_capture_point){0, NULL}));
    starts->send_bytes = starts->get_bytes = 0;
    return get_bytes ? get_beside(starts, get_bytes) : MPI_SUCCESS;
}

const mg_allocation *mg_starts_find_allocation(const mg_starts *starts, const mg_span *span)
{
    for (const mg_allocation *each = starts->allocations;
         each < starts->allocations + starts->allocation_count; each++)
        if (mg_span_is_within(span, each))
            return mg_start_log_posted(&starts->log) + starts->count <= starts->log.serial ? each
                                                                                           : NULL;
    return NULL;
}

static void note_allocation(mg_starts *starts, const mg_allocation *allocation)
{
    for (uint32_t i = 0; i < starts->allocation_count; i++)
        if (starts->allocations[i].id == allocation->id)
            return;
    if (allocation->id && starts->allocation_count < MG_RUN_ALLOCATIONS)
        starts->allocations[starts->allocation_count++] = *allocation;
}

static bool may_hold_up_a_free(const mg_starts *starts, const mg_step *step)
{
    return step->role != MG_RECV && step->bytes <= MG_EAGER_BYTES &&
           mg_launch_shares_driver(starts->context);
}

static int defer_start(mg_starts *starts, const mg_step *step, const mg_allocation *allocation)
{
    if (starts->node.capture)
        end_run(starts);
    MG_TRY(mg_start_log_add(&starts->log, step, !starts->count, starts->position));
    starts->run[starts->count] = *step;
    starts->run[starts->count++].actions = MG_START;
    note_allocation(starts, allocation);
    if (step->role == MG_RECV ? step->post.may_get : step->post.mapped != NULL)
        *(step->role == MG_RECV ? &starts->get_bytes : &starts->send_bytes) += step->bytes;
    const bool is_large = starts->send_bytes + starts->get_bytes >= MG_OVERLAP_BYTES;
    const bool is_due = starts->graphs || starts->log.launch_after >> starts->position++ % 64 & 1 ||
                        may_hold_up_a_free(starts, step);
    if (is_due || starts->count == starts->context->device->max_steps)
        MG_TRY(catch_up(starts, (mg_capture_point){0, NULL}));
    if (is_large && mg_overlap_pays(starts->side_streams))
        MG_TRY(overlap(starts));
    if (is_large || starts->side_streams->started_at)
        mg_overlap_note_start(starts->side_streams);
    return MPI_SUCCESS;
}

int mg_starts_add(mg_starts *starts, const mg_step *step, const mg_allocation *allocation,
                  bool captured)
{
    mg_transport *transport = starts->context->peers.by_rank[step->peer];
    if (transport->ops->expect_direct)
        transport->ops->expect_direct(transport, step, captured);
    if (!captured)
        return defer_start(starts, step, allocation);
    mg_step start = *step;
    start.actions = MG_START;
    return capture_start(starts, &start);
}

/* Makes one plan of the run and the call's entries, if a batch could run that. A wait for a start
 * of the run becomes part of that start's step. */
static bool merge(const mg_starts *starts, const mg_plan *plan, unsigned actions, mg_plan *merged)
{
    unsigned starts_receives = 0; /* a bit for yes, and one for no */
    for (uint32_t i = 0; i < starts->count; i++) {
        mg_plan_add(merged, &starts->run[i], NULL);
        merged->entries[i].step.post.behind = count_behind(starts, i);
    }
    /* The entries of a wait are in the order of their starts, and so those of the run come last. */
    uint32_t others = plan->count;
    for (uint32_t i = starts->count; others && i--;) {
        const mg_step *waited = &plan->entries[others - 1].step;
        mg_step *step = &merged->entries[i].step;
        if (actions != MG_WAIT || step->post.transfer != waited->post.transfer)
            continue;
        step->actions |= MG_WAIT;
        step->post.record = waited->post.record;
        step->post.seq = waited->post.seq;
        others--;
    }
    if (starts->count + others > starts->context->device->max_steps)
        return false;
    for (uint32_t i = 0; i < others; i++)
        mg_plan_add(merged, &plan->entries[i].step, NULL);
    for (const mg_plan_entry *entry = merged->entries; entry < merged->entries + merged->count;
         entry++)
        if (entry->step.role == MG_RECV)
            starts_receives |=
                1U << ((entry->step.actions ? entry->step.actions : actions) & MG_START);
    merged->serial = starts->node.capture ? 0 : starts->log.serial;
    return starts_receives != 3;
}

/* The captured launch is left with nothing to do, and does not become the wait: an event that was
 * recorded behind it must not wait too. */
static int hand_run_over(mg_starts *starts)
{
    mg_context *context = starts->context;
    void *node = starts->node.last;
    end_run(starts);
    if (!node)
        return MPI_SUCCESS;
    mg_launch nothing;
    nothing.head = mg_launch_head_of(context, MG_KERNEL_READY_CHECK, 1, 1, 0);
    return context->device->ops->replace_launch(context->device, node, &nothing);
}

int mg_starts_run_with(mg_starts *starts, mg_plan *plan, unsigned actions)
{
    const mg_capture_point point = find_point(starts);
    end_calls_in_a_row(starts);
    if (starts->node.capture || point.capture)
        MG_TRY(catch_up(starts, point));
    MG_TRY(count_graph(starts, point.capture));
    if (starts->count && starts->node.capture == point.capture) {
        mg_plan_entry entries[MG_MAX_STEPS];
        mg_plan merged = {.context = starts->context, .entries = entries};
        if (merge(starts, plan, actions, &merged)) {
            MG_TRY(hand_run_over(starts));
            return mg_plan_run(&merged, actions);
        }
        MG_TRY(catch_up(starts, point));
    }
    return mg_plan_run(plan, actions);
}
