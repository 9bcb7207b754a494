#include "core/queue/watchdog.h"

#include <stdlib.h>

#include "core/queue/stall_reply.h"
#include "util/pause.h"
#include "util/thread.h"

#define WATCH_NS (MG_NS_PER_SECOND / 20)
#define BUSY_NS UINT64_C(500000)
/* A wait counts from this long on, and for a few rounds after it was last seen. */
#define LONG_WAIT_NS (WATCH_NS / 2)
#define FRESH_NS (4 * WATCH_NS)
#define WAIT_FLAG_CHECK_NS MG_NS_PER_SECOND

/* Those of the process whose streams wait. */
static LIST_HEAD(, mg_watchdog) waiting;
static pthread_mutex_t waiting_lock = PTHREAD_MUTEX_INITIALIZER;

static void tell_process(mg_watchdog *self, bool stream_waits)
{
    const mg_watchdog *each;
    pthread_mutex_lock(&waiting_lock);
    if (stream_waits && !self->own_state.stream_waits)
        LIST_INSERT_HEAD(&waiting, self, waiting);
    if (!stream_waits && self->own_state.stream_waits)
        LIST_REMOVE(self, waiting);
    self->own_state.stream_waits = stream_waits;
    self->own_state.other_queue = 0;
    LIST_FOREACH (each, &waiting, waiting)
        if (each != self)
            self->own_state.other_queue = each->number;
    pthread_mutex_unlock(&waiting_lock);
}

/* A long gap between two rounds is a suspension of the job. Those within one wait add up. */
static void watch_clock(mg_watchdog *self, uint64_t now)
{
    const uint64_t gap_ns = self->watched_at ? now - self->watched_at : 0;
    if (gap_ns <= MG_LONGEST_GAP_NS)
        return;
    if (self->watched_at - self->resumed_at > self->own_state.stream.waited_ns)
        self->suspended_ns = 0;
    self->suspended_ns += gap_ns - MG_LONGEST_GAP_NS;
    self->resumed_at = now;
}

/* The stream's figure for a wait includes the suspensions, if the wait began before the last. */
static uint64_t count_wait(const mg_watchdog *self, uint64_t by_stream_ns, uint64_t now)
{
    const bool spans = by_stream_ns > now - self->resumed_at;
    return by_stream_ns - (spans ? mg_min(self->suspended_ns, by_stream_ns) : 0);
}

/* The stream's last answer is a round old, and its next may be a round late. */
static enum mg_question next_question(const mg_queue *queue, uint64_t waited_ns)
{
    return queue->timeout_ns && waited_ns + 2 * WATCH_NS >= queue->timeout_ns
               ? MG_ASK_WAIT_OR_TIME_OUT
               : MG_ASK_WAIT;
}

/* The stream writes its incident only while the question stands. */
static void watch_stream(mg_queue *queue, uint64_t now)
{
    mg_watchdog *self = &queue->watchdog;
    mg_report *report = mg_queue_report(queue);
    if (!__atomic_load_n(&report->asked, __ATOMIC_ACQUIRE)) {
        mg_wait_record wait = mg_wait_record_read(&report->waiting);
        wait.waited_ns = count_wait(self, wait.waited_ns, now);
        __atomic_store_n(&report->asked, next_question(queue, wait.waited_ns), __ATOMIC_RELEASE);
        self->own_state.stream = wait;
        self->stream_seen_at = wait.waited_ns >= LONG_WAIT_NS ? now : 0;
        if (wait.waited_ns)
            mg_stall_query_follow(queue, MG_STREAM_WAIT, &wait, now);
    }
    tell_process(self, self->stream_seen_at && now - self->stream_seen_at < FRESH_NS);
}

void mg_watchdog_note_match(mg_watchdog *watchdog, const mg_wait_record *wait)
{
    pthread_mutex_lock(&watchdog->lock);
    watchdog->match = *wait;
    watchdog->match_seen_at = mg_clock_ns();
    pthread_mutex_unlock(&watchdog->lock);
}

static void watch_host(mg_queue *queue, uint64_t now)
{
    mg_watchdog *self = &queue->watchdog;
    const uint64_t launches = queue->counts.launches, pauses = queue->counts.pauses;
    if (launches != self->launches || !self->launched_at)
        self->launched_at = now;
    self->own_state.host_idle_ns = now - self->launched_at;
    self->own_state.host_waits = pauses != self->pauses;
    self->launches = launches;
    self->pauses = pauses;

    pthread_mutex_lock(&self->lock);
    const mg_wait_record match = self->match;
    self->own_state.host_matches = self->match_seen_at > self->watched_at;
    pthread_mutex_unlock(&self->lock);
    if (self->own_state.host_matches)
        mg_stall_query_follow(queue, MG_MATCH_WAIT, &match, now);
}

