/* Queues triggered operations as trigger slots allow, and follows their counters. */
#include "transport/ofi/deferred.h"

#include <stdlib.h>

#define ERROR_CHECK_NS UINT64_C(10000000)

/* A counter says how many work requests have finished, but not which. So their memory is reused
 * only once all released ones have finished. Until then, a chain holds at most this many. */
enum { MAX_RETIRED = 1024 };

enum { TRIGGER, FINISHED, DELIVERED, COUNTERS = DELIVERED + 2 };

/* libfabric may use this memory until the work request has finished. */
typedef struct mg_deferred_wr {
    struct fi_deferred_work write, signal;
    mg_wr_args args;
    uint64_t threshold;
    bool speculative;
    STAILQ_ENTRY(mg_deferred_wr) link;
    SLIST_ENTRY(mg_deferred_wr) free_link;
} mg_deferred_wr;

typedef struct mg_chain {
    mg_counter *counters[COUNTERS];
    uint32_t wr_slots; /* of each work request: 2 for a write with a signal, otherwise 1 */
    struct mg_chain *next_leaked;
    /* The lock of mg_deferred guards changes to these. */
    STAILQ_HEAD(, mg_deferred_wr) queued, retired;
    uint32_t retired_count;
    uint64_t completions[COUNTERS]; /* that each counter will have seen in the end */
    uint64_t last_threshold;
    _Atomic uint64_t first_threshold; /* among the queued, or UINT64_MAX */
    _Atomic uint64_t drain_to;
    bool draining;
    /* Only the progress thread changes these. */
    uint64_t relayed; /* what the host has added to the trigger counter */
    uint64_t finished, checked_at;
    atomic_bool failed;
} mg_chain;

/* The sequence numbers that the stream will release together. */
typedef struct mg_batch {
    mg_send_queue *sq; /* null if that has been closed */
    uint64_t first, end;
    STAILQ_ENTRY(mg_batch) link;
} mg_batch;

int mg_chain_open(mg_deferred *self, mg_send_queue *sq, uint64_t **doorbell)
{
    mg_chain *chain = sq->chain = calloc(1, sizeof *chain);
    if (!chain)
        return MG_NO_MEMORY();
    STAILQ_INIT(&chain->queued);
    STAILQ_INIT(&chain->retired);
    chain->first_threshold = UINT64_MAX;
    chain->wr_slots = sq->signals ? 2 : 1;
    const int buffers = sq->kind == MG_SEND_QUEUE_FIFO ? 1 : 2;
    for (int i = 0; i < DELIVERED + (sq->signals ? buffers : 0); i++) {
        const int status = mg_counter_take(self->memory->endpoint->nic, &chain->counters[i]);
        if (status != MPI_SUCCESS) {
            mg_chain_close(self, sq);
            return status;
        }
    }
    mg_counter *trigger = chain->counters[TRIGGER];
    mg_device *device = self->memory->device;
    if (!trigger->doorbell)
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION, "the provider's counters have no doorbell");
    MG_TRY(device->ops->map_doorbell(device, trigger->doorbell, doorbell));
    trigger->follows = sq->released;
    trigger->origin = sq->origin;
    return MPI_SUCCESS;
}

void mg_chain_close(mg_deferred *self, mg_send_queue *sq)
{
    static mg_chain *_Atomic leaked; /* keeps them reachable, for leak checkers */
    mg_chain *chain = sq->chain;
    if (!chain)
        return;
    pthread_mutex_lock(&self->lock);
    for (mg_batch *each = STAILQ_FIRST(&self->backlog); each; each = STAILQ_NEXT(each, link))
        each->sq = each->sq == sq ? NULL : each->sq;
    pthread_mutex_unlock(&self->lock);
    sq->chain = NULL;
    /* Unfinished work may still be at the NIC, so its memory, slots and counters stay taken. */
    if (!STAILQ_EMPTY(&chain->queued) || chain->failed) {
        chain->next_leaked = atomic_exchange(&leaked, chain);
        return;
    }
    for (int i = 0; i < COUNTERS; i++)
        mg_counter_give(self->memory->endpoint->nic, chain->counters[i],
                        i == TRIGGER ? chain->relayed : chain->completions[i]);
    free(chain);
}

