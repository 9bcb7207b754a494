#include "transport/ofi/triggered.h"

#include <stdlib.h>

#include "transport/ofi/verbs.h"

#define ERROR_CHECK_NS UINT64_C(10000000)

/* A counter says how many entries have finished, but not which. So their memory is used again only
 * when all that were released have. A chain that finds no such moment gets no more until it does.
 */
enum { MOST_SPENT = 1024 };

enum { TRIGGER, FINISHED, DELIVERED, COUNTERS = DELIVERED + 2 };

/* libfabric may use it until it has finished. */
typedef struct mg_queued {
    struct fi_deferred_work write_work, signal_work;
    mg_write_verb write;
    mg_add_verb signal;
    uint64_t threshold;
    uint32_t slots;
    bool guessed;
    STAILQ_ENTRY(mg_queued) link;
} queued;

struct mg_chain {
    mg_counter *counters[COUNTERS];
    /* Under the issue lock. */
    STAILQ_HEAD(, mg_queued) entries, spent;
    uint32_t spent_count;
    uint64_t queued_on[COUNTERS]; /* what each will have counted in the end; the last threshold */
    _Atomic uint64_t due;         /* the first entry's threshold */
    _Atomic uint64_t drained_to;
    bool closed;
    /* The progress thread's. */
    uint64_t added; /* to the trigger, by the host */
    uint64_t finished, checked_at;
    atomic_bool has_failed;
};

static bool has_two_steps(const mg_send_queue *sq)
{
    return sq->kind != MG_SEND_QUEUE_CREDITS && sq->signals;
}

int mg_chain_open(mg_ofi *ofi, mg_send_queue *sq, uint64_t **doorbell)
{
    mg_chain *self = sq->chain = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    STAILQ_INIT(&self->entries);
    STAILQ_INIT(&self->spent);
    self->due = UINT64_MAX;
    const int count = !has_two_steps(sq)               ? DELIVERED
                      : sq->kind == MG_SEND_QUEUE_FIFO ? DELIVERED + 1
                                                       : COUNTERS;
    int status = MPI_SUCCESS;
    for (int i = 0; i < count && status == MPI_SUCCESS; i++)
        status = mg_counter_take(ofi->endpoint.nic, &self->counters[i]);
    if (status != MPI_SUCCESS) {
        mg_chain_close(ofi, sq);
        return status;
    }
    if (!self->counters[TRIGGER]->doorbell)
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION, "the provider's counters have no doorbell");
    MG_TRY(
        ofi->device->ops->map_doorbell(ofi->device, self->counters[TRIGGER]->doorbell, doorbell));
    self->counters[TRIGGER]->follows = sq->released;
    self->counters[TRIGGER]->origin = sq->origin;
    return MPI_SUCCESS;
}

/* What has not finished may still be at the NIC, so its memory, slots and counters stay taken. */
static void abandon(mg_chain *chain)
{
    typedef struct leaked_chain {
        struct leaked_chain *next;
        mg_chain *chain;
    } leaked_chain;
    static leaked_chain *leaked_chains;
    leaked_chain *self = malloc(sizeof *self);
    if (self)
        *self = (leaked_chain){__atomic_exchange_n(&leaked_chains, self, __ATOMIC_RELAXED), chain};
}

void mg_chain_close(mg_ofi *ofi, mg_send_queue *sq)
{
    mg_chain *self = sq->chain;
    sq->chain = NULL;
    if (!self)
        return;
    if (!STAILQ_EMPTY(&self->entries) || self->has_failed) {
        abandon(self);
        return;
    }
    self->queued_on[TRIGGER] = self->added;
    for (int i = 0; i < COUNTERS; i++)
        mg_counter_give(ofi->endpoint.nic, self->counters[i], self->queued_on[i]);
    free(self);
}

static void hang(struct fi_deferred_work *work, const mg_chain *chain, int on, uint64_t threshold,
                 int counted_by)
{
    work->triggering_cntr = chain->counters[on]->fid;
    work->threshold = chain->counters[on]->base + threshold;
    work->completion_cntr = chain->counters[counted_by]->fid;
}

/* On cxi a completion says only that the target's NIC has the data, unless delivery is asked for.
 * Returns the work that the stream releases. */
