#include "core/watch/testimony.h"

#include <string.h>

#include "core/ending.h"
#include "device/protocol/index.h"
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

static uint64_t find_partner(mg_queue *queue, const mg_incident *wait)
{
    uint64_t id = 0;
    const mg_pair *pair;
    if (!wait->lanes || !try_lock(&queue->matcher))
        return 0;
    for (size_t at = 0; (pair = mg_matcher_next_pair(&queue->matcher, &at));)
        if (pair->state == MG_PAIR_MATCHED && (uintptr_t)pair->step.pair.mine == wait->lanes)
            id = pair->theirs.id;
    pthread_mutex_unlock(&queue->matcher.lock);
    return id;
}

static void survey_pairs(const mg_matcher *matcher, int peer, const mg_incident *wait, uint64_t id,
                         mg_testimony *mine)
{
    const mg_pair *pair;
    for (size_t at = 0; (pair = mg_matcher_next_pair(matcher, &at));) {
        if (pair->mine.id == id) {
            mine->enqueued = pair->starts;
            mine->counted = true;
        }
        if (pair->state >= MG_PAIR_ACCEPTED || pair->receives == (wait->role == MG_RECV) ||
            !mg_fits(pair->wanted_peer, peer))
            continue;
        if (mg_fits(pair->wanted_tag, (int32_t)wait->tag)) {
            mine->has_fitting = true;
            mine->fitting_is_idle |= pair->state == MG_PAIR_IDLE;
        } else if (pair->state != MG_PAIR_IDLE && pair->wanted_tag > MG_HALO_TAG) {
            mine->has_stray = true;
            mine->stray_tag = pair->wanted_tag;
        }
    }
}

static void count_direct(const mg_ledger *ledger, int peer, bool receives, mg_testimony *mine)
{
    const mg_account *named = mg_ledger_account(ledger, peer),
                     *any = mg_ledger_account(ledger, MG_ANY);
    mine->enqueued = named->calls[receives] + any->calls[receives];
    mine->last_tag = (named->calls[receives] ? named : any)->last_tags[receives];
}

/* A search of the process's other queues for one side of a message. */
typedef struct search {
    const mg_queue *queue;
    const mg_incident *wait;
    int peer;
    bool receives;             /* the side that is looked for */
    uint64_t calls, wildcards; /* that name the peer, and receives from any source */
    char fitting[sizeof((mg_testimony){0}.wrong_queue)];
} search;

static bool has_fitting_pair(mg_queue *queue, int peer, const mg_incident *wait)
{
    mg_testimony found = {0};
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
    while (peer < other->peers.terms.size &&
           other->ledger.world_ranks[peer] != self->queue->ledger.world_ranks[self->peer])
        peer++;
    if (other == self->queue || peer == other->peers.terms.size)
        return;
    const mg_account *account = mg_ledger_account(&other->ledger, peer);
    const uint64_t calls = account->calls[self->receives];
    self->calls += calls;
    self->wildcards += self->receives ? mg_ledger_account(&other->ledger, MG_ANY)->calls[true] : 0;
    if (mg_incident_is_match(self->wait)
            ? has_fitting_pair(other, peer, self->wait)
            : calls && (mg_fits(account->last_tags[self->receives], (int32_t)self->wait->tag) ||
                        mg_fits((int32_t)self->wait->tag, account->last_tags[self->receives])))
        snprintf(self->fitting, sizeof self->fitting, "%.*s", (int)sizeof self->fitting - 1,
                 other->name);
}

static search search_other_queues(const mg_queue *queue, int peer, const mg_incident *wait,
                                  bool receives)
{
    search found = {.queue = queue, .wait = wait, .peer = peer, .receives = receives};
    if (mg_incident_is_direct(wait) || mg_incident_is_match(wait))
        mg_ending_visit(search_queue, &found);
    return found;
}

mg_query mg_testimony_ask(mg_queue *queue, const mg_incident *wait)
{
    const search own = search_other_queues(queue, (int)wait->peer, wait, wait->role == MG_RECV);
    return (mg_query){*wait, find_partner(queue, wait), own.calls + own.wildcards};
}

mg_testimony mg_testimony_give(mg_queue *queue, int peer, const mg_query *query)
{
    const mg_incident *wait = &query->wait;
    mg_testimony mine = queue->watchdog.standing;
    mine.leaving = mg_mail_presence(queue->peers.node.mail, queue->peers.node.rank) == MG_LEFT;
    mine.failed = mg_health_failure(queue);
    if (mg_incident_is_of_team(wait))
        mine.enqueued = queue->ledger.team_calls;
    else if (!wait->lanes)
        count_direct(&queue->ledger, peer, wait->role != MG_RECV, &mine);
    if (try_lock(&queue->matcher)) {
        survey_pairs(&queue->matcher, peer, wait, query->pair, &mine);
        pthread_mutex_unlock(&queue->matcher.lock);
    }
    const search elsewhere = search_other_queues(queue, peer, wait, wait->role != MG_RECV);
    if (mg_incident_is_match(wait) || elsewhere.calls > query->calls_elsewhere)
        memcpy(mine.wrong_queue, elsewhere.fitting, sizeof mine.wrong_queue);
    if (mine.kind != MPIX_GPU_STREAM_HOST && (mine.stream_waits || mine.other_queue) &&
        !mine.host_waits)
        mine.host_call = mg_driver_call_of(queue->ledger.thread);
    return mine;
}
