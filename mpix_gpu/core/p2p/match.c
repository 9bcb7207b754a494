#include "core/p2p/match.h"

#include <stdio.h>

#include "core/diag/wait_record.h"

static mg_phrase describe(const mg_pair *pair)
{
    return mg_phrase_request(true, pair->receives, pair->wanted_peer, pair->wanted_tag);
}

void mg_match_begin(mg_queue *queue, int count, mg_request *const requests[])
{
    mg_mappings_make_room(&queue->peers.node.mappings);
    for (int i = 0; i < count; i++)
        if (requests[i] && requests[i]->pair)
            mg_matcher_begin(&queue->matcher, requests[i]->pair);
    mg_mailbox_wake(queue->peers.node.mailbox, MG_LINE_SERVICE);
}

/* The sender's match may have returned while its confirmation still lies in this rank's mail. */
static enum mg_pair_state current_state(mg_queue *queue, const mg_pair *pair)
{
    bool busy = false;
    if (pair && pair->state == MG_PAIR_ACCEPTED &&
        mg_matcher_advance(&queue->matcher, &busy) != MPI_SUCCESS)
        mg_health_fail(queue, mg_message());
    if (busy)
        mg_mailbox_wake(queue->peers.node.mailbox, MG_LINE_SERVICE);
    return pair ? pair->state : MG_PAIR_MATCHED;
}

int mg_match_test(mg_queue *queue, const mg_pair *pair, bool *matched)
{
    const enum mg_pair_state state = current_state(queue, pair);
    *matched = state == MG_PAIR_MATCHED;
    if (state != MG_PAIR_FAILED)
        return MPI_SUCCESS;
    return MG_FAIL(pair->mine.error, "%s", pair->message ? pair->message : "the match has failed");
}

int mg_match_await(mg_queue *queue, const mg_pair *pair, mg_host_wait *wait)
{
    char doing[sizeof(mg_phrase) + 16] = "";
    bool matched;
    while (mg_match_test(queue, pair, &matched) == MPI_SUCCESS && !matched) {
        if (!*doing) {
            snprintf(doing, sizeof doing, "matching %s", describe(pair).text);
            wait->matches = true;
            wait->match = (mg_wait_record){.peer = (uint64_t)pair->wanted_peer,
                                           .tag = (uint64_t)pair->wanted_tag,
                                           .role = pair->receives ? MG_RECV : MG_SEND,
                                           .route = MG_ROUTE_LL};
        }
        /* A wildcard can still be matched while any rank is there, as this one is. */
        const int peer = pair->wanted_peer == MG_ANY ? queue->peers.config.rank : pair->wanted_peer;
        MG_TRY(mg_host_wait_for(queue, wait, peer, doing));
    }
    return MPI_SUCCESS;
}

int mg_match_wait(mg_queue *queue, int count, mg_request *const requests[])
{
    mg_host_wait wait = mg_host_wait_begin();
    for (int i = 0; i < count; i++)
        if (requests[i])
            MG_TRY(mg_match_await(queue, requests[i]->pair, &wait));
    bool matched;
    for (int i = 0; i < count; i++)
        if (requests[i])
            MG_TRY(mg_match_test(queue, requests[i]->pair, &matched));
    return MPI_SUCCESS;
}

/* A far sender's match may have returned while its confirmation is still on its way. */
static int await_confirmation(mg_queue *queue, const mg_pair *pair)
{
    mg_host_wait wait = mg_host_wait_begin();
    while (current_state(queue, pair) == MG_PAIR_ACCEPTED)
        MG_TRY(mg_host_wait_for(queue, &wait, queue->peers.config.rank, "ending a match"));
    return MPI_SUCCESS;
}

int mg_match_check_startable(const mg_request *request)
{
    const mg_pair *pair = request->pair;
    enum mg_pair_state state = current_state(request->queue, pair);
    if (state == MG_PAIR_ACCEPTED && request->queue->peers.net) {
        MG_TRY(await_confirmation(request->queue, pair));
        state = pair->state;
    }
    const char *fault = NULL;
    if (request->active)
        fault = "is still active: wait for it first";
    else if (state == MG_PAIR_FAILED)
        fault = "failed its match";
    else if (state != MG_PAIR_MATCHED)
        fault = "is not matched: call MPIX_GpuMatchall first";
    else if (pair && pair->partner_released && pair->step.route == MG_ROUTE_MAPPED)
        fault = "has lost its partner, which was freed";
    if (!fault)
        return MPI_SUCCESS;
    return MG_FAIL(MPI_ERR_REQUEST, "%s %s",
                   pair ? describe(pair).text : "a request for MPI_PROC_NULL", fault);
}
