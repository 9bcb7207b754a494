/* The state machine of a match. Apart from the last few, these functions run under the lock. */
#include "core/persistent/matcher.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/diag/wait_record.h"
#include "util/pause.h"

typedef struct mg_offer {
    TAILQ_ENTRY(mg_offer) link;
    mg_tag_node tag_node;
    mg_side side;
} mg_offer;

void mg_matcher_init(mg_matcher *matcher, mg_context *context)
{
    matcher->context = matcher->cache.context = context;
    matcher->peers = &context->peers;
    matcher->cache.lock = &matcher->lock;
    pthread_mutex_init(&matcher->lock, NULL);
    TAILQ_INIT(&matcher->queued);
    TAILQ_INIT(&matcher->accepted);
    TAILQ_INIT(&matcher->retiring);
    TAILQ_INIT(&matcher->offers);
}

static void free_pair(mg_pair *pair)
{
    mg_pair_close(pair);
    free(pair->message);
    free(pair);
}

static void destroy_pair(mg_matcher *matcher, mg_pair *pair)
{
    matcher->pairs--;
    matcher->freed_pairs -= pair->freed;
    mg_map_remove(&matcher->by_id, pair->mine.id);
    free_pair(pair);
}

mg_pair *mg_matcher_next_pair(const mg_matcher *matcher, size_t *cursor)
{
    const mg_value *found = mg_map_next(&matcher->by_id, cursor);
    return found ? found->pointer : NULL;
}

void mg_matcher_destroy(mg_matcher *matcher)
{
    if (!matcher->peers)
        return;
    mg_device *device = matcher->context->device;
    const mg_pair *retiring;
    TAILQ_FOREACH (retiring, &matcher->retiring, retire_link)
        device->ops->unmark(device, retiring->last_use);
    mg_pair *pair;
    for (size_t at = 0; (pair = mg_matcher_next_pair(matcher, &at));)
        free_pair(pair);
    for (mg_offer *offer = TAILQ_FIRST(&matcher->offers), *next; offer; offer = next) {
        next = TAILQ_NEXT(offer, link);
        free(offer);
    }
    mg_ipc_cache_destroy(&matcher->cache);
    mg_map_destroy(&matcher->by_id);
    mg_tag_table_destroy(&matcher->posted);
    mg_tag_table_destroy(&matcher->offers_by_tag);
    pthread_mutex_destroy(&matcher->lock);
}

static int tell(mg_matcher *matcher, const mg_pair *pair, enum mg_service_msg_kind kind)
{
    return mg_service_msg_send(matcher->peers, pair->step.peer, kind, pair->theirs.id, &pair->mine);
}

/* The thread's message becomes the cause, unless the pair has one already. */
static void note_error(mg_pair *pair, int error)
{
    mg_pair_close(pair);
    if (pair->mine.error)
        return;
    pair->mine.error = error;
    pair->message = strdup(mg_message());
}

static void fail(mg_matcher *matcher, mg_pair *pair, int error)
{
    if (pair->state == MG_PAIR_ACCEPTED)
        TAILQ_REMOVE(&matcher->accepted, pair, link);
    note_error(pair, error);
    pair->state = MG_PAIR_FAILED;
}

static int refuse(mg_matcher *matcher, mg_pair *pair, int error)
{
    fail(matcher, pair, error);
    return tell(matcher, pair, MG_MATCH_REFUSE);
}

static int too_small(const mg_pair *pair)
{
    const bool receives = pair->receives;
    const mg_side *sender = receives ? &pair->theirs : &pair->mine;
    return MG_FAIL(MPI_ERR_TRUNCATE,
                   "the persistent message %s rank %d with tag %d has %" PRIu64
                   " bytes, but its receive has room for %" PRIu64 ", so it would be truncated",
                   receives ? "from" : "to", pair->step.peer, sender->tag, sender->bytes,
                   receives ? pair->mine.bytes : pair->theirs.bytes);
}