static struct fi_deferred_work work_on(const mg_chain *chain, enum fi_op_type type, int trigger,
                                       uint64_t threshold, int completion)
{
    return (struct fi_deferred_work){.op_type = type,
                                     .triggering_cntr = chain->counters[trigger]->fid,
                                     .threshold = chain->counters[trigger]->base + threshold,
                                     .completion_cntr = chain->counters[completion]->fid};
}

/* Fills in the write and the signal, and returns the one that the stream triggers. */
static struct fi_deferred_work *prepare(const mg_ofi_memory *memory, const mg_send_queue *sq,
                                        const mg_work_request *wr, mg_deferred_wr *out)
{
    const mg_chain *chain = sq->chain;
    const int delivered = DELIVERED + (int)wr->buffer;
    const uint64_t threshold = wr->threshold - sq->origin;
    out->write =
        work_on(chain, FI_OP_WRITE, TRIGGER, threshold, sq->signals ? delivered : FINISHED);
    out->signal = sq->signals ? work_on(chain, FI_OP_ATOMIC, delivered,
                                        chain->completions[delivered] + 1, FINISHED)
                              : work_on(chain, FI_OP_ATOMIC, TRIGGER, threshold, FINISHED);
    out->write.op.rma = &out->args.write;
    out->signal.op.atomic = &out->args.signal;
    mg_wr_args_init(&out->args, sq, wr, &out->write.context, &out->signal.context);
    out->args.write.ep = out->args.signal.ep = memory->endpoint->fid;
    /* Without this flag, a completion on cxi says only that the target's NIC has the data. */
    out->args.write.flags = out->args.signal.flags = FI_DELIVERY_COMPLETE;
    /* cxi pins the page of each operand, and the signal page is pinned already. */
    if (wr->amount == 1)
        out->args.signal_from.addr = &memory->page->one;
    return wr->bytes ? &out->write : &out->signal;
}

typedef struct queue_args {
    struct fid *domain;
    struct fi_deferred_work *work;
} queue_args;

static int queue_work(void *argument)
{
    const queue_args *args = argument;
    return fi_control(args->domain, FI_QUEUE_WORK, args->work);
}

/* cxi asks the GPU's driver about the source of each write, so the device must be current. */
static bool submit(mg_deferred *self, const mg_ofi_peer *peer, struct fi_deferred_work *work)
{
    mg_device *device = self->memory->device;
    queue_args args = {&self->memory->endpoint->nic->domain->fid, work};
    const int result = self->memory->hmem && work->op_type == FI_OP_WRITE
                           ? device->ops->within(device, queue_work, &args)
                           : queue_work(&args);
    if (result == 0)
        atomic_fetch_add_explicit(&self->queued, 1, memory_order_relaxed);
    else if (result != -FI_EAGAIN && result != -FI_ENOSPC)
        mg_ofi_network_error(self->status, peer, mg_libfabric.strerror(-result));
    return result == 0;
}

static bool retry_signal(mg_deferred *self)
{
    if (self->pending_signal && submit(self, NULL, self->pending_signal))
        self->pending_signal = NULL;
    return !self->pending_signal;
}

/* Returns the head of the free list without removing it, or null if memory has run out. */
static mg_deferred_wr *first_free(mg_deferred *self)
{
    mg_deferred_wr *fresh = SLIST_EMPTY(&self->free_wrs) ? malloc(sizeof *fresh) : NULL;
    if (fresh)
        SLIST_INSERT_HEAD(&self->free_wrs, fresh, free_link);
    return SLIST_FIRST(&self->free_wrs);
}

