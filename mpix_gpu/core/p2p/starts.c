/* Collects starts into runs, and decides when a run is launched. */
#include "core/p2p/starts.h"

#include <stdlib.h>

#include "core/context/host_wait.h"
#include "core/plan/launch.h"

enum {
    RUNS_REMEMBERED = 1024,
    /* A background kernel waits about as long as its copies take. A peer that is later than that
     * finds this rank in its wait. */
    OVERLAP_LINGER_NS = 50000,
    OVERLAP_BYTES_PER_NS = 500,
};

void mg_starts_init(mg_starts *starts, mg_context *context, mg_side_streams *side_streams)
{
    starts->context = context;
    starts->side_streams = side_streams;
    pthread_mutex_init(&starts->lock, NULL);
}

void mg_starts_destroy(mg_starts *starts)
{
    for (uint32_t i = 0; starts->log && i < MG_START_LOG; i++)
        if (starts->log[i].marker.event)
            starts->context->device->ops->unmark(starts->context->device, starts->log[i].marker);
    free(starts->log);
}

static uint64_t last_posted(const mg_starts *starts)
{
    return __atomic_load_n(&starts->context->report->posted, __ATOMIC_ACQUIRE);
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
    starts->count = 0;
    starts->large_bytes = 0;
    starts->node = (mg_capture_point){0, NULL};
}

static mg_step step_of_run(const mg_starts *starts, uint32_t index)
{
    mg_step step = starts->run[index];
    step.post.behind = starts->node.capture ? 0 : (uint8_t)(starts->count - index);
    return step;
}

static void describe_run(const mg_starts *starts, mg_launch *launch)
{
    for (uint32_t i = 0; i < starts->count; i++)
        launch->steps[i] = step_of_run(starts, i);
    launch->head =
        mg_launch_for_steps(starts->context, launch->steps, (uint16_t)starts->count, false);
    launch->head.serial = starts->node.capture ? 0 : starts->serial;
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
    if (starts->position && starts->launch_after && ++starts->runs % RUNS_REMEMBERED == 0)
        starts->launch_after = 0;
    starts->position = 0;
}

int mg_starts_launch(mg_starts *starts)
{
    const mg_capture_point point = find_point(starts);
    end_calls_in_a_row(starts);
    MG_TRY(catch_up(starts, point));
    return count_graph(starts, point.capture);
}

static int overlap(mg_starts *starts, uint64_t bytes)
{
    mg_context *context = starts->context;
    mg_device *beside;
    MG_TRY(mg_overlap_fork(starts->side_streams, &beside));
    if (!beside)
        return MPI_SUCCESS;
    mg_launch launch;
    launch.head = mg_launch_head_of(context, MG_KERNEL_BACKGROUND,
                                    context->peers.config.rndv_slices, MG_MAX_THREADS / 2, 0);
    launch.head.linger_ns = OVERLAP_LINGER_NS + bytes / OVERLAP_BYTES_PER_NS;
    return mg_launch_beside(context, beside, &launch);
}

/* Only a send or a large receive can hold a peer up by itself. For the others, the run's first
 * marker lets a background kernel make room in the FIFOs. But another thread's launch follows this
 * thread's default stream only up to the last marker. */
