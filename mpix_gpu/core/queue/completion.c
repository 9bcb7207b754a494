#include "core/queue/completion.h"

#include "core/diag/wait_record.h"
#include "core/halo/halo.h"
#include "core/p2p/request.h"
#include "util/log.h"

enum { POLLS_PER_PROBE = 64 };

mg_host_wait mg_host_wait_begin(void)
{
    return (mg_host_wait){.stopwatch.read_at = mg_clock_ns()};
}

void mg_keep_mpi_moving(mg_queue *queue)
{
    int found;
    mg_count_up(&queue->counts.pauses);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, queue->comm, &found, MPI_STATUS_IGNORE);
}

static bool is_probe_due(uint32_t polls)
{
    return polls >= MG_PAUSE_YIELDS || (polls + 1) % POLLS_PER_PROBE == 0;
}

void mg_queue_pause(void *queue, uint32_t polls)
{
    mg_pause(polls);
    if (is_probe_due(polls))
        mg_keep_mpi_moving(queue);
}

enum mg_host_news mg_host_wait_pause(mg_queue *queue, mg_host_wait *wait)
{
    const uint32_t polls = wait->polls;
    wait->polls += polls < UINT32_MAX;
    mg_queue_pause(queue, polls);
    if (!is_probe_due(polls))
        return MG_HOST_WAITING;
    const uint64_t waited = mg_stopwatch_read(&wait->stopwatch);
    if (queue->timeout_ns && waited > queue->timeout_ns)
        return MG_HOST_TIMED_OUT;
    if (wait->stalled || waited <= queue->stall_ns)
        return MG_HOST_WAITING;
    wait->stalled = true;
    return MG_HOST_STALLED;
}

/* The stream has told the peers already, unless it had nothing to wait for. */
static void announce_failure(mg_queue *queue)
{
    if (!queue->failure_reported)
        mg_ipc_announce_failure(&queue->peers.node);
}

int mg_queue_report_failure(mg_queue *queue)
{
    const char *cause = mg_health_failure(queue);
    if (!cause)
        return MPI_SUCCESS;
    announce_failure(queue);
    queue->failure_reported = true;
    return MG_FAIL(queue->health.failure_class, "the queue has failed: %s", cause);
}

int mg_host_wait_for(mg_queue *queue, mg_host_wait *wait, int peer, const char *doing)
{
    const enum mg_host_news news = mg_host_wait_pause(queue, wait);
    const int lost = wait->polls < MG_PAUSE_YIELDS ? -1 : mg_peers_find_lost(&queue->peers, peer);
    const uint64_t waited = wait->stopwatch.elapsed_ns;
    if (lost >= 0 && !wait->lost_at)
        wait->lost_at = waited;
    if (wait->matches && wait->polls >= MG_PAUSE_SPINS) {
        wait->match.waited_ns = waited;
        mg_watchdog_note_match(&queue->watchdog, &wait->match);
    } else if (news == MG_HOST_STALLED) {
        mg_log(MG_LOG_WARN, "stall: %s has waited %g s while %s", queue->name,
               queue->settings.stall, doing);
    }
    if (news == MG_HOST_TIMED_OUT) {
        mg_message_set("timeout after %g s (MPIX_GPU_TIMEOUT) while %s", queue->settings.timeout,
                       doing);
        if (wait->matches)
            mg_message_set("%s (%s)", mg_message(), mg_stall_query_cause(queue, &wait->match).text);
        mg_health_fail(queue, mg_message());
    } else if (lost >= 0 && waited - wait->lost_at > MG_LAST_MESSAGE_NS) {
        mg_message_set("it has failed or been freed on rank %d, while this rank was %s", lost,
                       doing);
        mg_health_fail(queue, mg_message());
    }
    return mg_queue_report_failure(queue);
}

static int report_truncations(mg_queue *queue)
{
    const uint64_t count =
        __atomic_exchange_n(&mg_queue_report(queue)->truncations, 0, __ATOMIC_ACQ_REL);
    queue->truncations_reported = 0;
    return count ? mg_health_truncation(queue, 0, count) : MPI_SUCCESS;
}

/* Gives back what destroyed graphs have held. Their requests can end only outside a capture. */
static int sweep_captures(mg_queue *queue)
{
    queue->requests_sweep_due |= mg_captures_sweep(&queue->captures);
    if (!queue->requests_sweep_due || queue->device->ops->is_capturing(queue->device))
        return MPI_SUCCESS;
    queue->requests_sweep_due = false;
    return mg_requests_sweep(queue, false);
}

int mg_queue_begin_call(mg_queue *queue)
{
    const mg_report *report = mg_queue_report(queue);
    queue->device->calls++;
    mg_call_counts_note_thread(&queue->counts);
    queue->truncations_before_call = __atomic_load_n(&report->truncations, __ATOMIC_ACQUIRE);
    if (mg_report_has_failure(report) || queue->failure_reported)
        MG_TRY(mg_queue_report_failure(queue));
    if (queue->device->ops->check_order)
        MG_TRY(queue->device->ops->check_order(queue->device));
    return sweep_captures(queue);
}

