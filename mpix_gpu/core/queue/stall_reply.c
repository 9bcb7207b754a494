/* Looks through this process's queues for the other side of a peer's wait. */
#include "core/queue/stall_reply.h"

#include <string.h>

#include "core/queue/registry.h"
#include "kernel/p2p/match_index.h"
#include "mpix_gpu.h"

enum { LOCK_TRIES = 100, LOCK_NAP_NS = 200000 };

/* Its holder may be blocked in the driver for as long as the stall lasts. */
static bool try_lock(mg_matcher *matcher)
{
    for (int i = 0; i < LOCK_TRIES; i++) {
        if (!pthread_mutex_trylock(&matcher->lock))
            return true;
        nanosleep(&(struct timespec){0, LOCK_NAP_NS}, NULL);
    }
    return false;
}

static uint64_t find_partner(mg_queue *queue, const mg_wait_record *wait)
{
    uint64_t id = 0;
    const mg_pair *pair;
    if (!wait->slices || !try_lock(&queue->matcher))
        return 0;
    for (size_t at = 0; (pair = mg_matcher_next_pair(&queue->matcher, &at));)
        if (pair->state == MG_PAIR_MATCHED && (uintptr_t)pair->step.pair.mine == wait->slices)
            id = pair->theirs.id;
    pthread_mutex_unlock(&queue->matcher.lock);
    return id;
}

static void survey_pairs(const mg_matcher *matcher, int peer, const mg_wait_record *wait,
                         uint64_t id, mg_stall_reply *mine)
{
    const mg_pair *pair;
    for (size_t at = 0; (pair = mg_matcher_next_pair(matcher, &at));) {
        if (pair->mine.id == id) {
            mine->enqueued = pair->starts;
            mine->counted = true;
        }
        if (pair->state >= MG_PAIR_ACCEPTED || pair->receives == (wait->role == MG_RECV) ||
            !mg_matches(pair->wanted_peer, peer))
            continue;
        if (mg_matches(pair->wanted_tag, (int32_t)wait->tag)) {
            mine->has_fitting = true;
            mine->fitting_is_idle |= pair->state == MG_PAIR_IDLE;
        } else if (pair->state != MG_PAIR_IDLE &&
                   (mg_is_init_tag((int32_t)wait->tag) ? mg_is_init_tag(pair->wanted_tag)
                                                       : pair->wanted_tag > MG_HALO_TAG)) {
            mine->has_other_tag = true;
            mine->unexpected_tag = pair->wanted_tag;
        }
    }
}

static void count_direct(const mg_call_counts *counts, int peer, bool receives,
                         mg_stall_reply *mine)
{
    const mg_peer_counts *named = &counts->by_peer[peer], *any = &counts->by_peer[MG_ANY];
    mine->enqueued = named->calls[receives] + any->calls[receives];
    mine->last_tag = (named->calls[receives] ? named : any)->last_tags[receives];
}

/* A search of the process's other queues for one side of a message. */
typedef struct search {
    const mg_queue *queue;
    const mg_wait_record *wait;
    int peer;
    bool receives;             /* the side that is looked for */
    uint64_t calls, wildcards; /* that name the peer, and receives from any source */
    char fitting[sizeof((mg_stall_reply){0}.wrong_queue)];
} search;

static bool has_fitting_pair(mg_queue *queue, int peer, const mg_wait_record *wait)
{
    mg_stall_reply found = {0};
    if (!try_lock(&queue->matcher))
        return false;
    survey_pairs(&queue->matcher, peer, wait, 0, &found);
    pthread_mutex_unlock(&queue->matcher.lock);
    return found.has_fitting;
}

static void search_queue(mg_queue *other, void *context)
{
    search *self = context;
    int peer = 0;
    while (peer < other->context.peers.config.size &&
           other->context.counts.world_ranks[peer] !=
               self->queue->context.counts.world_ranks[self->peer])
        peer++;
    if (other == self->queue || peer == other->context.peers.config.size)
        return;
    const mg_peer_counts *named = &other->context.counts.by_peer[peer];
    const uint64_t calls = named->calls[self->receives];
    self->calls += calls;
    self->wildcards += self->receives ? other->context.counts.by_peer[MG_ANY].calls[true] : 0;
    if (mg_wait_record_is_match(self->wait)
            ? has_fitting_pair(other, peer, self->wait)
            : calls && (mg_matches(named->last_tags[self->receives], (int32_t)self->wait->tag) ||
                        mg_matches((int32_t)self->wait->tag, named->last_tags[self->receives])))
        snprintf(self->fitting, sizeof self->fitting, "%.*s", (int)sizeof self->fitting - 1,
                 other->context.name);
}

static search search_other_queues(const mg_queue *queue, int peer, const mg_wait_record *wait,
                                  bool receives)
{
    search found = {.queue = queue, .wait = wait, .peer = peer, .receives = receives};
    if (mg_wait_record_is_direct(wait) || mg_wait_record_is_match(wait))
        mg_registry_visit(search_queue, &found);
    return found;
}

mg_stall_question mg_stall_question_for(mg_queue *queue, const mg_wait_record *wait)
{
    const search own = search_other_queues(queue, (int)wait->peer, wait, wait->role == MG_RECV);
    return (mg_stall_question){*wait, find_partner(queue, wait), own.calls + own.wildcards};
}

mg_stall_reply mg_stall_reply_for(mg_queue *queue, int peer, const mg_stall_question *query)
{
    const mg_wait_record *wait = &query->wait;
    mg_stall_reply mine = queue->watchdog.own_state;
    mine.leaving = !mg_peers_is_present(&queue->context.peers, queue->context.peers.config.rank);
    mine.failed = mg_health_failure(&queue->context);
    if (mg_wait_record_is_of_team(wait))
        mine.enqueued = queue->context.counts.team_calls;
    else if (!wait->slices)
        count_direct(&queue->context.counts, peer, wait->role != MG_RECV, &mine);
    if (try_lock(&queue->matcher)) {
        survey_pairs(&queue->matcher, peer, wait, query->pair, &mine);
        pthread_mutex_unlock(&queue->matcher.lock);
    }
    const search elsewhere = search_other_queues(queue, peer, wait, wait->role != MG_RECV);
    if (mg_wait_record_is_match(wait) || elsewhere.calls > query->calls_elsewhere)
        memcpy(mine.wrong_queue, elsewhere.fitting, sizeof mine.wrong_queue);
    if (mine.kind != MPIX_GPU_STREAM_HOST && (mine.stream_waits || mine.other_queue) &&
        !mine.host_waits)
        mine.host_call = mg_driver_call_of(queue->context.counts.thread);
    return mine;
}