static int write_log(mg_starts *starts, const mg_step *step)
{
    mg_context *context = starts->context;
    const uint64_t serial = starts->serial + 1;
    if (!starts->log && !(starts->log = calloc(MG_START_LOG, sizeof *starts->log)))
        return MG_NO_MEMORY();
    for (uint32_t polls = 0; serial > last_posted(starts) + MG_START_LOG; polls++) {
        MG_TRY(mg_health_report(context));
        mg_host_pause(context, polls);
    }
    mg_deferred_start *entry = &starts->log[serial % MG_START_LOG];
    pthread_mutex_lock(&starts->lock);
    entry->step = *step;
    entry->position = (uint8_t)(starts->position % 64);
    entry->begins_run = !starts->count;
    entry->is_marked = entry->begins_run || context->device->varies_by_thread ||
                       step->role != MG_RECV || step->bytes > MG_SMALL_BYTES;
    const int status = entry->is_marked
                           ? context->device->ops->mark(context->device, &entry->marker)
                           : MPI_SUCCESS;
    if (status == MPI_SUCCESS)
        atomic_store_explicit(&starts->serial, serial, memory_order_relaxed);
    pthread_mutex_unlock(&starts->lock);
    if (!starts->is_watched && !atomic_exchange(&starts->is_watched, true))
        mg_peers_wake(&context->peers, MG_LINE_SERVICE);
    return status;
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

static bool has_large_receive(const mg_starts *starts)
{
    for (uint32_t i = 0; i < starts->count; i++)
        if (starts->run[i].post.may_get)
            return true;
    return false;
}

static int defer_start(mg_starts *starts, const mg_step *step)
{
    if (starts->node.capture)
        end_run(starts);
    MG_TRY(write_log(starts, step));
    starts->run[starts->count++] = *step;
    if (step->role == MG_RECV ? step->post.may_get : step->post.mapped != NULL)
        starts->large_bytes += step->bytes;
    const uint64_t bytes = starts->large_bytes;
    const bool overlaps = bytes >= MG_OVERLAP_BYTES && mg_overlap_pays(starts->side_streams);
    const bool gets = overlaps && has_large_receive(starts);
    const bool is_due = starts->graphs || starts->launch_after >> starts->position++ % 64 & 1;
    if (overlaps || is_due || starts->count == starts->context->device->max_steps)
        MG_TRY(catch_up(starts, (mg_capture_point){0, NULL}));
    if (gets)
        MG_TRY(overlap(starts, bytes));
    if (bytes >= MG_OVERLAP_BYTES || starts->side_streams->started_at)
        mg_overlap_note_start(starts->side_streams);
    return MPI_SUCCESS;
}

int mg_starts_add(mg_starts *starts, const mg_step *step, bool captured)
{
    mg_transport *transport = starts->context->peers.by_rank[step->peer];
    mg_step start = *step;
    start.actions = MG_START;
    if (transport->ops->expect_direct)
        transport->ops->expect_direct(transport, step, captured);
    return captured ? capture_start(starts, &start) : defer_start(starts, &start);
}

/* Makes one plan of the run and the call's entries, if a batch could run that. A wait for a start
 * of the run becomes part of that start's step. */
static bool merge(const mg_starts *starts, const mg_plan *plan, unsigned actions, mg_plan *merged)
{
    unsigned receive_actions = 0; /* a bit for each combination */
    for (uint32_t i = 0; i < starts->count; i++) {
        const mg_step step = step_of_run(starts, i);
        mg_plan_add(merged, &step, NULL);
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
            receive_actions |= 1U << (entry->step.actions ? entry->step.actions : actions);
    merged->serial = starts->node.capture ? 0 : starts->serial;
    return !(receive_actions & (receive_actions - 1));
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

int mg_starts_find_due(mg_starts *starts, mg_launch *launch)
{
    mg_device *device = starts->context->device;
    int status = MPI_SUCCESS;
    pthread_mutex_lock(&starts->lock);
    const mg_deferred_start *log = starts->log;
    const uint64_t posted = last_posted(starts);
    uint64_t last = posted, due = posted;
    /* The rest of a run is due to be posted by a kernel that is behind its first marker. */
    bool passed = true,
         has_begun = posted < starts->serial && !log[(posted + 1) % MG_START_LOG].begins_run;
    while (last < starts->serial &&
           (last == posted || !log[(last + 1) % MG_START_LOG].begins_run)) {
        const mg_deferred_start *entry = &log[++last % MG_START_LOG];
        if (!entry->is_marked || !passed || due - posted >= MG_SOME_STEPS)
            continue;
        MG_THEN(status, device->ops->has_passed(device, entry->marker, &passed));
        due = passed && status == MPI_SUCCESS ? last : due;
    }
    due = mg_min(due, posted + MG_SOME_STEPS);
    if (has_begun || due > posted) {
        launch->head.serial = last;
        launch->head.count = launch->head.carried = launch->head.posts = (uint8_t)(due - posted);
        starts->launch_after |= UINT64_C(1) << log[last % MG_START_LOG].position;
    }
    for (uint64_t serial = posted + 1; serial <= due; serial++) {
        mg_step *step = &launch->steps[serial - posted - 1];
        *step = log[serial % MG_START_LOG].step;
        step->post.behind = (uint8_t)(last + 1 - serial);
    }
    pthread_mutex_unlock(&starts->lock);
    return status;
}
