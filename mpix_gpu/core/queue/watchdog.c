/* Twenty times a second, the watchdog makes a round of the peers, the stream and the host. */
#include "core/queue/watchdog.h"

#include <stdlib.h>

#include "core/queue/stall_reply.h"
#include "util/pause.h"

#define WATCH_NS (MG_NS_PER_SECOND / 20)
/* A wait counts from this long on, and for a few rounds after it was last seen. */
#define LONG_WAIT_NS (WATCH_NS / 2)
#define FRESH_NS (4 * WATCH_NS)
#define WAIT_FLAG_CHECK_NS MG_NS_PER_SECOND
#define BLOCKED_ROUNDS (2 * MG_NS_PER_SECOND / WATCH_NS)

/* The watchdogs of the process whose streams wait. */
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
        if (each != self && (each->number != self->number || !stream_waits))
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
    return queue->context.timeout_ns && waited_ns + 2 * WATCH_NS >= queue->context.timeout_ns
               ? MG_ASK_WAIT_OR_TIME_OUT
               : MG_ASK_WAIT;
}

static void follow(mg_queue *queue, enum mg_stalled_party party, const mg_wait_record *wait,
                   uint64_t now)
{
    mg_stall_queries *all = &queue->context.queries;
    if (mg_stall_query_follow(all, party, wait, now))
        mg_stall_query_ask(all, party, mg_stall_question_for(queue, &all->by_party[party].wait),
                           now);
}

/* The stream writes its wait record only while the question stands. */
static void watch_stream(mg_queue *queue, uint64_t now)
{
    mg_watchdog *self = &queue->watchdog;
    mg_report *report = queue->context.report;
    if (!__atomic_load_n(&report->asked, __ATOMIC_ACQUIRE)) {
        mg_wait_record wait = mg_wait_record_read(&report->waiting);
        wait.waited_ns = count_wait(self, wait.waited_ns, now);
        __atomic_store_n(&report->asked, next_question(queue, wait.waited_ns), __ATOMIC_RELEASE);
        self->own_state.stream = wait;
        self->stream_seen_at = wait.waited_ns >= LONG_WAIT_NS ? now : 0;
        mg_queue *owner = mg_queue_of(mg_health_owner_of(&queue->context, &wait));
        if (wait.waited_ns)
            follow(owner, owner == queue ? MG_STREAM_WAIT : MG_SIDE_STREAM_WAIT, &wait, now);
    }
    tell_process(self, self->stream_seen_at && now - self->stream_seen_at < FRESH_NS);
}

static void watch_host(mg_queue *queue, uint64_t now)
{
    mg_watchdog *self = &queue->watchdog;
    const uint64_t launches = queue->context.counts.launches, pauses = queue->context.counts.pauses;
    if (launches != self->launches || !self->launched_at)
        self->launched_at = now;
    self->own_state.host_idle_ns = now - self->launched_at;
    self->own_state.host_waits = pauses != self->pauses;
    self->launches = launches;
    self->pauses = pauses;

    pthread_mutex_lock(&queue->context.queries.lock);
    const mg_wait_record match = queue->context.queries.match;
    self->own_state.host_matches = queue->context.queries.match_seen_at > self->watched_at;
    pthread_mutex_unlock(&queue->context.queries.lock);
    if (self->own_state.host_matches)
        follow(queue, MG_MATCH_WAIT, &match, now);
}

static uint64_t wait_flag_check_ns(const mg_queue *queue)
{
    const uint64_t limit =
        mg_min(queue->context.timeout_ns ? queue->context.timeout_ns : UINT64_MAX,
               queue->context.stall_ns);
    return mg_min(WAIT_FLAG_CHECK_NS, limit / 8);
}

/* A stream that waits for a wait flag cannot time out. So a flag that stays clear from one check to
 * the next is set, and the kernel behind it takes over the wait. */