static struct fi_deferred_work *describe(queued *self, const mg_ofi *ofi, const mg_send_queue *sq,
                                         const mg_work_request *wr)
{
    const mg_chain *chain = sq->chain;
    const int delivered = DELIVERED + (int)wr->buffer;
    if (wr->bytes) {
        self->write_work =
            (struct fi_deferred_work){.op_type = FI_OP_WRITE, .op.rma = &self->write.op};
        mg_write_verb_init(&self->write, sq, wr, &self->write_work.context);
        self->write.op.ep = ofi->endpoint.fid;
        self->write.op.flags = FI_DELIVERY_COMPLETE;
        hang(&self->write_work, chain, TRIGGER, wr->threshold - sq->origin,
             wr->amount ? delivered : FINISHED);
    }
    if (wr->amount || !wr->bytes) {
        self->signal_work =
            (struct fi_deferred_work){.op_type = FI_OP_ATOMIC, .op.atomic = &self->signal.op};
        mg_add_verb_init(&self->signal, sq, wr, &self->signal_work.context);
        self->signal.op.ep = ofi->endpoint.fid;
        /* cxi pins an operand's page. This one is pinned already. */
        if (wr->amount == 1)
            self->signal.from.addr = &ofi->page->one;
        self->signal.op.flags = FI_DELIVERY_COMPLETE;
        if (wr->bytes)
            hang(&self->signal_work, chain, delivered, chain->queued_on[delivered] + 1, FINISHED);
        else
            hang(&self->signal_work, chain, TRIGGER, wr->threshold - sq->origin, FINISHED);
    }
    return wr->bytes ? &self->write_work : &self->signal_work;
}

typedef struct submission {
    struct fid *domain;
    struct fi_deferred_work *work;
} submission;

static int control(void *argument)
{
    const submission *self = argument;
    return fi_control(self->domain, FI_QUEUE_WORK, self->work);
}

/* cxi looks a write's memory up again for each entry. */
static bool submit(mg_ofi *ofi, const mg_ofi_peer *peer, struct fi_deferred_work *work)
{
    submission self = {&ofi->endpoint.nic->domain->fid, work};
    const int result = ofi->hmem && work->op_type == FI_OP_WRITE
                           ? ofi->device->ops->within(ofi->device, control, &self)
                           : control(&self);
    if (result == 0)
        atomic_fetch_add_explicit(&ofi->entries_queued, 1, memory_order_relaxed);
    else if (result != -FI_EAGAIN && result != -FI_ENOSPC)
        mg_ofi_network_error(ofi, peer, mg_libfabric.strerror(-result));
    return result == 0;
}

bool mg_chains_retry_signal(mg_ofi *ofi)
{
    if (ofi->unqueued_signal && submit(ofi, NULL, ofi->unqueued_signal))
        ofi->unqueued_signal = NULL;
    return !ofi->unqueued_signal;
}

static queued *take_memory(mg_ofi *ofi)
{
    queued *self = ofi->spare;
    if (self)
        ofi->spare = STAILQ_NEXT(self, link);
    return self ? self : malloc(sizeof *self);
}

static void give_memory(mg_ofi *ofi, queued *self)
{
    if (!self)
        return;
    STAILQ_NEXT(self, link) = ofi->spare;
    ofi->spare = self;
}

void mg_chains_destroy(mg_ofi *ofi)
{
    while (ofi->spare)
        free(take_memory(ofi));
}

static void keep(mg_send_queue *sq, queued *self, const mg_work_request *wr)
{
    mg_chain *chain = sq->chain;
    self->threshold = chain->queued_on[TRIGGER] = wr->threshold;
    chain->queued_on[FINISHED]++;
    chain->queued_on[DELIVERED + wr->buffer] += self->slots == 2;
    if (STAILQ_EMPTY(&chain->entries))
        chain->due = self->threshold;
    STAILQ_INSERT_TAIL(&chain->entries, self, link);
    atomic_store_explicit(&sq->issued, wr->end, memory_order_release);
}

