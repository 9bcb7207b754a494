#include "core/watch/inquiry.h"

#include "core/watch/testimony.h"
#include "device/wrap.h"
#include "util/log.h"
#include "util/pause.h"

#define ASKING_NS (MG_NS_PER_SECOND / 10)
#define PATIENCE_NS (2 * MG_NS_PER_SECOND)

/* With a pair's round as the number of its starts. */
static mg_incident from_first_round(const mg_queue *queue, const mg_incident *wait)
{
    mg_incident counted = *wait;
    if (wait->lanes && queue->peers.terms.wraps && wait->number > MG_WRAP_ROUND)
        counted.number -= MG_WRAP_ROUND;
    return counted;
}

static mg_sentence find_cause(const mg_queue *queue, const mg_inquiry *inquiry,
                              const mg_incident *wait)
{
    if (inquiry && inquiry->outstanding && mg_clock_ns() - inquiry->asked_at > PATIENCE_NS) {
        mg_sentence silence;
        snprintf(silence.text, sizeof silence.text,
                 "rank %d does not answer: its process is stopped, or the network is cut",
                 (int)wait->peer);
        return silence;
    }
    return mg_diagnose_cause(wait, queue->peers.terms.rank,
                             inquiry && inquiry->answered ? &inquiry->theirs : NULL);
}

mg_sentence mg_inquiry_cause(mg_queue *queue, const mg_incident *wait)
{
    mg_watchdog *watchdog = &queue->watchdog;
    const mg_incident counted = from_first_round(queue, wait);
    const mg_inquiry *inquiry =
        &watchdog->inquiries[mg_incident_is_match(wait) ? MG_MATCH_WAIT : MG_STREAM_WAIT];
    pthread_mutex_lock(&watchdog->lock);
    const mg_sentence cause =
        find_cause(queue, mg_incident_is_same(&inquiry->wait, &counted) ? inquiry : NULL, &counted);
    pthread_mutex_unlock(&watchdog->lock);
    return cause;
}

static void report(const mg_queue *queue, const mg_inquiry *inquiry)
{
    const mg_incident *wait = &inquiry->wait;
    char peer[sizeof(mg_sentence) + 32] = "";
    if (inquiry->answered)
        snprintf(peer, sizeof peer, "\n    rank %d: %s", (int)wait->peer,
                 mg_diagnose_peer(wait, &inquiry->theirs).text);
    mg_log(MG_LOG_WARN,
           "stall: %s has waited %.1f s %s %s\n    rank %d (this one): %s%s\n    likely cause: "
           "%s\n    It goes on waiting%s.",
           queue->name, (double)wait->waited_ns / 1e9,
           mg_incident_is_match(wait) ? "while matching" : "in", mg_phrase_incident(wait).text,
           queue->peers.terms.rank, mg_diagnose_own_side(wait).text, peer,
           find_cause(queue, inquiry, wait).text,
           queue->timeout_ns ? " until MPIX_GPU_TIMEOUT"
                             : "; set MPIX_GPU_TIMEOUT to make that an error");
}

static void ask(mg_queue *queue, mg_inquiry *inquiry, uint64_t now)
{
    const mg_call call = {.kind = MG_QUESTION,
                          .serial = ++queue->watchdog.questions,
                          .question = mg_testimony_ask(queue, &inquiry->wait)};
    inquiry->serial = call.serial;
    inquiry->asked_at = now;
    inquiry->outstanding = true;
    mg_hotline_send(&queue->watchdog.hotline, (int)inquiry->wait.peer, &call);
}

void mg_inquiry_follow(mg_queue *queue, enum mg_waiter waiter, const mg_incident *wait,
                       uint64_t now)
{
    mg_watchdog *watchdog = &queue->watchdog;
    mg_inquiry inquiry = watchdog->inquiries[waiter];
    const mg_incident counted = from_first_round(queue, wait);
    if (wait->waited_ns < inquiry.wait.waited_ns || !mg_incident_is_same(&inquiry.wait, &counted))
        inquiry = (mg_inquiry){0};
    inquiry.wait = counted;

    const bool stalls = !inquiry.reported && wait->waited_ns >= queue->stall_ns;
    const bool has_peer = (int)wait->peer != MG_ANY;
    if (stalls && (!has_peer || (inquiry.outstanding ? now - inquiry.asked_at > PATIENCE_NS
                                                     : inquiry.answered))) {
        report(queue, &inquiry);
        inquiry.reported = true;
    } else if (has_peer && !inquiry.outstanding && now - inquiry.asked_at >= ASKING_NS &&
               (stalls || (queue->timeout_ns && wait->waited_ns >= queue->timeout_ns / 2))) {
        ask(queue, &inquiry, now);
    }
    pthread_mutex_lock(&watchdog->lock);
    watchdog->inquiries[waiter] = inquiry;
    pthread_mutex_unlock(&watchdog->lock);
}

void mg_inquiry_hear(mg_queue *queue, const mg_call *answer)
{
    mg_watchdog *watchdog = &queue->watchdog;
    pthread_mutex_lock(&watchdog->lock);
    for (mg_inquiry *each = watchdog->inquiries; each < watchdog->inquiries + MG_WAITERS; each++)
        if (each->serial == answer->serial) {
            each->theirs = answer->answer;
            each->answered = true;
            each->outstanding = false;
        }
    pthread_mutex_unlock(&watchdog->lock);
}
