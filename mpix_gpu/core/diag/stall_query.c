#include "core/diag/stall_query.h"

#include "backend/wrap.h"
#include "core/queue/stall_reply.h"
#include "util/log.h"
#include "util/pause.h"

#define ASKING_NS (MG_NS_PER_SECOND / 10)
#define REPLY_TIMEOUT_NS (2 * MG_NS_PER_SECOND)

/* With a pair's round as the number of its starts. */
static mg_wait_record from_first_round(const mg_queue *queue, const mg_wait_record *wait)
{
    mg_wait_record counted = *wait;
    if (wait->slices && queue->peers.config.wraps && wait->number > MG_WRAP_ROUND)
        counted.number -= MG_WRAP_ROUND;
    return counted;
}

static mg_sentence find_cause(const mg_queue *queue, const mg_stall_query *query,
                              const mg_wait_record *wait)
{
    if (query && query->outstanding && mg_clock_ns() - query->asked_at > REPLY_TIMEOUT_NS) {
        mg_sentence silence;
        snprintf(silence.text, sizeof silence.text,
                 "rank %d does not answer: its process is stopped, or the network is cut",
                 (int)wait->peer);
        return silence;
    }
    return mg_diagnose_cause(wait, queue->peers.config.rank,
                             query && query->answered ? &query->theirs : NULL);
}

mg_sentence mg_stall_query_cause(mg_queue *queue, const mg_wait_record *wait)
{
    mg_watchdog *watchdog = &queue->watchdog;
    const mg_wait_record counted = from_first_round(queue, wait);
    const mg_stall_query *query =
        &watchdog->queries[mg_wait_record_is_match(wait) ? MG_MATCH_WAIT : MG_STREAM_WAIT];
    pthread_mutex_lock(&watchdog->lock);
    const mg_sentence cause =
        find_cause(queue, mg_wait_record_is_same(&query->wait, &counted) ? query : NULL, &counted);
    pthread_mutex_unlock(&watchdog->lock);
    return cause;
}

static void report(const mg_queue *queue, const mg_stall_query *query)
{
    const mg_wait_record *wait = &query->wait;
    char peer[sizeof(mg_sentence) + 32] = "";
    if (query->answered)
        snprintf(peer, sizeof peer, "\n    rank %d: %s", (int)wait->peer,
                 mg_diagnose_peer(wait, &query->theirs).text);
    mg_log(MG_LOG_WARN,
           "stall: %s has waited %.1f s %s %s\n    rank %d (this one): %s%s\n    likely cause: "
           "%s\n    It goes on waiting%s.",
           queue->name, (double)wait->waited_ns / 1e9,
           mg_wait_record_is_match(wait) ? "while matching" : "in",
           mg_phrase_wait_record(wait).text, queue->peers.config.rank,
           mg_diagnose_own_side(wait).text, peer, find_cause(queue, query, wait).text,
           queue->timeout_ns ? " until MPIX_GPU_TIMEOUT"
                             : "; set MPIX_GPU_TIMEOUT to make that an error");
}

static void ask(mg_queue *queue, mg_stall_query *query, uint64_t now)
{
    const mg_watchdog_msg call = {.kind = MG_QUESTION,
                                  .serial = ++queue->watchdog.questions,
                                  .question = mg_stall_question_for(queue, &query->wait)};
    query->serial = call.serial;
    query->asked_at = now;
    query->outstanding = true;
    mg_watchdog_channel_send(&queue->watchdog.channel, (int)query->wait.peer, &call);
}

void mg_stall_query_follow(mg_queue *queue, enum mg_stalled_party waiter,
                           const mg_wait_record *wait, uint64_t now)
{
    mg_watchdog *watchdog = &queue->watchdog;
    mg_stall_query query = watchdog->queries[waiter];
    const mg_wait_record counted = from_first_round(queue, wait);
    if (wait->waited_ns < query.wait.waited_ns || !mg_wait_record_is_same(&query.wait, &counted))
        query = (mg_stall_query){0};
    query.wait = counted;

    const bool stalls = !query.reported && wait->waited_ns >= queue->stall_ns;
    const bool has_peer = (int)wait->peer != MG_ANY;
    if (stalls && (!has_peer || (query.outstanding ? now - query.asked_at > REPLY_TIMEOUT_NS
                                                   : query.answered))) {
        report(queue, &query);
        query.reported = true;
    } else if (has_peer && !query.outstanding && now - query.asked_at >= ASKING_NS &&
               (stalls || (queue->timeout_ns && wait->waited_ns >= queue->timeout_ns / 2))) {
        ask(queue, &query, now);
    }
    pthread_mutex_lock(&watchdog->lock);
    watchdog->queries[waiter] = query;
    pthread_mutex_unlock(&watchdog->lock);
}

void mg_stall_query_receive(mg_queue *queue, const mg_watchdog_msg *answer)
{
    mg_watchdog *watchdog = &queue->watchdog;
    pthread_mutex_lock(&watchdog->lock);
    for (mg_stall_query *each = watchdog->queries; each < watchdog->queries + MG_STALLED_PARTIES;
         each++)
        if (each->serial == answer->serial) {
            each->theirs = answer->answer;
            each->answered = true;
            each->outstanding = false;
        }
    pthread_mutex_unlock(&watchdog->lock);
}