bool mg_chain_extend(mg_ofi *ofi, mg_send_queue *sq, uint64_t limit, bool guessed)
{
    mg_nic *nic = ofi->endpoint.nic;
    mg_chain *chain = sq->chain;
    const uint32_t slots = has_two_steps(sq) ? 2 : 1;
    /* Each entry also holds one of the endpoint's requests, which the thread needs too. */
    if (chain->closed || chain->spent_count > MOST_SPENT || !sq->joined || ofi->failure_class ||
        ofi->slots_held + slots > nic->info->tx_attr->size / 2 || !mg_chains_retry_signal(ofi))
        return false;
    const mg_work_request wr =
        mg_send_queue_next(sq, sq->kind == MG_SEND_QUEUE_CREDITS ? sq->issued + 1 : limit);
    if (wr.end - mg_send_queue_seqs(sq, sq->origin) > nic->traits->counter_most / 2 ||
        !mg_slots_take(nic, slots, guessed))
        return false;
    queued *self = take_memory(ofi);
    struct fi_deferred_work *first = self ? describe(self, ofi, sq, &wr) : NULL;
    if (!self || !submit(ofi, sq->peer, first)) {
        mg_slots_give(nic, slots, guessed);
        give_memory(ofi, self);
        return false;
    }
    self->slots = slots;
    self->guessed = guessed;
    ofi->slots_held += slots;
    keep(sq, self, &wr);
    if (slots == 2) {
        ofi->unqueued_signal = &self->signal_work;
        mg_chains_retry_signal(ofi);
    }
    return true;
}

static void reap(mg_ofi *ofi, const mg_send_queue *sq, uint64_t finished)
{
    mg_chain *chain = sq->chain;
    pthread_mutex_lock(&ofi->issue_lock);
    queued *first = STAILQ_FIRST(&chain->entries);
    for (; first && chain->finished < finished; chain->finished++) {
        STAILQ_REMOVE_HEAD(&chain->entries, link);
        mg_slots_give(ofi->endpoint.nic, first->slots, first->guessed);
        ofi->slots_held -= first->slots;
        STAILQ_INSERT_TAIL(&chain->spent, first, link);
        chain->spent_count++;
        first = STAILQ_FIRST(&chain->entries);
    }
    chain->due = first ? first->threshold : UINT64_MAX;
    const bool quiet =
        !mg_chain_is_due(chain, mg_max(mg_send_queue_released(sq), chain->drained_to));
    for (; quiet && chain->spent_count; chain->spent_count--) {
        first = STAILQ_FIRST(&chain->spent);
        STAILQ_REMOVE_HEAD(&chain->spent, link);
        give_memory(ofi, first);
    }
    pthread_mutex_unlock(&ofi->issue_lock);
}

bool mg_chain_check(mg_ofi *ofi, const mg_send_queue *sq)
{
    for (int i = FINISHED; i < COUNTERS && sq->chain->counters[i]; i++)
        if (fi_cntr_readerr(sq->chain->counters[i]->fid)) {
            sq->chain->has_failed = true;
            mg_ofi_network_error(ofi, sq->peer, "a deferred entry has failed");
        }
    return sq->chain->has_failed;
}

bool mg_chain_is_due(const mg_chain *chain, uint64_t count)
{
    return chain->due <= count;
}

bool mg_chain_advance(mg_ofi *ofi, mg_send_queue *sq, uint64_t now)
{
    mg_chain *chain = sq->chain;
    /* In this order: a drain comes after the last ring. */
    const uint64_t drained_to = chain->drained_to, count = mg_send_queue_released(sq);
    const uint64_t released = mg_max(count, drained_to),
                   missing = released - (chain->counters[TRIGGER]->follows ? count : sq->origin) -
                             chain->added;
    if (!mg_chain_is_due(chain, released))
        return false;
    const bool added = missing && !fi_cntr_add(chain->counters[TRIGGER]->fid, missing);
    chain->added += added ? missing : 0;

    const mg_counter *counter = chain->counters[FINISHED];
    const uint64_t finished = fi_cntr_read(counter->fid) - counter->base;
    const bool more = finished > chain->finished;
    if (more)
        reap(ofi, sq, finished);
    if (now - chain->checked_at > ERROR_CHECK_NS) {
        chain->checked_at = now;
        mg_chain_check(ofi, sq);
    }
    return added || more;
}

bool mg_chain_drain(mg_ofi *ofi, mg_send_queue *sq)
{
    mg_chain *chain = sq->chain;
    pthread_mutex_lock(&ofi->issue_lock);
    chain->closed = true;
    chain->drained_to = chain->queued_on[TRIGGER];
    const bool empty = STAILQ_EMPTY(&chain->entries);
    pthread_mutex_unlock(&ofi->issue_lock);
    return empty || chain->has_failed;
}
