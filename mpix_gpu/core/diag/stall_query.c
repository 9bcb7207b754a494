/* Decides when to ask a peer and when to report, and words the report. */
#include "core/diag/stall_query.h"

#include "util/log.h"
#include "util/pause.h"

#define ASKING_NS (MG_NS_PER_SECOND / 10)
#define REPLY_TIMEOUT_NS (2 * MG_NS_PER_SECOND)

/* Makes a slice's round the number of its starts. */
static mg_wait_record from_first_round(const mg_stall_queries *all, const mg_wait_record *wait)
{
    mg_wait_record counted = *wait;
    if (wait->slices && wait->number > all->peers->config.first_round)
        counted.number -= all->peers->config.first_round;
    return counted;
}

static mg_sentence find_cause(const mg_stall_queries *all, const mg_stall_query *query,
                              const mg_wait_record *wait)
{
    if (query && query->outstanding && mg_clock_ns() - query->asked_at > REPLY_TIMEOUT_NS) {
        mg_sentence silence;
        snprintf(silence.text, sizeof silence.text,
                 "rank %d does not answer: its process is stopped, or the network is cut",
                 (int)wait->peer);
        return silence;
    }
    return mg_diagnose_cause(wait, all->peers->config.rank,
                             query && query->answered ? &query->theirs : NULL);
}

mg_sentence mg_stall_query_cause(mg_stall_queries *all, const mg_wait_record *wait)
{
    const mg_wait_record counted = from_first_round(all, wait);
    const mg_stall_query *query = NULL;
    pthread_mutex_lock(&all->lock);
    for (int party = 0; party < MG_STALLED_PARTIES; party++)
        query = mg_wait_record_is_same(&all->by_party[party].wait, &counted) ? &all->by_party[party]
                                                                             : query;
    const mg_sentence cause = find_cause(all, query, &counted);
    pthread_mutex_unlock(&all->lock);
    return cause;
}

static void report(const mg_stall_queries *all, const mg_stall_query *query)
{
    const mg_wait_record *wait = &query->wait;
    char peer[sizeof(mg_sentence) + 32] = "";
    if (query->answered)
        snprintf(peer, sizeof peer, "\n    rank %d: %s", (int)wait->peer,
                 mg_diagnose_peer(wait, &query->theirs).text);
    mg_log(MG_LOG_WARN,
           "stall: %s has waited %.1f s %s %s\n    rank %d (this one): %s%s\n    likely cause: "
           "%s\n    It goes on waiting%s.",
           all->name, (double)wait->waited_ns / 1e9,
           mg_wait_record_is_match(wait) ? "while matching" : "in",
           mg_phrase_wait_record(wait).text, all->peers->config.rank,
           mg_diagnose_own_side(wait).text, peer, find_cause(all, query, wait).text,
           all->timeout_ns ? " until MPIX_GPU_TIMEOUT"
                           : "; set MPIX_GPU_TIMEOUT to make that an error");
}

void mg_stall_query_ask(mg_stall_queries *all, enum mg_stalled_party party,
                        mg_stall_question question, uint64_t now)
{
    const mg_watchdog_msg msg = {
        .kind = MG_QUESTION, .serial = ++all->questions, .question = question};
    mg_stall_query *query = &all->by_party[party];
    pthread_mutex_lock(&all->lock);
    query->serial = msg.serial;
    query->asked_at = now;
    query->outstanding = true;
    pthread_mutex_unlock(&all->lock);
    mg_watchdog_send(all->peers, (int)question.wait.peer, &msg);
}

void mg_stall_query_note_match(mg_stall_queries *all, const mg_wait_record *wait)
{
    pthread_mutex_lock(&all->lock);
    all->match = *wait;
    all->match_seen_at = mg_clock_ns();
    pthread_mutex_unlock(&all->lock);
}

bool mg_stall_query_follow(mg_stall_queries *all, enum mg_stalled_party party,
                           const mg_wait_record *wait, uint64_t now)
{
    mg_stall_query query = all->by_party[party];
    const mg_wait_record counted = from_first_round(all, wait);
    if (wait->waited_ns < query.wait.waited_ns || !mg_wait_record_is_same(&query.wait, &counted))
        query = (mg_stall_query){0};
    query.wait = counted;

    const bool stalls = !query.reported && wait->waited_ns >= all->stall_ns;
    const bool has_peer = (int)wait->peer != MG_ANY;
    if (stalls && (!has_peer || (query.outstanding ? now - query.asked_at > REPLY_TIMEOUT_NS
                                                   : query.answered))) {
        report(all, &query);
        query.reported = true;
    }
    pthread_mutex_lock(&all->lock);
    all->by_party[party] = query;
    pthread_mutex_unlock(&all->lock);
    return has_peer && !query.outstanding && now - query.asked_at >= ASKING_NS &&
           ((stalls && !query.reported) ||
            (all->timeout_ns && wait->waited_ns >= all->timeout_ns / 2));
}

void mg_stall_query_receive(mg_stall_queries *all, const mg_watchdog_msg *answer)
{
    pthread_mutex_lock(&all->lock);
    for (mg_stall_query *each = all->by_party; each < all->by_party + MG_STALLED_PARTIES; each++)
        if (each->serial == answer->serial) {
            each->theirs = answer->answer;
            each->answered = true;
            each->outstanding = false;
        }
    pthread_mutex_unlock(&all->lock);
}