static uint64_t wait_flag_check_ns(const mg_queue *queue)
{
    const uint64_t limit =
        mg_min(queue->timeout_ns ? queue->timeout_ns : UINT64_MAX, queue->stall_ns);
    return mg_min(WAIT_FLAG_CHECK_NS, limit / 8);
}

/* A stream that waits for a bell cannot time out. So a bell that stays silent from one check to the
 * next is rung, and the kernel behind it takes over the wait. */
static void watch_wait_flags(mg_queue *queue, uint64_t now, bool failed)
{
    mg_watchdog *self = &queue->watchdog;
    if (!queue->peers.config.has_wait_flags ||
        (!failed && now - self->wait_flags_checked_at < wait_flag_check_ns(queue)))
        return;
    self->wait_flags_checked_at = now;
    uint64_t *wait_flags =
        (uint64_t *)queue->peers.node.peers[queue->peers.node.rank].wait_flags.host;
    for (uint32_t i = 0; i < MG_WAIT_FLAGS; i++) {
        const uint64_t value = __atomic_load_n(&wait_flags[i], __ATOMIC_RELAXED);
        if (value != MG_WAIT_FLAG_SET && (failed || value == self->clear_wait_flags[i]))
            __atomic_store_n(&wait_flags[i], MG_WAIT_FLAG_SET, __ATOMIC_RELAXED);
        self->clear_wait_flags[i] = value;
    }
}

static void make_round(mg_queue *queue, uint64_t now)
{
    watch_clock(&queue->watchdog, now);
    const int status = mg_peers_check(&queue->peers);
    if (status != MPI_SUCCESS)
        mg_health_fail_as(queue, status, mg_message());
    mg_order_watch(queue, now);
    mg_unreported_watch(queue);
    watch_wait_flags(queue, now, mg_health_failure(queue));
    watch_stream(queue, now);
    watch_host(queue, now);
    queue->watchdog.watched_at = now;
}

static void take_calls(mg_queue *queue)
{
    mg_watchdog_channel *channel = &queue->watchdog.channel;
    mg_watchdog_msg call;
    for (int peer; mg_watchdog_channel_receive(channel, &peer, &call);) {
        if (call.kind == MG_ANSWER) {
            mg_stall_query_receive(queue, &call);
        } else if (call.kind == MG_SIGNATURE) {
            mg_order_receive(queue, peer, call.signature);
        } else {
            const mg_watchdog_msg reply = {.kind = MG_ANSWER,
                                           .serial = call.serial,
                                           .answer =
                                               mg_stall_reply_for(queue, peer, &call.question)};
            mg_watchdog_channel_send(channel, peer, &reply);
        }
    }
}

static void *watch(void *argument)
{
    mg_queue *queue = argument;
    mg_watchdog *self = &queue->watchdog;
    mg_mailbox *mailbox = queue->peers.node.mailbox;
    for (;;) {
        const uint32_t wakeups = mg_mailbox_wakeups(mailbox, MG_LINE_WATCH);
        if (self->stopping)
            break;
        take_calls(queue);
        const uint64_t now = mg_clock_ns();
        if (now - self->watched_at >= WATCH_NS)
            make_round(queue, now);
        mg_mailbox_sleep(mailbox, MG_LINE_WATCH, wakeups,
                         mg_watchdog_channel_flush(&self->channel)
                             ? self->watched_at + WATCH_NS - now
                             : BUSY_NS);
    }
    tell_process(self, false);
    return NULL;
}

int mg_watchdog_start(mg_queue *queue)
{
    mg_watchdog *self = &queue->watchdog;
    self->channel.peers = &queue->peers;
    pthread_mutex_init(&self->channel.lock, NULL);
    pthread_mutex_init(&self->lock, NULL);
    self->number = queue->number;
    self->own_state = (mg_stall_reply){.kind = queue->device->identity.kind,
                                       .loads_lazily = queue->device->loads_lazily,
                                       .hardware_queues = queue->device->hardware_queues};
    if (queue->peers.config.has_wait_flags) {
        self->clear_wait_flags = calloc(MG_WAIT_FLAGS, sizeof *self->clear_wait_flags);
        if (!self->clear_wait_flags)
            return MG_NO_MEMORY();
    }
    MG_TRY(mg_thread_start(&self->thread, "mpix-gpu-watch", watch, queue));
    self->running = true;
    return MPI_SUCCESS;
}

void mg_watchdog_stop(mg_queue *queue)
{
    mg_watchdog *self = &queue->watchdog;
    if (!self->running)
        return;
    self->stopping = true;
    mg_mailbox_wake(queue->peers.node.mailbox, MG_LINE_WATCH);
    pthread_join(self->thread, NULL);
}

void mg_watchdog_destroy(mg_watchdog *watchdog)
{
    if (!watchdog->channel.peers)
        return;
    pthread_mutex_destroy(&watchdog->channel.lock);
    pthread_mutex_destroy(&watchdog->lock);
    free(watchdog->clear_wait_flags);
}
