#include "core/completion.h"

#include <inttypes.h>

#include "core/halo/halo.h"
#include "core/request.h"
#include "core/watch/incident.h"
#include "util/log.h"
#include "util/pause.h"

enum { POLLS_PER_PROBE = 64 };

mg_host_wait mg_host_wait_begin(void)
{
    return (mg_host_wait){.since = mg_clock_ns()};
}

static void keep_mpi_moving(mg_queue *queue)
{
    int found;
    mg_ledger_count(&queue->ledger.pauses);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, queue->comm, &found, MPI_STATUS_IGNORE);
}

enum mg_host_news mg_host_wait_pause(mg_queue *queue, mg_host_wait *wait)
{
    mg_pause(wait->polls);
    wait->polls += wait->polls < UINT32_MAX;
    if (wait->polls < MG_PAUSE_YIELDS && wait->polls % POLLS_PER_PROBE)
        return MG_HOST_WAITING;
    keep_mpi_moving(queue);
    const uint64_t waited = mg_clock_ns() - wait->since;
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
        mg_node_announce_failure(&queue->peers.node);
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
    if (lost >= 0 && !wait->lost_at)
        wait->lost_at = mg_clock_ns();
    if (wait->matches && wait->polls >= MG_PAUSE_SPINS) {
        wait->match.waited_ns = mg_clock_ns() - wait->since;
        mg_watchdog_note_match(&queue->watchdog, &wait->match);
    } else if (news == MG_HOST_STALLED) {
        mg_log(MG_LOG_WARN, "stall: %s has waited %g s while %s", queue->name,
               queue->settings.stall, doing);
    }
    if (news == MG_HOST_TIMED_OUT) {
        mg_message_set("timeout after %g s (MPIX_GPU_TIMEOUT) while %s", queue->settings.timeout,
                       doing);
        if (wait->matches)
            mg_message_set("%s (%s)", mg_message(), mg_inquiry_cause(queue, &wait->match).text);
        mg_health_fail(queue, mg_message());
    } else if (lost >= 0 && mg_clock_ns() - wait->lost_at > MG_LAST_WORDS_NS) {
        mg_message_set("it has failed or been freed on rank %d, while this rank was %s", lost,
                       doing);
        mg_health_fail(queue, mg_message());
    }
    return mg_queue_report_failure(queue);
}

static int report_truncations(mg_queue *queue)
{
    mg_report *report = mg_queue_report(queue);
    const uint64_t count = __atomic_exchange_n(&report->truncations, 0, __ATOMIC_ACQ_REL);
    if (!count)
        return MPI_SUCCESS;
    const mg_incident first = mg_incident_read(&report->truncation);
    char more[64] = "";
    if (count > 1)
        snprintf(more, sizeof more, "; %" PRIu64 " more receives were truncated", count - 1);
    char which[48];
    if (mg_incident_is_collective(&first))
        snprintf(which, sizeof which, "in %s", mg_collective_name((int32_t)first.tag));
    else
        snprintf(which, sizeof which, "with tag %d", (int)first.tag);
    return MG_FAIL(MPI_ERR_TRUNCATE,
                   "the message from rank %d %s has %" PRIu64
                   " bytes, but its receive has room for %" PRIu64 ", so it was truncated%s",
                   (int)first.peer, which, first.length, first.capacity, more);
}

/* The stream has passed all that was enqueued, unless `status` says why not. */
static int conclude(mg_queue *queue, int status)
{
    if (status != MPI_SUCCESS)
        mg_health_fail(queue, mg_message());
    const bool failed = mg_health_failure(queue);
    mg_statuses_deliver(&queue->statuses, failed);
    mg_loans_review(queue);
    mg_tables_reclaim(&queue->tables);
    queue->device->ops->collect(queue->device);
    if (failed) {
        announce_failure(queue);
        /* The program can enqueue no wait now, and may free the buffers. */
        mg_sidings_drain(queue);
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
    MG_TRY(mg_requests_sweep(queue, true));
    const int status = await_marker(queue);
    for (mg_host_wait wait = mg_host_wait_begin();
         status == MPI_SUCCESS && !is_order_confirmed(queue);)
        mg_host_wait_for(queue, &wait, queue->peers.terms.rank,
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
    int status = mg_requests_sweep(queue, false);
    if (status == MPI_SUCCESS)
        status = queue->device->ops->is_idle(queue->device, done);
    *done = *done && is_order_confirmed(queue);
    *done |= status != MPI_SUCCESS;
    return *done ? conclude(queue, status) : MPI_SUCCESS;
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

/* A loop around this is a wait, and the peer may need one of the program's own messages first. */
int mg_queue_test_mark(mg_queue *queue, bool *passed)
{
    *passed = !queue->has_mark;
    if (queue->has_mark)
        MG_TRY(queue->device->ops->has_passed(queue->device, queue->mark, passed));
    if (*passed)
        mg_queue_unmark(queue);
    else
        keep_mpi_moving(queue);
    return MPI_SUCCESS;
}
