/* Keeps a queue's first failure, whether the host or the stream has found it. */
#include "core/context/health.h"

#include <inttypes.h>
#include <sched.h>

#include "kernel/prims/report.h"
#include "mpix_gpu.h"

enum { WELL, FAILING, FAILED };

/* Returns whether it is the first cause. */
static bool release_stream(mg_context *context, int error_class, const char *cause)
{
    mg_health *health = &context->health;
    int well = WELL;
    if (!atomic_compare_exchange_strong(&health->state, &well, FAILING))
        return false;
    snprintf(health->failure, sizeof health->failure, "%s", cause);
    health->failure_class = error_class;
    health->state = FAILED;
    __atomic_store_n(&context->report->abort, 1, __ATOMIC_RELEASE);
    return true;
}

void mg_health_fail_as(mg_context *context, int error_class, const char *cause)
{
    if (release_stream(context, error_class, cause))
        mg_peers_announce(&context->peers, MG_FAILED);
    mg_context *twin = context->twin;
    if (twin && release_stream(twin, error_class, cause))
        mg_peers_announce(&twin->peers, MG_FAILED);
}

void mg_health_fail(mg_context *context, const char *cause)
{
    mg_health_fail_as(context, MPI_ERR_OTHER, cause);
}

static void stop_host_stream(mg_context *context)
{
    mg_peers_fail_streams(&context->peers);
    /* Until then nothing has been launched, and no call will launch on a failed queue. */
    if (!context->peers.has_started)
        return;
    /* The first withdrawal comes before the stream goes on, and the second after its last start. */
    mg_transport *net = context->peers.net;
    if (net)
        mg_net_withdraw_sends(net->status);
    __atomic_store_n(&context->dev->head.failed, 1, __ATOMIC_SEQ_CST);
    if (net)
        mg_net_withdraw_sends(net->status);
}

/* A host queue's function may call this because it could not compute what is to be sent next. As in
 * mg_fail, the peers are told before the stream goes on. */
void mg_health_abandon(mg_context *context, const char *cause)
{
    context->health.aborted = true;
    mg_health_fail(context, cause);
    if (context->device->identity.kind != MPIX_GPU_STREAM_HOST)
        return;
    stop_host_stream(context);
    if (context->twin)
        stop_host_stream(context->twin);
}

void mg_health_abort(mg_context *context)
{
    static const char cause[] = "MPI has ended";
    context->health.reported = true;
    release_stream(context, MPI_ERR_OTHER, cause);
    if (context->twin)
        release_stream(context->twin, MPI_ERR_OTHER, cause);
}

void mg_health_tell_streams(mg_context *context)
{
    mg_peers_fail_streams(&context->peers);
    if (context->twin)
        mg_peers_fail_streams(&context->twin->peers);
}

mg_context *mg_health_owner_of(mg_context *context, const mg_wait_record *wait)
{
    const bool is_of_pair = !mg_wait_record_is_direct(wait) && !mg_wait_record_is_of_team(wait);
    return context->peers.config.is_side && is_of_pair ? context->twin : context;
}

void mg_describe_bad_counts(const mg_wait_record *record, char cause[MG_MESSAGE_BYTES])
{
    const char *call = mg_collective_name((int32_t)record->tag);
    if ((int64_t)record->length < 0)
        snprintf(cause, MG_MESSAGE_BYTES,
                 "in %s, sendcounts[%" PRIu64 "] is %" PRId64 ", but must not be negative", call,
                 record->number, (int64_t)record->length);
    else
        snprintf(cause, MG_MESSAGE_BYTES,
                 "in %s, the send counts add up to %" PRIu64 ", but sendcapacity is %" PRIu64, call,
                 record->length, record->capacity);
}

static void take_fault(mg_context *context, enum mg_fault fault)
{
    char cause[MG_MESSAGE_BYTES];
    const mg_wait_record record = mg_wait_record_read(&context->report->failure);
    const mg_phrase what = mg_phrase_wait_record(&record);
    if (fault == MG_FAULT_PEER)
        snprintf(cause, sizeof cause,
                 "it gave up %s (the queue has failed on that rank: see its error)", what.text);
    else if (fault == MG_FAULT_MISMATCH)
        snprintf(cause, sizeof cause,
                 "the ranks' collectives differ, in their order or in a root, size or operation: "
                 "found in %s",
                 what.text);
    else if (fault == MG_FAULT_STORE_FULL)
        snprintf(cause, sizeof cause,
                 "the store of unmatched messages is at its limit of %d messages or 1 GiB, and "
                 "more of them lie ahead of %s; receive earlier ones first",
                 MG_MAX_UNEXPECTED, what.text);
    else if (fault == MG_FAULT_COUNT)
        mg_describe_bad_counts(&record, cause);
    else if (fault == MG_FAULT_EARLY_SEND)
        snprintf(cause, sizeof cause,
                 "MPIX_GPU_CHECK: a ready send was started before its receive, in %s; start the "
                 "receive first, or use MPIX_GpuSend_init",
                 what.text);
    else
        snprintf(
            cause, sizeof cause, "timeout after %g s (MPIX_GPU_TIMEOUT) in %s (%s)",
            context->settings.timeout, what.text,
            mg_stall_query_cause(&mg_health_owner_of(context, &record)->queries, &record).text);
    mg_health_fail_as(context,
                      fault == MG_FAULT_STORE_FULL ? MPI_ERR_NO_MEM
                      : fault == MG_FAULT_COUNT    ? MPI_ERR_COUNT
                                                   : MPI_ERR_OTHER,
                      cause);
}

static void look_for_fault(mg_context *context)
{
    const uint64_t fault = __atomic_load_n(&context->report->fault, __ATOMIC_ACQUIRE);
    if (fault && context->health.state == WELL)
        take_fault(context, (enum mg_fault)fault);
}

/* Another thread may have failed the twin, and not yet this one. */
const char *mg_health_failure(mg_context *context)
{
    mg_health *health = &context->health;
    mg_context *twin = context->twin;
    look_for_fault(context);
    if (twin)
        look_for_fault(twin);
    while (twin && twin->health.state == FAILING)
        sched_yield();
    if (twin && twin->health.state == FAILED && health->state == WELL)
        mg_health_fail_as(context, twin->health.failure_class, twin->health.failure);
    while (health->state == FAILING)
        sched_yield();
    return health->state == FAILED ? health->failure : NULL;
}

int mg_health_truncation(const mg_context *context, uint64_t known, uint64_t count)
{
    if (known)
        return MG_FAIL(MPI_ERR_TRUNCATE,
                       "more receives were truncated (%" PRIu64 " since the last report)",
                       count - known);
    const mg_wait_record first = mg_wait_record_read(&context->report->truncation);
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

int mg_health_report(mg_context *context)
{
    const char *cause = mg_health_failure(context);
    if (!cause)
        return MPI_SUCCESS;
    /* The stream has told the peers already, unless it had nothing to wait for. */
    if (!atomic_exchange(&context->health.reported, true))
        mg_health_tell_streams(context);
    if (context->peers.net)
        context->peers.net->ops->revoke(context->peers.net);
    return MG_FAIL(context->health.failure_class, "the queue has failed: %s", cause);
}

int mg_health_check_launches(mg_context *context, int status)
{
    /* The peers cannot know which part was enqueued. A broken capture is never run, though. */
    if (status != MPI_SUCCESS && !context->device->ops->is_capturing(context->device))
        mg_health_fail(context, mg_message());
    return status;
}
