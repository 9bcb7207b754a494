/* Polls the state of pairs, which the service thread advances. */
#include "core/persistent/match.h"

#include <stdio.h>

static mg_phrase describe(const mg_pair *pair)
{
    return mg_phrase_request(true, pair->receives, pair->wanted_peer, pair->wanted_tag);
}

/* The sender's match may have returned while its confirmation still lies in this rank's mailbox. */
static enum mg_pair_state current_state(mg_matcher *matcher, const mg_pair *pair)
{
    if (pair && pair->state == MG_PAIR_ACCEPTED && mg_matcher_advance(matcher))
        mg_peers_wake(matcher->peers, MG_LINE_SERVICE);
    return pair ? pair->state : MG_PAIR_MATCHED;
}

int mg_match_test(mg_matcher *matcher, const mg_pair *pair, bool *matched)
{
    const enum mg_pair_state state = current_state(matcher, pair);
    *matched = state == MG_PAIR_MATCHED;
    if (state != MG_PAIR_FAILED)
        return MPI_SUCCESS;
    return MG_FAIL(pair->mine.error, "%s", pair->message ? pair->message : "the match has failed");
}

/* Until the match has ended, well or not. Only the queue's failure is an error. */
static int await_end(mg_matcher *matcher, const mg_pair *pair, mg_host_wait *wait)
{
    char doing[sizeof(mg_phrase) + 16] = "";
    bool matched;
    while (mg_match_test(matcher, pair, &matched) == MPI_SUCCESS && !matched) {
        if (!*doing) {
            snprintf(doing, sizeof doing, "matching %s", describe(pair).text);
            wait->matches = true;
            wait->match = (mg_wait_record){.peer = (uint64_t)pair->wanted_peer,
                                           .tag = (uint64_t)pair->wanted_tag,
                                           .role = pair->receives ? MG_RECV : MG_SEND,
                                           .route = MG_ROUTE_LL};
        }
        /* A wildcard can still be matched while any rank is there, as this one is. */
        const int peer =
            pair->wanted_peer == MG_ANY ? matcher->peers->config.rank : pair->wanted_peer;
        MG_TRY(mg_host_wait_for(matcher->context, wait, peer, doing));
    }
    return MPI_SUCCESS;
}

int mg_match_wait(mg_matcher *matcher, size_t count, mg_pair *const pairs[])
{
    mg_host_wait wait = mg_host_wait_begin();
    bool matched;
    for (size_t i = 0; i < count; i++)
        MG_TRY(await_end(matcher, pairs[i], &wait));
    for (size_t i = 0; i < count; i++)
        MG_TRY(mg_match_test(matcher, pairs[i], &matched));
    return MPI_SUCCESS;
}

/* An inter-node sender's match may have returned while its confirmation is still on its way. */
static int await_confirmation(mg_matcher *matcher, const mg_pair *pair)
{
    mg_host_wait wait = mg_host_wait_begin();
    while (current_state(matcher, pair) == MG_PAIR_ACCEPTED)
        MG_TRY(mg_host_wait_for(matcher->context, &wait, matcher->peers->config.rank,
                                "ending a match"));
    return MPI_SUCCESS;
}

int mg_match_check_startable(mg_matcher *matcher, const mg_pair *pair, bool is_active)
{
    enum mg_pair_state state = current_state(matcher, pair);
    if (state == MG_PAIR_ACCEPTED && matcher->peers->net) {
        MG_TRY(await_confirmation(matcher, pair));
        state = pair->state;
    }
    const char *fault = NULL;
    if (is_active)
        fault = "is still active: wait for it first";
    else if (state == MG_PAIR_FAILED)
        fault = "failed its match";
    else if (state != MG_PAIR_MATCHED)
        fault = "is not matched: call MPIX_GpuMatchall first";
    else if (pair && pair->partner_released && pair->step.route >= MG_ROUTE_MAPPED)
        fault = "has lost its partner, which was freed";
    if (!fault)
        return MPI_SUCCESS;
    return MG_FAIL(MPI_ERR_REQUEST, "%s %s",
                   pair ? describe(pair).text : "a request for MPI_PROC_NULL", fault);
}