/* A truncation that comes during the call is left for the next, so that a receive never returns its
 * own on some runs only. */
int mg_queue_end_call(mg_queue *queue)
{
    if (queue->truncations_before_call <= queue->truncations_reported)
        return MPI_SUCCESS;
    const int status =
        mg_health_truncation(queue, queue->truncations_reported, queue->truncations_before_call);
    queue->truncations_reported = queue->truncations_before_call;
    return MG_FAIL(status, "this call is enqueued, but an earlier receive has failed: %s",
                   mg_message());
}

/* The stream has passed all that was enqueued, unless `status` says why not. */
static int conclude(mg_queue *queue, int status)
{
    if (status != MPI_SUCCESS)
        mg_health_fail(queue, mg_message());
    const bool failed = mg_health_failure(queue);
    mg_statuses_deliver(&queue->statuses, failed);
    mg_ipc_cache_review(queue);
    mg_tables_reclaim(&queue->tables);
    queue->device->ops->collect(queue->device);
    if (failed) {
        announce_failure(queue);
        /* The program can enqueue no wait now, and may free the buffers. */
        mg_side_streams_drain(queue);
    }
    status = report_truncations(queue);
    if (status == MPI_SUCCESS)
        return mg_queue_report_failure(queue);
    return failed ? MG_FAIL(status, "%s; after that, the queue failed", mg_message()) : status;
}

static int prepare(mg_queue *queue)
{
    if (queue->device->ops->is_capturing(queue->device))
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "the host cannot wait for a stream while it is being captured");
    return MPI_SUCCESS;
}

/* Under MPIX_GPU_CHECK, the peers' word of their calls may come after their data. An active halo's
 * peers need not have called it yet. */
static bool is_order_confirmed(mg_queue *queue)
{
    return !queue->order.unconfirmed || !mg_halos_are_idle(queue) || mg_health_failure(queue);
}

/* No timeout here: the stream has its own for each operation, and the rest is the program's work.
 */
static int await_marker(mg_queue *queue)
{
    mg_device *device = queue->device;
    mg_marker marker;
    MG_TRY(device->ops->mark(device, &marker));
    mg_host_wait wait = mg_host_wait_begin();
    bool passed = false;
    int status;
    while ((status = device->ops->has_passed(device, marker, &passed)) == MPI_SUCCESS && !passed)
        mg_host_wait_pause(queue, &wait);
    device->ops->unmark(device, marker);
    return status;
}

int mg_queue_catch_up(mg_queue *queue)
{
    MG_TRY(await_marker(queue));
    return mg_queue_report_failure(queue);
}

static int await_stream(mg_queue *queue)
{
    mg_captures_sweep(&queue->captures);
    MG_TRY(mg_requests_sweep(queue, true));
    const int status = await_marker(queue);
    for (mg_host_wait wait = mg_host_wait_begin();
         status == MPI_SUCCESS && !is_order_confirmed(queue);)
        mg_host_wait_for(queue, &wait, queue->peers.config.rank,
                         "comparing the order of halos and collectives");
    return status;
}

int mg_queue_wait(mg_queue *queue)
{
    MG_TRY(prepare(queue));
    return conclude(queue, await_stream(queue));
}

int mg_queue_test(mg_queue *queue, bool *done)
{
    MG_TRY(prepare(queue));
    mg_captures_sweep(&queue->captures);
    int status = mg_requests_sweep(queue, false);
    if (status == MPI_SUCCESS)
        status = queue->device->ops->is_idle(queue->device, done);
    *done = *done && is_order_confirmed(queue);
    *done |= status != MPI_SUCCESS;
    if (*done)
        return conclude(queue, status);
    mg_keep_mpi_moving(queue);
    return MPI_SUCCESS;
}

void mg_queue_unmark(mg_queue *queue)
{
    if (queue->has_mark)
        queue->device->ops->unmark(queue->device, queue->mark);
    queue->has_mark = false;
}

int mg_queue_mark(mg_queue *queue)
{
    mg_marker marker;
    MG_TRY(prepare(queue));
    MG_TRY(queue->device->ops->mark(queue->device, &marker));
    mg_queue_unmark(queue);
    queue->mark = marker;
    queue->has_mark = true;
    return MPI_SUCCESS;
}

int mg_queue_test_mark(mg_queue *queue, bool *passed)
{
    *passed = !queue->has_mark;
    if (queue->has_mark)
        MG_TRY(queue->device->ops->has_passed(queue->device, queue->mark, passed));
    if (*passed)
        mg_queue_unmark(queue);
    else
        mg_keep_mpi_moving(queue);
    return MPI_SUCCESS;
}
