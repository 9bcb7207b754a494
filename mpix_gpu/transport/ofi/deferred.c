/* Queues triggered operations as trigger slots allow, and frees them at their completions. */
#include "transport/ofi/deferred.h"

#include <stdio.h>
#include <stdlib.h>

/* The sequence numbers that the stream will release together. */
typedef struct mg_batch {
    mg_send_queue *sq; /* its chain's first; null once a member has been closed */
    uint64_t first, end;
    STAILQ_ENTRY(mg_batch) link;
    uint64_t bytes[]; /* by member of the chain; 0 for the most */
} mg_batch;

void mg_deferred_init(mg_deferred *self, mg_ofi_status *status, const mg_ofi_memory *memory)
{
    *self = (mg_deferred){status, memory, .lock = PTHREAD_MUTEX_INITIALIZER};
    STAILQ_INIT(&self->backlog);
    TAILQ_INIT(&self->spares);
    TAILQ_INIT(&self->unsubmitted);
}

void mg_deferred_destroy(mg_deferred *self)
{
    for (mg_batch *first; (first = STAILQ_FIRST(&self->backlog)); free(first))
        STAILQ_REMOVE_HEAD(&self->backlog, link);
    for (mg_triggered_op *each = TAILQ_FIRST(&self->spares), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        free(each);
    }
    mg_map_destroy(&self->groups);
}

static void drop_if_empty(mg_deferred *self, mg_chain *chain, uint32_t group)
{
    if (!chain || !LIST_EMPTY(&chain->members))
        return;
    if (group && mg_map_find(&self->groups, group))
        mg_map_remove(&self->groups, group);
    mg_chain_destroy(chain);
}

int mg_deferred_attach(mg_deferred *self, mg_send_queue *sq)
{
    const mg_value *known = sq->group ? mg_map_find(&self->groups, sq->group) : NULL;
    mg_chain *chain = known ? known->pointer : NULL;
    int status = known ? MPI_SUCCESS : mg_chain_create(self->memory, &chain);
    if (sq->group && !known)
        MG_THEN(status, mg_map_add(&self->groups, sq->group, (mg_value){.pointer = chain}));
    pthread_mutex_lock(&self->lock);
    MG_THEN(status, mg_chain_join(chain, sq));
    pthread_mutex_unlock(&self->lock);
    drop_if_empty(self, chain, sq->group);
    return status;
}

void mg_deferred_detach(mg_deferred *self, mg_send_queue *sq)
{
    mg_chain *chain = sq->chain;
    if (!chain)
        return;
    pthread_mutex_lock(&self->lock);
    for (mg_batch *each = STAILQ_FIRST(&self->backlog); each; each = STAILQ_NEXT(each, link))
        each->sq = each->sq && each->sq->chain == chain ? NULL : each->sq;
    /* A CTS that a failed peer still had in flight may have been counted, and not been seen. */
    chain->failed |= sq->cts && self->status->broadcast_state & (MG_FAILED | MG_BROKEN);
    mg_chain_leave(chain, sq);
    pthread_mutex_unlock(&self->lock);
    drop_if_empty(self, chain, sq->group);
}

static void complete(mg_deferred *self, mg_triggered_op *op, const char *error)
{
    if (error) {
        char cause[MG_MESSAGE_BYTES / 2];
        snprintf(cause, sizeof cause, "a deferred entry has failed (%s)", error);
        op->chain->failed = true;
        mg_ofi_network_error(self->status, op->peer, cause);
    }
    mg_slots_give(self->memory->endpoint->nic, 1, op->speculative);
    self->slots_held--;
    TAILQ_REMOVE(&op->chain->ops, op, link);
    TAILQ_INSERT_HEAD(&self->spares, op, link);
    self->spare_count++;
}

void mg_deferred_complete(mg_deferred *self, void *context, const char *error)
{
    mg_triggered_op *op = context;
    pthread_mutex_lock(&self->lock);
    complete(self, op, error);
    pthread_mutex_unlock(&self->lock);
}

