/* Waits for a queue's stream, and then delivers statuses and errors and gives memory back. */
#include "core/queue/completion.h"

#include "core/context/host_wait.h"

static int report_truncations(mg_queue *queue)
{
    const uint64_t count =
        __atomic_exchange_n(&queue->context.report->truncations, 0, __ATOMIC_ACQ_REL);
    queue->context.health.truncations_reported = 0;
    return count ? mg_health_truncation(&queue->context, 0, count) : MPI_SUCCESS;
}

int mg_queue_sweep_captures(mg_queue *queue)
{
    queue->p2p.sweep_due |= mg_captures_sweep(&queue->context.mem.captures);
    if (!queue->p2p.sweep_due || queue->context.device->ops->is_capturing(queue->context.device))
        return MPI_SUCCESS;
    queue->p2p.sweep_due = false;
    return mg_requests_sweep(&queue->p2p, false);
}

void mg_queue_review_mappings(mg_queue *queue)
{
    mg_ipc_cache_review(&queue->matcher.cache);
    if (queue->context.twin)
        mg_ipc_cache_review(&mg_queue_of(queue->context.twin)->matcher.cache);
}

/* The stream has passed all that was enqueued, unless `status` says why not. */
static int conclude(mg_queue *queue, int status)
{
    if (status != MPI_SUCCESS)
        mg_health_fail(&queue->context, mg_message());
    const bool failed = mg_health_failure(&queue->context);
    mg_statuses_deliver(&queue->p2p.statuses, failed);
    mg_queue_review_mappings(queue);
    if (mg_queue_is_set_up(queue))
        mg_tables_reclaim(&queue->context.mem.tables);
    queue->context.device->ops->collect(queue->context.device);
    if (failed) {
        if (!queue->context.health.reported)
            mg_health_tell_streams(&queue->context);
        /* The program can enqueue no wait now, and may free the buffers. */
        mg_side_streams_drain(&queue->p2p.side_streams);
        mg_background_drain(&queue->p2p.background);
        if (queue->context.twin)
            mg_host_await_stream(queue->context.twin);
    }
    status = report_truncations(queue);
    if (status == MPI_SUCCESS)
        return mg_health_report(&queue->context);
    return failed ? MG_FAIL(status, "%s; after that, the queue failed", mg_message()) : status;
}

static int refuse_capture(mg_queue *queue)
{
    if (queue->context.device->ops->is_capturing(queue->context.device))
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "the host cannot wait for a stream while it is being captured");
    return MPI_SUCCESS;
}

/* Under MPIX_GPU_CHECK, the peers' call signatures may come after their data. An active halo's
 * peers need not have called it yet. */
static bool is_order_confirmed(mg_queue *queue)
{
    return !queue->order.unconfirmed || mg_halos_count(&queue->halos, true) ||
           mg_health_failure(&queue->context);
}

static int await_stream(mg_queue *queue)
{
    mg_captures_sweep(&queue->context.mem.captures);
    MG_TRY(mg_starts_launch(&queue->p2p.starts));
    MG_TRY(mg_requests_sweep(&queue->p2p, true));
    const int status = mg_host_await_stream(&queue->context);
    for (mg_host_wait wait = mg_host_wait_begin();
         status == MPI_SUCCESS && !is_order_confirmed(queue);)
        mg_host_wait_for(&queue->context, &wait, queue->context.peers.config.rank,
                         "comparing the order of halos and collectives");
    return status;
}

int mg_queue_wait(mg_queue *queue)
{
    MG_TRY(refuse_capture(queue));
    return conclude(queue, await_stream(queue));
}

int mg_queue_test(mg_queue *queue, bool *done)
{
    MG_TRY(refuse_capture(queue));
    mg_captures_sweep(&queue->context.mem.captures);
    int status = mg_starts_launch(&queue->p2p.starts);
    MG_THEN(status, mg_requests_sweep(&queue->p2p, false));
    MG_THEN(status, queue->context.device->ops->is_idle(queue->context.device, done));
    *done = *done && is_order_confirmed(queue);
    *done |= status != MPI_SUCCESS;
    if (*done)
        return conclude(queue, status);
    mg_keep_mpi_moving(&queue->context);
    return MPI_SUCCESS;
}

void mg_queue_unmark(mg_queue *queue)
{
    if (queue->has_mark)
        queue->context.device->ops->unmark(queue->context.device, queue->mark);
    queue->has_mark = false;
}

int mg_queue_mark(mg_queue *queue)
{
    mg_marker marker = {0};
    MG_TRY(refuse_capture(queue));
    MG_TRY(mg_starts_launch(&queue->p2p.starts));
    MG_TRY(queue->context.device->ops->mark(queue->context.device, &marker));
    mg_queue_unmark(queue);
    queue->mark = marker;
    queue->has_mark = true;
    return MPI_SUCCESS;
}

int mg_queue_test_mark(mg_queue *queue, bool *passed)
{
    *passed = !queue->has_mark;
    if (queue->has_mark)
        MG_TRY(queue->context.device->ops->has_passed(queue->context.device, queue->mark, passed));
    if (*passed)
        mg_queue_unmark(queue);
    else
        mg_keep_mpi_moving(&queue->context);
    return MPI_SUCCESS;
}
