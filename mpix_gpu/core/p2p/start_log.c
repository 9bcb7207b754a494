/* The program's thread writes the log, and the service thread reads it. */
#include "core/p2p/start_log.h"

#include <stdlib.h>

#include "core/context/host_wait.h"

void mg_start_log_init(mg_start_log *log, mg_context *context)
{
    log->context = context;
    pthread_mutex_init(&log->lock, NULL);
}

void mg_start_log_destroy(mg_start_log *log)
{
    for (uint32_t i = 0; log->entries && i < MG_START_LOG; i++)
        if (log->entries[i].marker.event)
            log->context->device->ops->unmark(log->context->device, log->entries[i].marker);
    free(log->entries);
}

/* Only a send or a large receive can hold a peer up by itself. For the others, the run's first
 * marker lets a background kernel make room in the FIFOs. But another thread's launch follows this
 * thread's default stream only up to the last marker. */
int mg_start_log_add(mg_start_log *log, const mg_step *step, bool begins_run, uint32_t position)
{
    mg_context *context = log->context;
    const uint64_t serial = log->serial + 1;
    if (!log->entries && !(log->entries = calloc(MG_START_LOG, sizeof *log->entries)))
        return MG_NO_MEMORY();
    for (uint32_t polls = 0; serial > mg_start_log_posted(log) + MG_START_LOG; polls++) {
        MG_TRY(mg_health_report(context));
        mg_host_pause(context, polls);
    }
    mg_deferred_start *entry = &log->entries[serial % MG_START_LOG];
    pthread_mutex_lock(&log->lock);
    entry->step = *step;
    entry->step.actions = MG_START;
    entry->position = (uint8_t)(position % 64);
    entry->begins_run = begins_run;
    entry->is_marked = entry->begins_run || context->device->varies_by_thread ||
                       step->role != MG_RECV || step->bytes > MG_SMALL_BYTES;
    const int status = entry->is_marked
                           ? context->device->ops->mark(context->device, &entry->marker)
                           : MPI_SUCCESS;
    if (status == MPI_SUCCESS)
        atomic_store_explicit(&log->serial, serial, memory_order_relaxed);
    pthread_mutex_unlock(&log->lock);
    if (!log->is_watched && !atomic_exchange(&log->is_watched, true))
        mg_peers_wake(&context->peers, MG_LINE_SERVICE);
    return status;
}

int mg_start_log_find_due(mg_start_log *log, mg_launch *launch)
{
    mg_device *device = log->context->device;
    int status = MPI_SUCCESS;
    /* The program's thread may be blocked in the driver, and this one has other queues to serve. */
    if (pthread_mutex_trylock(&log->lock))
        return MPI_SUCCESS;
    const mg_deferred_start *all = log->entries;
    const uint64_t posted = mg_start_log_posted(log);
    uint64_t last = posted, due = posted;
    /* The rest of a run is due to be posted by a kernel that is behind its first marker. */
    bool passed = true,
         has_begun = posted < log->serial && !all[(posted + 1) % MG_START_LOG].begins_run;
    while (last < log->serial && (last == posted || !all[(last + 1) % MG_START_LOG].begins_run)) {
        const mg_deferred_start *entry = &all[++last % MG_START_LOG];
        if (!entry->is_marked || !passed || due - posted >= MG_SOME_STEPS)
            continue;
        MG_THEN(status, device->ops->has_passed(device, entry->marker, &passed));
        due = passed && status == MPI_SUCCESS ? last : due;
    }
    due = mg_min(due, posted + MG_SOME_STEPS);
    if (has_begun || due > posted) {
        launch->head.serial = last;
        launch->head.count = launch->head.carried = launch->head.posts = (uint8_t)(due - posted);
        log->launch_after |= UINT64_C(1) << all[last % MG_START_LOG].position;
    }
    for (uint64_t serial = posted + 1; serial <= due; serial++) {
        mg_step *step = &launch->steps[serial - posted - 1];
        *step = all[serial % MG_START_LOG].step;
        step->post.behind = (uint8_t)(last + 1 - serial);
    }
    pthread_mutex_unlock(&log->lock);
    return status;
}
