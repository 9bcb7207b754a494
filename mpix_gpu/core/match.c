#include "core/match.h"

#include "core/completion.h"
#include "core/incident.h"
#include "util/log.h"

static mg_phrase describe(const mg_request *request)
{
    return mg_phrase_request(true, request->direct.role == MG_RECV, request->direct.peer,
                             request->direct.tag);
}

void mg_match_begin(mg_queue *queue, int count, mg_request *const requests[])
{
    queue->device->ops->collect(queue->device);
    for (int i = 0; i < count; i++)
        if (requests[i] && requests[i]->pair)
            mg_matcher_begin(&queue->matcher, requests[i]->pair);
    mg_mail_wake(queue->node.mail);
}

/* The sender's match may have returned while its confirmation still lies in this rank's mail. */
static const mg_pair *current_pair(const mg_request *request)
{
    mg_queue *queue = request->queue;
    bool busy = false;
    if (request->pair && request->pair->state == MG_PAIR_ACCEPTED &&
        mg_matcher_advance(&queue->matcher, &busy) != MPI_SUCCESS)
        mg_service_fail(queue, mg_message());
    if (busy)
        mg_mail_wake(queue->node.mail);
    return request->pair;
}

int mg_match_test(const mg_request *request, bool *matched)
{
    const mg_pair *pair = current_pair(request);
    const enum mg_pair_state state = pair ? pair->state : MG_PAIR_MATCHED;
    *matched = state == MG_PAIR_MATCHED;
    if (state != MG_PAIR_FAILED)
        return MPI_SUCCESS;
    return MG_FAIL(pair->error, "%s", pair->message ? pair->message : "the match has failed");
}

static int await_partner(mg_queue *queue, const mg_request *request, mg_host_wait *wait)
{
    bool matched;
    while (mg_match_test(request, &matched) == MPI_SUCCESS && !matched) {
        const enum mg_host_news news = mg_host_wait_pause(queue, wait);
        if (news == MG_HOST_STALLED)
            mg_log(MG_LOG_WARN, "stall: MPIX_GpuMatchall has waited %g s for the partner of %s",
                   queue->settings.stall, describe(request).text);
        if (news == MG_HOST_TIMED_OUT) {
            mg_message_set("timeout after %g s (MPIX_GPU_TIMEOUT) while matching %s",
                           queue->settings.timeout, describe(request).text);
            mg_service_fail(queue, mg_message());
        }
        MG_TRY(mg_queue_report_failure(queue));
    }
    return MPI_SUCCESS;
}

int mg_match_wait(mg_queue *queue, int count, mg_request *const requests[])
{
    mg_host_wait wait = mg_host_wait_begin();
    for (int i = 0; i < count; i++)
        if (requests[i])
            MG_TRY(await_partner(queue, requests[i], &wait));
    queue->device->ops->collect(queue->device);
    bool matched;
    for (int i = 0; i < count; i++)
        if (requests[i])
            MG_TRY(mg_match_test(requests[i], &matched));
    return MPI_SUCCESS;
}

int mg_match_check_startable(const mg_request *request)
{
    const mg_pair *pair = current_pair(request);
    const char *fault = NULL;
    if (request->active)
        fault = "is still active: wait for it first";
    else if (pair && pair->state == MG_PAIR_FAILED)
        fault = "failed its match";
    else if (pair && pair->state != MG_PAIR_MATCHED)
        fault = "is not matched: call MPIX_GpuMatchall first";
    else if (pair && pair->partner_released && pair->step.route == MG_ROUTE_MAPPED)
        fault = "has lost its partner, which was freed";
    if (!fault)
        return MPI_SUCCESS;
    return MG_FAIL(MPI_ERR_REQUEST, "%s %s",
                   request->no_peer ? "a request for MPI_PROC_NULL" : describe(request).text,
                   fault);
}