static int submit_all(void *argument)
{
    mg_deferred *self = argument;
    struct fid *domain = &self->memory->endpoint->nic->domain->fid;
    for (mg_triggered_op *op; (op = TAILQ_FIRST(&self->unsubmitted));) {
        const int result = fi_control(domain, FI_QUEUE_WORK, &op->work);
        if (result == -FI_EAGAIN || result == -FI_ENOSPC)
            break;
        TAILQ_REMOVE(&self->unsubmitted, op, submit_link);
        if (result)
            complete(self, op, mg_libfabric.strerror(-result));
        else
            atomic_fetch_add_explicit(&self->queued, 1, memory_order_relaxed);
    }
    return MPI_SUCCESS;
}

/* cxi asks the GPU's driver about the source of each write, so the device must be current. Returns
 * whether no operation is left. */
static bool submit(mg_deferred *self)
{
    mg_device *device = self->memory->device;
    if (!self->memory->hmem)
        submit_all(self);
    else if (!TAILQ_EMPTY(&self->unsubmitted))
        mg_ofi_fail_on_error(self->status, device->ops->within(device, submit_all, self));
    return TAILQ_EMPTY(&self->unsubmitted);
}

static bool reserve_spares(mg_deferred *self, uint32_t count)
{
    for (mg_triggered_op *op; self->spare_count < count && (op = malloc(sizeof *op));
         self->spare_count++)
        TAILQ_INSERT_HEAD(&self->spares, op, link);
    return self->spare_count >= count;
}

/* Queues all that the chain's next count releases. Returns false if it cannot do so now. */
static bool extend(mg_deferred *self, mg_chain *chain, uint64_t limit, const uint64_t bytes[],
                   bool speculative)
{
    mg_nic *nic = self->memory->endpoint->nic;
    const uint32_t count = chain->round_size;
    /* Each operation also holds a place in the transmit queue; half are left to the proxy. */
    if (!mg_chain_can_extend(chain) || self->status->failure_class ||
        self->slots_held + count > nic->info->tx_attr->size / 2 || !submit(self) ||
        !reserve_spares(self, count) || !mg_slots_take(nic, count, speculative))
        return false;
    self->slots_held += count;
    self->spare_count -= count;
    for (mg_triggered_op *op = mg_chain_extend(chain, limit, bytes, &self->spares); op;
         op = TAILQ_NEXT(op, link)) {
        op->speculative = speculative;
        TAILQ_INSERT_TAIL(&self->unsubmitted, op, submit_link);
    }
    submit(self);
    return true;
}

/* A FIFO's work request must not start in an earlier message, which would then be delayed. Exact
 * ones count as speculative, since a failure abandons them. */
static bool queue_batch(mg_deferred *self, const mg_batch *batch)
{
    mg_send_queue *sq = batch->sq;
    while (sq && sq->issued < batch->end)
        if ((sq->kind == MG_SEND_QUEUE_FIFO && sq->issued < batch->first) ||
            !extend(self, sq->chain, batch->end, sq->issued < batch->first ? NULL : batch->bytes,
                    sq->is_exact))
            return false;
    return true;
}

static void queue_backlog(mg_deferred *self)
{
    for (mg_batch *first; (first = STAILQ_FIRST(&self->backlog)) && queue_batch(self, first);) {
        STAILQ_REMOVE_HEAD(&self->backlog, link);
        free(first);
    }
}

/* Returns whether it has queued anything. The backlog has priority. */
static bool speculate_once(mg_deferred *self, mg_send_queue *sq)
{
    return STAILQ_EMPTY(&self->backlog) && sq->issued < sq->speculate_until &&
           sq->issued < mg_send_queue_reached(sq) + sq->speculate_ahead &&
           extend(self, sq->chain, sq->speculate_until, NULL, true);
}

static bool stands_for_chain(const mg_send_queue *sq)
{
    return sq->chain && LIST_FIRST(&sq->chain->members) == sq;
}