static int their_error(const mg_pair *pair)
{
    if (pair->theirs.error == MPI_ERR_TRUNCATE)
        return too_small(pair);
    const mg_phrase request = mg_phrase_request(true, pair->receives, pair->step.peer,
                                                pair->receives ? pair->theirs.tag : pair->mine.tag);
    if (pair->theirs.at_limit)
        return MG_FAIL(pair->theirs.error,
                       "the peer has no room for %s: a queue can hold at most %d persistent "
                       "requests whose peers are on other nodes",
                       request.text, MG_MAX_NET_PAIRS);
    return MG_FAIL(pair->theirs.error,
                   "the peer could not get or map the memory for %s, or is at its max_peers",
                   request.text);
}

/* The receive has the sender's side in `theirs`. */
static int accept(mg_matcher *matcher, mg_pair *pair)
{
    int status = pair->theirs.bytes > pair->mine.bytes ? too_small(pair)
                 : pair->end                           ? MPI_SUCCESS
                                                       : mg_pair_open(pair, matcher->peers);
    MG_THEN(status, mg_pair_join(pair));
    if (status != MPI_SUCCESS)
        note_error(pair, status);
    if (pair->state != MG_PAIR_ACCEPTED)
        TAILQ_INSERT_TAIL(&matcher->accepted, pair, link);
    pair->state = MG_PAIR_ACCEPTED;
    return tell(matcher, pair, MG_MATCH_ACCEPT);
}

static bool wants(const mg_pair *pair, int peer, const mg_side *side)
{
    return (pair->wanted_peer == MG_ANY || pair->wanted_peer == peer) &&
           (pair->wanted_tag == MG_ANY ? side->tag > MG_HALO_TAG : pair->wanted_tag == side->tag);
}

static int take_offer(mg_matcher *matcher, mg_pair *pair, int peer, const mg_side *side)
{
    pair->step.peer = peer;
    pair->theirs = *side;
    if (!side->error)
        return accept(matcher, pair);
    fail(matcher, pair, their_error(pair));
    return MPI_SUCCESS;
}

static mg_offer *find_offer(const mg_matcher *matcher, const mg_pair *pair)
{
    if (pair->wanted_peer != MG_ANY && pair->wanted_tag != MG_ANY) {
        const mg_tag_node *first =
            mg_tag_table_first(&matcher->offers_by_tag, pair->wanted_peer, pair->wanted_tag);
        return first ? first->owner : NULL;
    }
    mg_offer *offer;
    TAILQ_FOREACH (offer, &matcher->offers, link)
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot follow TAILQ_REMOVE */
        if (wants(pair, offer->tag_node.peer, &offer->side))
            break;
    return offer;
}

static void drop_offer(mg_matcher *matcher, mg_offer *offer)
{
    mg_tag_table_remove(&matcher->offers_by_tag, &offer->tag_node);
    TAILQ_REMOVE(&matcher->offers, offer, link);
    free(offer);
}

static int search_offers(mg_matcher *matcher, mg_pair *pair)
{
    pair->state = MG_PAIR_POSTED;
    mg_offer *offer = find_offer(matcher, pair);
    if (!offer)
        return mg_tag_table_add(&matcher->posted, &pair->tag_node);
    const int status = take_offer(matcher, pair, offer->tag_node.peer, &offer->side);
    drop_offer(matcher, offer);
    return status;
}

static mg_pair *find_receive(const mg_matcher *matcher, int peer, int tag)
{
    const mg_tag_node *oldest = NULL;
    for (int wild = 0; wild < (tag > MG_HALO_TAG ? 4 : 2); wild++) {
        const mg_tag_node *first =
            mg_tag_table_first(&matcher->posted, wild & 1 ? MG_ANY : peer, wild & 2 ? MG_ANY : tag);
        if (first && (!oldest || first->age < oldest->age))
            oldest = first;
    }
    return oldest ? oldest->owner : NULL;
}

static int on_offer(mg_matcher *matcher, int peer, const mg_side *side)
{
    mg_pair *pair = find_receive(matcher, peer, side->tag);
    if (pair) {
        mg_tag_table_remove(&matcher->posted, &pair->tag_node);
        return take_offer(matcher, pair, peer, side);
    }
    mg_offer *offer = malloc(sizeof *offer);
    if (!offer)
        return MG_NO_MEMORY();
    *offer = (mg_offer){
        .tag_node = {.owner = offer, .peer = peer, .tag = side->tag, .age = ++matcher->last_age},
        .side = *side};
    TAILQ_INSERT_TAIL(&matcher->offers, offer, link);
    return mg_tag_table_add(&matcher->offers_by_tag, &offer->tag_node);
}