static void append(mg_send_queue *sq, mg_deferred_wr *deferred, const mg_work_request *wr)
{
    mg_chain *chain = sq->chain;
    deferred->threshold = chain->last_threshold = wr->threshold;
    chain->completions[FINISHED]++;
    chain->completions[DELIVERED + wr->buffer] += sq->signals;
    if (STAILQ_EMPTY(&chain->queued))
        chain->first_threshold = wr->threshold;
    STAILQ_INSERT_TAIL(&chain->queued, deferred, link);
    atomic_store_explicit(&sq->issued, wr->end, memory_order_release);
}

/* Queues the next work request, up to `limit`. Returns false if it cannot do so now. */
static bool extend(mg_deferred *self, mg_send_queue *sq, uint64_t limit, bool speculative)
{
    mg_nic *nic = self->memory->endpoint->nic;
    const mg_chain *chain = sq->chain;
    /* Each operation also holds a place in the transmit queue; half are left to the proxy. */
    if (chain->draining || chain->retired_count > MAX_RETIRED || !sq->connected ||
        self->status->failure_class ||
        self->slots_held + chain->wr_slots > nic->info->tx_attr->size / 2 || !retry_signal(self))
        return false;
    const mg_work_request wr =
        mg_send_queue_next(sq, sq->kind == MG_SEND_QUEUE_CREDITS ? sq->issued + 1 : limit);
    if (wr.end - mg_send_queue_seq(sq, sq->origin) > nic->traits->counter_max / 2 ||
        !mg_slots_take(nic, chain->wr_slots, speculative))
        return false;
    mg_deferred_wr *deferred = first_free(self);
    if (!deferred || !submit(self, sq->peer, prepare(self->memory, sq, &wr, deferred))) {
        mg_slots_give(nic, chain->wr_slots, speculative);
        return false;
    }
    SLIST_REMOVE_HEAD(&self->free_wrs, free_link);
    deferred->speculative = speculative;
    self->slots_held += chain->wr_slots;
    append(sq, deferred, &wr);
    if (sq->signals) {
        self->pending_signal = &deferred->signal;
        retry_signal(self);
    }
    return true;
}

