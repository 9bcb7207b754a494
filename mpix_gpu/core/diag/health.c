#include "core/diag/health.h"

#include <inttypes.h>
#include <sched.h>

#include "core/queue/queue.h"
#include "mpix_gpu.h"

enum { WELL, FAILING, FAILED };

/* Returns whether it is the first cause. */
static bool release_stream(mg_queue *queue, int error_class, const char *cause)
{
    mg_health *health = &queue->health;
    int well = WELL;
    if (!atomic_compare_exchange_strong(&health->state, &well, FAILING))
        return false;
    snprintf(health->failure, sizeof health->failure, "%s", cause);
    health->failure_class = error_class;
    health->state = FAILED;
    __atomic_store_n(&mg_queue_report(queue)->abort, 1, __ATOMIC_RELEASE);
    return true;
}

void mg_health_fail_as(mg_queue *queue, int error_class, const char *cause)
{
    if (release_stream(queue, error_class, cause))
        mg_peers_announce(&queue->peers, MG_FAILED);
}

void mg_health_fail(mg_queue *queue, const char *cause)
{
    mg_health_fail_as(queue, MPI_ERR_OTHER, cause);
}

/* A host queue's kernel may call this because it could not compute what is to be sent next. The
 * order is mg_fail's. */
void mg_health_abandon(mg_queue *queue, const char *cause)
{
    queue->aborted = true;
    mg_health_fail(queue, cause);
    if (queue->device->identity.kind != MPIX_GPU_STREAM_HOST)
        return;
    mg_ipc_announce_failure(&queue->peers.node);
    __atomic_store_n(&((mg_device_state *)queue->device_state.host)->head.failed, 1,
                     __ATOMIC_SEQ_CST);
}

void mg_health_abort(mg_queue *queue)
{
    queue->failure_reported = true;
    release_stream(queue, MPI_ERR_OTHER, "MPI has ended");
}

static void take_fault(mg_queue *queue, enum mg_fault fault)
{
    char cause[MG_MESSAGE_BYTES];
    const mg_wait_record record = mg_wait_record_read(&mg_queue_report(queue)->failure);
    const mg_phrase what = mg_phrase_wait_record(&record);
    if (fault == MG_FAULT_PEER)
        snprintf(cause, sizeof cause,
                 "it gave up %s (the queue has failed on that rank: see its error)", what.text);
    else if (fault == MG_FAULT_MISMATCH)
        snprintf(cause, sizeof cause,
                 "the ranks' collectives differ, in their order or in a root, size or operation: "
                 "found in %s",
                 what.text);
    else if (fault == MG_FAULT_EARLY_SEND)
        snprintf(cause, sizeof cause,
                 "MPIX_GPU_CHECK: a ready send was started before its receive, in %s; start the "
                 "receive first, or use MPIX_GpuSend_init",
                 what.text);
    else
        snprintf(cause, sizeof cause, "timeout after %g s (MPIX_GPU_TIMEOUT) in %s (%s)",
                 queue->settings.timeout, what.text, mg_stall_query_cause(queue, &record).text);
    mg_health_fail(queue, cause);
}

const char *mg_health_failure(mg_queue *queue)
{
    mg_health *health = &queue->health;
    const uint64_t fault = __atomic_load_n(&mg_queue_report(queue)->fault, __ATOMIC_ACQUIRE);
    if (fault && health->state == WELL)
        take_fault(queue, (enum mg_fault)fault);
    while (health->state == FAILING)
        sched_yield();
    return health->state == FAILED ? health->failure : NULL;
}

int mg_health_truncation(const mg_queue *queue, uint64_t known, uint64_t count)
{
    if (known)
        return MG_FAIL(MPI_ERR_TRUNCATE,
                       "more receives were truncated (%" PRIu64 " since the last report)",
                       count - known);
    const mg_wait_record first = mg_wait_record_read(&mg_queue_report(queue)->truncation);
    char more[64] = "";
    if (count > 1)
        snprintf(more, sizeof more, "; %" PRIu64 " more receives were truncated", count - 1);
    char which[48];
    if (mg_wait_record_is_collective(&first))
        snprintf(which, sizeof which, "in %s", mg_collective_name((int32_t)first.tag));
    else
        snprintf(which, sizeof which, "with tag %d", (int)first.tag);
    return MG_FAIL(MPI_ERR_TRUNCATE,
                   "the message from rank %d %s has %" PRIu64
                   " bytes, but its receive has room for %" PRIu64 ", so it was truncated%s",
                   (int)first.peer, which, first.length, first.capacity, more);
}