static int on_accept(mg_matcher *matcher, mg_pair *pair)
{
    if (pair->theirs.error)
        return refuse(matcher, pair, their_error(pair));
    pair->step.route = (uint8_t)pair->theirs.route;
    const int status = mg_pair_join(pair);
    if (status != MPI_SUCCESS)
        return refuse(matcher, pair, status);
    if (pair->step.route != pair->theirs.route)
        return tell(matcher, pair, MG_MATCH_STAGE);
    /* This comes first, so that a receiver who hears of the match from the program finds it. */
    MG_TRY(tell(matcher, pair, MG_MATCH_CONFIRM));
    pair->state = MG_PAIR_MATCHED;
    return MPI_SUCCESS;
}

/* A send was freed before it was matched. A receive that had accepted it goes on looking. */
static int on_withdrawal(mg_matcher *matcher, int peer, const mg_side *side)
{
    for (const mg_tag_node *each = mg_tag_table_first(&matcher->offers_by_tag, peer, side->tag);
         each; each = mg_tag_table_next(each)) {
        mg_offer *offer = each->owner;
        if (offer->side.id == side->id) {
            drop_offer(matcher, offer);
            return MPI_SUCCESS;
        }
    }
    mg_pair *pair;
    TAILQ_FOREACH (pair, &matcher->accepted, link)
        if (pair->step.peer == peer && pair->theirs.id == side->id)
            break;
    if (!pair)
        return MPI_SUCCESS;
    TAILQ_REMOVE(&matcher->accepted, pair, link);
    mg_pair_close(pair);
    free(pair->message);
    pair->message = NULL;
    pair->mine.error = MPI_SUCCESS;
    if (!pair->freed)
        return search_offers(matcher, pair);
    destroy_pair(matcher, pair);
    return MPI_SUCCESS;
}

/* A receive that was freed while it awaited an answer is retired when the answer is final. */
static int on_answer(mg_matcher *matcher, mg_pair *pair, const mg_service_msg *msg)
{
    int status = MPI_SUCCESS;
    if (msg->kind == MG_MATCH_CONFIRM) {
        TAILQ_REMOVE(&matcher->accepted, pair, link);
        pair->state = MG_PAIR_MATCHED;
    } else if (msg->kind == MG_MATCH_STAGE) {
        mg_pair_close(pair);
        pair->theirs.buffer.region.memory = MG_MEMORY_NONE;
        status = accept(matcher, pair);
    } else if (msg->kind == MG_MATCH_ACCEPT) {
        pair->theirs = msg->side;
        status = on_accept(matcher, pair);
    } else {
        pair->theirs = msg->side;
        fail(matcher, pair, their_error(pair));
    }
    if (pair->freed && pair->state == MG_PAIR_FAILED) {
        destroy_pair(matcher, pair);
    } else if (pair->freed && pair->state == MG_PAIR_MATCHED && status == MPI_SUCCESS) {
        pair->released = true;
        status = tell(matcher, pair, MG_MATCH_RELEASE);
    }
    return status;
}

/* The partner's buffer may be freed now. Its slices stay until this side is done too. */
static void on_release(mg_matcher *matcher, mg_pair *pair, uint64_t their_starts)
{
    pair->partner_starts = their_starts;
    pair->partner_released = true;
    /* A copy engine reads it for each start, even for one that the partner has not made. */
    mg_pair_end *end = pair->end;
    if (end && end->transport->ops->release_buffer &&
        (!end->by_copy_engine || (pair->starts <= their_starts && !pair->in_graph)))
        end->transport->ops->release_buffer(end);
    if (pair->released)
        destroy_pair(matcher, pair);
}

static int on_msg(mg_matcher *matcher, int peer, const mg_service_msg *msg)
{
    if (msg->kind >= MG_IPC_CACHE_OFFER)
        return mg_ipc_cache_receive(&matcher->cache, peer, msg);
    if (msg->kind == MG_MATCH_OFFER)
        return on_offer(matcher, peer, &msg->side);
    if (!msg->to)
        return on_withdrawal(matcher, peer, &msg->side);
    const mg_value *found = mg_map_find(&matcher->by_id, msg->to);
    if (!found) /* it crossed a withdrawal */
        return MPI_SUCCESS;
    if (msg->kind != MG_MATCH_RELEASE)
        return on_answer(matcher, found->pointer, msg);
    on_release(matcher, found->pointer, msg->side.starts);
    return MPI_SUCCESS;
}