/* A FIFO's work request must not start in an earlier message, which would then be delayed. */
static bool queue_batch(mg_deferred *self, const mg_batch *batch)
{
    mg_send_queue *sq = batch->sq;
    while (sq && sq->issued < batch->end)
        if ((sq->kind == MG_SEND_QUEUE_FIFO && sq->issued < batch->first) ||
            !extend(self, sq, batch->end, false))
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

void mg_deferred_destroy(mg_deferred *self)
{
    for (mg_batch *first; (first = STAILQ_FIRST(&self->backlog)); free(first))
        STAILQ_REMOVE_HEAD(&self->backlog, link);
    for (mg_deferred_wr *first; (first = SLIST_FIRST(&self->free_wrs)); free(first))
        SLIST_REMOVE_HEAD(&self->free_wrs, free_link);
}

/* Returns whether it has queued a work request. The backlog has priority. */
static bool speculate_once(mg_deferred *self, mg_send_queue *sq)
{
    return STAILQ_EMPTY(&self->backlog) && sq->issued < sq->speculate_until &&
           sq->issued < mg_send_queue_reached(sq) + sq->speculate_ahead &&
           extend(self, sq, sq->speculate_until, true);
}

void mg_deferred_expect(mg_deferred *self, mg_send_queue *sq, uint64_t seqs)
{
    if (!sq->chain)
        return;
    pthread_mutex_lock(&self->lock);
    /* The replays of a graph release sequence numbers that no call has announced. */
    const uint64_t first =
        sq->speculate_until ? mg_max(sq->expected, mg_send_queue_reached(sq)) : sq->expected;
    sq->expected = first + seqs;
    const mg_batch batch = {sq, first, sq->expected, {NULL}};
    queue_backlog(self);
    const bool queued = STAILQ_EMPTY(&self->backlog) && queue_batch(self, &batch);
    /* If there is no memory to remember the batch, the proxy will post its work requests. */
    mg_batch *waiting = queued ? NULL : malloc(sizeof *waiting);
    if (waiting) {
        *waiting = batch;
        STAILQ_INSERT_TAIL(&self->backlog, waiting, link);
    }
    if ((waiting || self->pending_signal) && !self->needs_refill)
        self->needs_refill = true;
    pthread_mutex_unlock(&self->lock);
}

void mg_deferred_speculate(mg_deferred *self, mg_send_queue *sq, uint64_t limit, uint64_t ahead)
{
    if (!sq->chain || limit <= sq->speculate_until)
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
    retry_signal(self);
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
    self->needs_refill = speculates || !STAILQ_EMPTY(&self->backlog) || self->pending_signal;
    pthread_mutex_unlock(&self->lock);
}

static void retire(mg_deferred *self, const mg_send_queue *sq, uint64_t count)
{
    mg_chain *chain = sq->chain;
    mg_deferred_wr *first;
    pthread_mutex_lock(&self->lock);
    for (; (first = STAILQ_FIRST(&chain->queued)) && chain->finished < count; chain->finished++) {
        STAILQ_REMOVE_HEAD(&chain->queued, link);
        mg_slots_give(self->memory->endpoint->nic, chain->wr_slots, first->speculative);
        self->slots_held -= chain->wr_slots;
        STAILQ_INSERT_TAIL(&chain->retired, first, link);
        chain->retired_count++;
    }
    chain->first_threshold = first ? first->threshold : UINT64_MAX;
    const bool idle = !mg_chain_is_due(chain, mg_max(mg_send_queue_released(sq), chain->drain_to));
    for (; idle && (first = STAILQ_FIRST(&chain->retired)); chain->retired_count--) {
        STAILQ_REMOVE_HEAD(&chain->retired, link);
        SLIST_INSERT_HEAD(&self->free_wrs, first, free_link);
    }
    pthread_mutex_unlock(&self->lock);
}

bool mg_chain_check(mg_deferred *self, const mg_send_queue *sq)
{
    for (int i = FINISHED; i < COUNTERS && sq->chain->counters[i]; i++)
        if (fi_cntr_readerr(sq->chain->counters[i]->fid)) {
            sq->chain->failed = true;
            mg_ofi_network_error(self->status, sq->peer, "a deferred entry has failed");
        }
    return sq->chain->failed;
}

bool mg_chain_is_due(const mg_chain *chain, uint64_t count)
{
    return chain->first_threshold <= count;
}

bool mg_chain_advance(mg_deferred *self, mg_send_queue *sq, uint64_t now)
{
    mg_chain *chain = sq->chain;
    const mg_counter *trigger = chain->counters[TRIGGER], *counter = chain->counters[FINISHED];
    /* A drain follows the stream's last release. Reading it first ensures that `count` is final. */
    const uint64_t drain_to = chain->drain_to, count = mg_send_queue_released(sq);
    const uint64_t released = mg_max(count, drain_to),
                   missing = released - (trigger->follows ? count : sq->origin) - chain->relayed;
    if (!mg_chain_is_due(chain, released))
        return false;
    const bool relays = missing && !fi_cntr_add(trigger->fid, missing);
    chain->relayed += relays ? missing : 0;

    const uint64_t finished = fi_cntr_read(counter->fid) - counter->base;
    const bool retires = finished > chain->finished;
    if (retires)
        retire(self, sq, finished);
    if (now - chain->checked_at > ERROR_CHECK_NS) {
        chain->checked_at = now;
        mg_chain_check(self, sq);
    }
    return relays || retires;
}

bool mg_chain_drain(mg_deferred *self, mg_send_queue *sq)
{
    mg_chain *chain = sq->chain;
    pthread_mutex_lock(&self->lock);
    chain->draining = true;
    chain->drain_to = chain->last_threshold;
    const bool empty = STAILQ_EMPTY(&chain->queued);
    pthread_mutex_unlock(&self->lock);
    return empty || chain->failed;
}
