/* Polls MPI and reads the clock now and then, while the host waits. */
#include "core/context/host_wait.h"

#include "util/log.h"

enum { POLLS_PER_PROBE = 64 };

mg_host_wait mg_host_wait_begin(void)
{
    return (mg_host_wait){.stopwatch.read_at = mg_clock_ns()};
}

void mg_keep_mpi_moving(mg_context *context)
{
    int found;
    MG_COUNT_UP(context->counts.pauses);
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, context->comm, &found, MPI_STATUS_IGNORE);
}

static bool is_probe_due(uint32_t polls)
{
    return polls >= MG_PAUSE_YIELDS || (polls + 1) % POLLS_PER_PROBE == 0;
}

void mg_host_pause(void *context, uint32_t polls)
{
    mg_pause(polls);
    if (is_probe_due(polls))
        mg_keep_mpi_moving(context);
}

enum mg_host_news mg_host_wait_pause(mg_context *context, mg_host_wait *wait)
{
    const uint32_t polls = wait->polls;
    wait->polls += polls < UINT32_MAX;
    mg_host_pause(context, polls);
    if (!is_probe_due(polls))
        return MG_HOST_WAITING;
    const uint64_t waited = mg_stopwatch_read(&wait->stopwatch);
    if (context->timeout_ns && waited > context->timeout_ns)
        return MG_HOST_TIMED_OUT;
    if (wait->stalled || waited <= context->stall_ns)
        return MG_HOST_WAITING;
    wait->stalled = true;
    return MG_HOST_STALLED;
}

int mg_host_wait_for(mg_context *context, mg_host_wait *wait, int peer, const char *doing)
{
    const enum mg_host_news news = mg_host_wait_pause(context, wait);
    const int lost = wait->polls < MG_PAUSE_YIELDS ? -1 : mg_peers_find_lost(&context->peers, peer);
    const uint64_t waited = wait->stopwatch.elapsed_ns;
    if (lost >= 0 && !wait->lost_at)
        wait->lost_at = waited;
    if (wait->matches && wait->polls >= MG_PAUSE_SPINS) {
        wait->match.waited_ns = waited;
        mg_stall_query_note_match(&context->queries, &wait->match);
    } else if (news == MG_HOST_STALLED) {
        mg_log(MG_LOG_WARN, "stall: %s has waited %g s while %s", context->name,
               context->settings.stall, doing);
    }
    if (news == MG_HOST_TIMED_OUT) {
        mg_message_set("timeout after %g s (MPIX_GPU_TIMEOUT) while %s", context->settings.timeout,
                       doing);
        if (wait->matches)
            mg_message_set("%s (%s)", mg_message(),
                           mg_stall_query_cause(&context->queries, &wait->match).text);
        mg_health_fail(context, mg_message());
    } else if (lost >= 0 && waited - wait->lost_at > MG_LAST_MESSAGE_NS) {
        mg_message_set("it has failed or been freed on rank %d, while this rank was %s", lost,
                       doing);
        mg_health_fail(context, mg_message());
    }
    return mg_health_report(context);
}

/* It has no timeout: the stream has its own for each launch, and the rest is the program's work. */
int mg_host_await_marker(mg_context *context, mg_marker marker)
{
    mg_device *device = context->device;
    bool passed = false;
    int status;
    for (uint32_t polls = 0;
         (status = device->ops->has_passed(device, marker, &passed)) == MPI_SUCCESS && !passed;
         polls += polls < UINT32_MAX)
        mg_host_pause(context, polls);
    return status;
}

int mg_host_await_stream(mg_context *context)
{
    mg_device *device = context->device;
    mg_marker marker = {0};
    MG_TRY(device->ops->mark(device, &marker));
    const int status = mg_host_await_marker(context, marker);
    device->ops->unmark(device, marker);
    return status;
}