static int begin_queued(mg_matcher *matcher, mg_pair *pair)
{
    TAILQ_REMOVE(&matcher->queued, pair, link);
    if (pair->step.role == MG_RECV) {
        pair->tag_node = (mg_tag_node){.owner = pair,
                                       .peer = pair->wanted_peer,
                                       .tag = pair->wanted_tag,
                                       .age = ++matcher->last_age};
        return search_offers(matcher, pair);
    }
    const int status = pair->end ? MPI_SUCCESS : mg_pair_open(pair, matcher->peers);
    /* One that has failed is offered too, or its receive would wait for ever. */
    if (status != MPI_SUCCESS)
        fail(matcher, pair, status);
    else
        pair->state = MG_PAIR_OFFERED;
    return tell(matcher, pair, MG_MATCH_OFFER);
}

static int release_retired(mg_matcher *matcher)
{
    const mg_report *report = matcher->context->report;
    mg_device *device = matcher->context->device;
    for (mg_pair *pair = TAILQ_FIRST(&matcher->retiring), *next; pair; pair = next) {
        bool passed;
        MG_TRY(device->ops->has_passed(device, pair->last_use, &passed));
        bool (*finish)(mg_pair_end *) = pair->end->transport->ops->finish_pair;
        if (!passed || (finish && !mg_report_has_failure(report) && !finish(pair->end)))
            break;
        next = TAILQ_NEXT(pair, retire_link);
        TAILQ_REMOVE(&matcher->retiring, pair, retire_link);
        device->ops->unmark(device, pair->last_use);
        /* After a failure, the peer's stream may still be using this side's memory. */
        if (mg_report_has_failure(report))
            continue;
        pair->released = true;
        pair->mine.starts = pair->starts;
        MG_TRY(tell(matcher, pair, MG_MATCH_RELEASE));
        if (pair->partner_released)
            destroy_pair(matcher, pair);
    }
    return MPI_SUCCESS;
}

/* Releases go first, so that a peer drops the old buffers before it hears of new ones. New matches
 * go last, so that none takes an offer that had been withdrawn by the time of its match call. */
static int advance(mg_matcher *matcher, uint64_t most_msgs, bool *has_more)
{
    MG_TRY(release_retired(matcher));
    mg_service_msg msg;
    for (int peer; mg_peers_receive(matcher->peers, MG_LINE_SERVICE, &peer, &msg, sizeof msg);) {
        MG_TRY(on_msg(matcher, peer, &msg));
        *has_more = --most_msgs == 0;
        if (*has_more)
            return MPI_SUCCESS;
    }
    while (!TAILQ_EMPTY(&matcher->queued))
        MG_TRY(begin_queued(matcher, TAILQ_FIRST(&matcher->queued)));
    return MPI_SUCCESS;
}

static bool lock_and_advance(mg_matcher *matcher, uint64_t most_msgs)
{
    bool busy = false;
    pthread_mutex_lock(&matcher->lock);
    const int status = advance(matcher, most_msgs, &busy);
    busy |= !TAILQ_EMPTY(&matcher->retiring);
    pthread_mutex_unlock(&matcher->lock);
    if (status != MPI_SUCCESS)
        mg_health_fail(matcher->context, mg_message());
    return busy;
}

bool mg_matcher_advance(mg_matcher *matcher)
{
    return lock_and_advance(matcher, UINT64_MAX);
}

bool mg_matcher_serve(mg_matcher *matcher)
{
    return lock_and_advance(matcher, MG_MSGS_PER_TURN);
}

/* A freed inter-node pair keeps its signals until the peer has freed its side too. That may never
 * happen, so this waits only while such pairs go on ending. */
static void await_free_net_pair(mg_matcher *matcher)
{
    uint64_t freed = 0, since = 0;
    for (uint32_t polls = 0; matcher->peers->net && matcher->pairs >= MG_MAX_NET_PAIRS; polls++) {
        if (freed != matcher->freed_pairs) {
            freed = matcher->freed_pairs;
            since = mg_clock_ns();
        }
        if (!freed || freed == matcher->stuck_pairs || mg_clock_ns() - since > MG_LAST_MESSAGE_NS) {
            matcher->stuck_pairs = freed;
            return;
        }
        mg_device_pause(matcher->context->device, polls);
    }
}

