#include "core/watch/testimony.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "device/protocol/index.h"
#include "mpix_gpu.h"

enum { CUDA_CONNECTIONS = 8, HIP_HARDWARE_QUEUES = 4, LOCK_TRIES = 100, LOCK_NAP_NS = 200000 };

mg_testimony mg_testimony_of_runtime(int kind)
{
    const bool cuda = kind == MPIX_GPU_STREAM_CUDA;
    const char *loading = getenv(cuda ? "CUDA_MODULE_LOADING" : "HIP_ENABLE_DEFERRED_LOADING");
    const char *queues = getenv(cuda ? "CUDA_DEVICE_MAX_CONNECTIONS" : "GPU_MAX_HW_QUEUES");
    return (mg_testimony){.kind = kind,
                          .loads_lazily =
                              !loading || strcasecmp(loading, cuda ? "EAGER" : "0") != 0,
                          .hardware_queues = queues ? (int32_t)strtol(queues, NULL, 10)
                                             : cuda ? CUDA_CONNECTIONS
                                                    : HIP_HARDWARE_QUEUES};
}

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

uint64_t mg_testimony_find_partner(mg_queue *queue, const mg_incident *wait)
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

mg_testimony mg_testimony_give(mg_queue *queue, int peer, const mg_incident *wait, uint64_t pair)
{
    mg_testimony mine = queue->watchdog.standing;
    mine.leaving = mg_mail_presence(queue->peers.node.mail, queue->peers.node.rank) == MG_LEFT;
    mine.failed = mg_health_failure(queue);
    if (mg_incident_is_of_team(wait))
        mine.enqueued = queue->ledger.team_calls;
    else if (!wait->lanes)
        count_direct(&queue->ledger, peer, wait->role != MG_RECV, &mine);
    if (try_lock(&queue->matcher)) {
        survey_pairs(&queue->matcher, peer, wait, pair, &mine);
        pthread_mutex_unlock(&queue->matcher.lock);
    }
    return mine;
}