static void watch_wait_flags(mg_queue *queue, uint64_t now, bool failed)
{
    mg_watchdog *self = &queue->watchdog;
    if (!queue->context.peers.config.has_wait_flags ||
        (!failed && now - self->wait_flags_checked_at < wait_flag_check_ns(queue)))
        return;
    self->wait_flags_checked_at = now;
    uint64_t *wait_flags = queue->context.peers.wait_flags;
    for (uint32_t i = 0; i < MG_WAIT_FLAGS; i++) {
        const uint64_t value = __atomic_load_n(&wait_flags[i], __ATOMIC_RELAXED);
        if (value != MG_WAIT_FLAG_SET && (failed || value == self->clear_wait_flags[i]))
            __atomic_store_n(&wait_flags[i], MG_WAIT_FLAG_SET, __ATOMIC_RELAXED);
        self->clear_wait_flags[i] = value;
    }
}

/* A set-up that stands still beside a waiting stream is taken to be blocked behind it. */
static int watch_setup(mg_queue *queue)
{
    mg_watchdog *self = &queue->watchdog;
    const bool stands = self->own_state.other_queue && mg_peers_setup_is_due(&queue->context.peers);
    self->blocked_rounds = stands ? self->blocked_rounds + 1 : 0;
    return self->blocked_rounds == BLOCKED_ROUNDS ? mg_peers_postpone_setup(&queue->context.peers)
                                                  : MPI_SUCCESS;
}

static void make_round(mg_queue *queue, uint64_t now)
{
    watch_clock(&queue->watchdog, now);
    int status = mg_peers_check(&queue->context.peers);
    MG_THEN(status, watch_setup(queue));
    if (status != MPI_SUCCESS)
        mg_health_fail_as(&queue->context, status, mg_message());
    mg_order_watch(&queue->order, now);
    if (!queue->context.peers.config.is_side)
        mg_unreported_watch(&queue->unreported, &queue->context);
    watch_wait_flags(queue, now, mg_health_failure(&queue->context));
    watch_stream(queue, now);
    watch_host(queue, now);
    queue->watchdog.watched_at = now;
}

/* Returns whether it has taken all. */
static bool take_messages(mg_queue *queue)
{
    mg_watchdog_msg msg;
    for (int taken = 0, peer; taken < MG_MSGS_PER_TURN; taken++) {
        if (!mg_peers_receive(&queue->context.peers, MG_LINE_WATCH, &peer, &msg, sizeof msg))
            return true;
        if (msg.kind == MG_ANSWER) {
            mg_stall_query_receive(&queue->context.queries, &msg);
        } else if (msg.kind == MG_SIGNATURE) {
            mg_order_receive(&queue->order, peer, msg.signature);
        } else {
            const mg_watchdog_msg reply = {.kind = MG_ANSWER,
                                           .serial = msg.serial,
                                           .answer =
                                               mg_stall_reply_for(queue, peer, &msg.question)};
            mg_watchdog_send(&queue->context.peers, peer, &reply);
        }
    }
    return false;
}

static uint64_t serve(void *argument)
{
    /* All queues have their rounds together, so that the thread wakes once for them. */
    static uint64_t round_at;
    mg_queue *queue = argument;
    const bool has_taken_all = take_messages(queue);
    const uint64_t now = mg_clock_ns();
    if (now - round_at >= WATCH_NS)
        round_at = now;
    if (queue->watchdog.watched_at < round_at)
        make_round(queue, now);
    return has_taken_all ? round_at + WATCH_NS - now : 0;
}

int mg_watchdog_start(mg_queue *queue)
{
    mg_watchdog *self = &queue->watchdog;
    self->client = (mg_ctrl_client){MG_LINE_WATCH, serve, .context = queue};
    self->number = queue->context.number;
    self->own_state = (mg_stall_reply){.kind = queue->context.device->identity.kind,
                                       .loads_lazily = queue->context.device->loads_lazily,
                                       .hardware_queues = queue->context.device->hardware_queues};
    if (queue->context.peers.config.has_wait_flags) {
        self->clear_wait_flags = calloc(MG_WAIT_FLAGS, sizeof *self->clear_wait_flags);
        if (!self->clear_wait_flags)
            return MG_NO_MEMORY();
    }
    return mg_peers_add_client(&queue->context.peers, &self->client);
}

void mg_watchdog_stop(mg_watchdog *self)
{
    mg_ctrl_client_remove(&self->client);
    tell_process(self, false);
    free(self->clear_wait_flags);
}