static void add_batch(mg_deferred *self, const mg_chain *chain)
{
    mg_send_queue *sq = LIST_FIRST(&chain->members), *member;
    /* The replays of a graph release sequence numbers that no call has announced, so these may be
     * another call's. */
    const bool is_replayed = sq->speculate_until || sq->is_exact;
    const uint64_t first =
        is_replayed ? mg_max(sq->expected, mg_send_queue_reached(sq)) : sq->expected;
    sq->expected = first + sq->announced_seqs;
    /* If there is no memory for the batch, the proxy will post its work requests. */
    mg_batch *batch = malloc(sizeof *batch + chain->member_count * sizeof *batch->bytes);
    if (!batch)
        return;
    *batch = (mg_batch){sq, first, sq->expected, {NULL}};
    uint64_t *bytes = batch->bytes;
    LIST_FOREACH (member, &chain->members, chain_link)
        *bytes++ = is_replayed ? 0 : member->announced_bytes;
    STAILQ_INSERT_TAIL(&self->backlog, batch, link);
}

void mg_deferred_expect(mg_deferred *self, mg_send_queue *sq, uint64_t seqs, uint64_t bytes)
{
    mg_chain *chain = sq->chain;
    sq->announced_seqs = seqs;
    sq->announced_bytes = bytes;
    if (!chain || ++chain->announced < chain->member_count)
        return;
    chain->announced = 0;
    pthread_mutex_lock(&self->lock);
    add_batch(self, chain);
    queue_backlog(self);
    if (!(STAILQ_EMPTY(&self->backlog) && TAILQ_EMPTY(&self->unsubmitted)) && !self->needs_refill)
        self->needs_refill = true;
    pthread_mutex_unlock(&self->lock);
}

void mg_deferred_speculate(mg_deferred *self, mg_send_queue *sq, uint64_t limit, uint64_t ahead)
{
    if (!stands_for_chain(sq) || sq->is_exact || limit <= sq->speculate_until)
        return;
    pthread_mutex_lock(&self->lock);
    sq->speculate_until = limit;
    sq->speculate_ahead = ahead;
    /* A graph's send queues have no limit. The refill serves them in turn, so all get slots. */
    while (limit != UINT64_MAX && speculate_once(self, sq))
        continue;
    self->needs_refill = true;
    pthread_mutex_unlock(&self->lock);
}

void mg_deferred_refill(mg_deferred *self, const struct mg_send_queue_list *all)
{
    pthread_mutex_lock(&self->lock);
    submit(self);
    queue_backlog(self);
    bool speculates = false;
    for (bool more = true; more;) {
        mg_send_queue *sq;
        more = speculates = false;
        LIST_FOREACH (sq, all, link) {
            more |= speculate_once(self, sq);
            speculates |= sq->issued < sq->speculate_until;
        }
    }
    self->needs_refill =
        speculates || !STAILQ_EMPTY(&self->backlog) || !TAILQ_EMPTY(&self->unsubmitted);
    pthread_mutex_unlock(&self->lock);
}

static bool has_released_op(const mg_send_queue *sq)
{
    const mg_triggered_op *first = TAILQ_FIRST(&sq->chain->ops);
    return first && first->count <= mg_send_queue_released(sq);
}

bool mg_deferred_advance(mg_deferred *self, const mg_send_queue *sq, bool *again)
{
    mg_chain *chain = sq->chain;
    *again = false;
    if (!chain || (chain->doorbell && !sq->closing) || sq->is_exact)
        return false;
    pthread_mutex_lock(&self->lock);
    const uint32_t finished = chain->finished ? mg_chain_count_finished(chain) : 0;
    for (uint32_t i = 0; i < finished; i++)
        complete(self, TAILQ_FIRST(&chain->ops), NULL);
    const bool relays = mg_chain_relay(chain);
    *again = has_released_op(sq);
    pthread_mutex_unlock(&self->lock);
    return finished || relays;
}

bool mg_deferred_drain(mg_deferred *self, mg_send_queue *sq)
{
    mg_chain *chain = sq->chain;
    pthread_mutex_lock(&self->lock);
    chain->draining = true;
    const bool drained =
        chain->failed || (sq->is_exact ? !has_released_op(sq) : TAILQ_EMPTY(&chain->ops));
    pthread_mutex_unlock(&self->lock);
    return drained;
}