int mg_matcher_create_pair(mg_matcher *matcher, const mg_step *step, const mg_remote *buffer,
                           uint64_t slice_bytes, mg_pair_usage usage, mg_pair **pair)
{
    await_free_net_pair(matcher);
    mg_pair *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    self->step = *step;
    self->receives = step->role == MG_RECV;
    self->wanted_peer = step->peer;
    self->wanted_tag = step->tag;
    self->mine = (mg_side){.id = ++matcher->last_id,
                           .bytes = step->bytes,
                           .slice_bytes = slice_bytes,
                           .tag = step->tag,
                           .ready = step->role == MG_READY_SEND,
                           .usage = usage,
                           .buffer_address = step->layout ? NULL : step->buffer};
    if (buffer)
        self->mine.buffer = *buffer;
    pthread_mutex_lock(&matcher->lock);
    mg_transport *transport = matcher->peers->by_rank[step->peer];
    int status = transport->ops->route(transport, &self->step, false);
    MG_THEN(status, mg_map_add(&matcher->by_id, self->mine.id, (mg_value){.pointer = self}));
    matcher->pairs += status == MPI_SUCCESS;
    pthread_mutex_unlock(&matcher->lock);
    if (status == MPI_SUCCESS)
        *pair = self;
    else
        free(self);
    return status;
}

int mg_matcher_open_early(mg_matcher *matcher, mg_pair *pair, mg_step *step)
{
    pthread_mutex_lock(&matcher->lock);
    pair->theirs = (mg_side){.bytes = pair->mine.bytes, .tag = pair->mine.tag};
    const int status = mg_pair_open(pair, matcher->peers);
    *step = pair->step;
    pthread_mutex_unlock(&matcher->lock);
    if (status == MPI_SUCCESS)
        mg_matcher_begin(matcher, 1, &pair);
    return status;
}

void mg_matcher_begin(mg_matcher *matcher, size_t count, mg_pair *const pairs[])
{
    mg_peers_make_room(matcher->peers);
    for (size_t i = 0; i < count; i++) {
        if (!pairs[i] || pairs[i]->state != MG_PAIR_IDLE)
            continue;
        pthread_mutex_lock(&matcher->lock);
        pairs[i]->state = MG_PAIR_QUEUED;
        TAILQ_INSERT_TAIL(&matcher->queued, pairs[i], link);
        pthread_mutex_unlock(&matcher->lock);
    }
    mg_peers_wake(matcher->peers, MG_LINE_SERVICE);
}

static int retire(mg_matcher *matcher, mg_pair *pair)
{
    int status = MPI_SUCCESS;
    pair->freed = true;
    matcher->freed_pairs++;
    if (pair->state == MG_PAIR_MATCHED) {
        TAILQ_INSERT_TAIL(&matcher->retiring, pair, retire_link);
        return MPI_SUCCESS;
    }
    if (pair->state == MG_PAIR_ACCEPTED)
        return MPI_SUCCESS;
    if (pair->state == MG_PAIR_QUEUED)
        TAILQ_REMOVE(&matcher->queued, pair, link);
    mg_tag_table_remove(&matcher->posted, &pair->tag_node);
    if (pair->state == MG_PAIR_OFFERED) {
        pair->theirs.id = 0;
        status = tell(matcher, pair, MG_MATCH_RELEASE);
    }
    destroy_pair(matcher, pair);
    return status;
}

int mg_matcher_retire(mg_matcher *matcher, mg_pair *pair)
{
    /* Outside the lock: recording may block while the driver's queue is full. */
    mg_device *device = matcher->context->device;
    mg_marker last_use = {0};
    MG_TRY(device->ops->mark(device, &last_use));
    pthread_mutex_lock(&matcher->lock);
    const bool matched = pair->state == MG_PAIR_MATCHED;
    pair->last_use = last_use;
    const int status = retire(matcher, pair);
    pthread_mutex_unlock(&matcher->lock);
    if (!matched)
        device->ops->unmark(device, last_use);
    mg_peers_wake(matcher->peers, MG_LINE_SERVICE);
    return status;
}
