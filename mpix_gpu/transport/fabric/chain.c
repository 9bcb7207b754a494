#include "transport/fabric/chain.h"

#include <stdlib.h>

#include "transport/fabric/verbs.h"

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
    atomic_bool spoilt;
};

static bool has_two_steps(const mg_feed *feed)
{
    return feed->kind != MG_FEED_CREDITS && feed->signals;
}

int mg_chain_open(mg_fabric *fabric, mg_feed *feed, uint64_t **doorbell)
{
    mg_chain *self = feed->chain = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    STAILQ_INIT(&self->entries);
    STAILQ_INIT(&self->spent);
    self->due = UINT64_MAX;
    const int count = !has_two_steps(feed)         ? DELIVERED
                      : feed->kind == MG_FEED_RING ? DELIVERED + 1
                                                   : COUNTERS;
    int status = MPI_SUCCESS;
    for (int i = 0; i < count && status == MPI_SUCCESS; i++)
        status = mg_counter_take(fabric->endpoint.nic, &self->counters[i]);
    if (status != MPI_SUCCESS) {
        mg_chain_close(fabric, feed);
        return status;
    }
    if (!self->counters[TRIGGER]->doorbell)
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION, "the provider's counters have no doorbell");
    MG_TRY(fabric->device->ops->map_doorbell(fabric->device, self->counters[TRIGGER]->doorbell,
                                             doorbell));
    self->counters[TRIGGER]->follows = feed->rung;
    self->counters[TRIGGER]->origin = feed->origin;
    return MPI_SUCCESS;
}

/* What has not finished may still be at the NIC, so its memory, slots and counters stay taken. */
static void abandon(mg_chain *chain)
{
    typedef struct wreck {
        struct wreck *next;
        mg_chain *chain;
    } wreck;
    static wreck *wrecks;
    wreck *self = malloc(sizeof *self);
    if (self)
        *self = (wreck){__atomic_exchange_n(&wrecks, self, __ATOMIC_RELAXED), chain};
}

void mg_chain_close(mg_fabric *fabric, mg_feed *feed)
{
    mg_chain *self = feed->chain;
    feed->chain = NULL;
    if (!self)
        return;
    if (!STAILQ_EMPTY(&self->entries) || self->spoilt) {
        abandon(self);
        return;
    }
    self->queued_on[TRIGGER] = self->added;
    for (int i = 0; i < COUNTERS; i++)
        mg_counter_give(fabric->endpoint.nic, self->counters[i], self->queued_on[i]);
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
static struct fi_deferred_work *describe(queued *self, const mg_fabric *fabric, const mg_feed *feed,
                                         const mg_entry *entry)
{
    const mg_chain *chain = feed->chain;
    const int delivered = DELIVERED + (int)entry->buffer;
    if (entry->bytes) {
        self->write_work =
            (struct fi_deferred_work){.op_type = FI_OP_WRITE, .op.rma = &self->write.op};
        mg_write_verb_init(&self->write, feed, entry, &self->write_work.context);
        self->write.op.ep = fabric->endpoint.fid;
        self->write.op.flags = FI_DELIVERY_COMPLETE;
        hang(&self->write_work, chain, TRIGGER, entry->threshold - feed->origin,
             entry->amount ? delivered : FINISHED);
    }
    if (entry->amount || !entry->bytes) {
        self->signal_work =
            (struct fi_deferred_work){.op_type = FI_OP_ATOMIC, .op.atomic = &self->signal.op};
        mg_add_verb_init(&self->signal, feed, entry, &self->signal_work.context);
        self->signal.op.ep = fabric->endpoint.fid;
        /* cxi pins an operand's page. This one is pinned already. */
        if (entry->amount == 1)
            self->signal.from.addr = &fabric->board->one;
        self->signal.op.flags = FI_DELIVERY_COMPLETE;
        if (entry->bytes)
            hang(&self->signal_work, chain, delivered, chain->queued_on[delivered] + 1, FINISHED);
        else
            hang(&self->signal_work, chain, TRIGGER, entry->threshold - feed->origin, FINISHED);
    }
    return entry->bytes ? &self->write_work : &self->signal_work;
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
static bool submit(mg_fabric *fabric, const mg_contact *contact, struct fi_deferred_work *work)
{
    submission self = {&fabric->endpoint.nic->domain->fid, work};
    const int result = fabric->hmem && work->op_type == FI_OP_WRITE
                           ? fabric->device->ops->within(fabric->device, control, &self)
                           : control(&self);
    if (result == 0)
        atomic_fetch_add_explicit(&fabric->entries_queued, 1, memory_order_relaxed);
    else if (result != -FI_EAGAIN && result != -FI_ENOSPC)
        mg_fabric_lose(fabric, contact, mg_libfabric.strerror(-result));
    return result == 0;
}

bool mg_chains_mend(mg_fabric *fabric)
{
    if (fabric->unmended && submit(fabric, NULL, fabric->unmended))
        fabric->unmended = NULL;
    return !fabric->unmended;
}

static queued *take_memory(mg_fabric *fabric)
{
    queued *self = fabric->spare;
    if (self)
        fabric->spare = STAILQ_NEXT(self, link);
    return self ? self : malloc(sizeof *self);
}

static void give_memory(mg_fabric *fabric, queued *self)
{
    if (!self)
        return;
    STAILQ_NEXT(self, link) = fabric->spare;
    fabric->spare = self;
}

void mg_chains_destroy(mg_fabric *fabric)
{
    while (fabric->spare)
        free(take_memory(fabric));
}

static void keep(mg_feed *feed, queued *self, const mg_entry *entry)
{
    mg_chain *chain = feed->chain;
    self->threshold = chain->queued_on[TRIGGER] = entry->threshold;
    chain->queued_on[FINISHED]++;
    chain->queued_on[DELIVERED + entry->buffer] += self->slots == 2;
    if (STAILQ_EMPTY(&chain->entries))
        chain->due = self->threshold;
    STAILQ_INSERT_TAIL(&chain->entries, self, link);
    atomic_store_explicit(&feed->issued, entry->end, memory_order_release);
}

bool mg_chain_extend(mg_fabric *fabric, mg_feed *feed, uint64_t limit, bool guessed)
{
    mg_nic *nic = fabric->endpoint.nic;
    mg_chain *chain = feed->chain;
    const uint32_t slots = has_two_steps(feed) ? 2 : 1;
    /* Each entry also holds one of the endpoint's requests, which the thread needs too. */
    if (chain->closed || chain->spent_count > MOST_SPENT || !feed->joined ||
        fabric->failure_class || fabric->slots_held + slots > nic->info->tx_attr->size / 2 ||
        !mg_chains_mend(fabric))
        return false;
    const mg_entry entry =
        mg_feed_next(feed, feed->kind == MG_FEED_CREDITS ? feed->issued + 1 : limit);
    if (entry.end - mg_feed_tickets(feed, feed->origin) > nic->traits->counter_most / 2 ||
        !mg_slots_take(nic, slots, guessed))
        return false;
    queued *self = take_memory(fabric);
    struct fi_deferred_work *first = self ? describe(self, fabric, feed, &entry) : NULL;
    if (!self || !submit(fabric, feed->contact, first)) {
        mg_slots_give(nic, slots, guessed);
        give_memory(fabric, self);
        return false;
    }
    self->slots = slots;
    self->guessed = guessed;
    fabric->slots_held += slots;
    keep(feed, self, &entry);
    if (slots == 2) {
        fabric->unmended = &self->signal_work;
        mg_chains_mend(fabric);
    }
    return true;
}

static void reap(mg_fabric *fabric, const mg_feed *feed, uint64_t finished)
{
    mg_chain *chain = feed->chain;
    pthread_mutex_lock(&fabric->issue_lock);
    queued *first = STAILQ_FIRST(&chain->entries);
    for (; first && chain->finished < finished; chain->finished++) {
        STAILQ_REMOVE_HEAD(&chain->entries, link);
        mg_slots_give(fabric->endpoint.nic, first->slots, first->guessed);
        fabric->slots_held -= first->slots;
        STAILQ_INSERT_TAIL(&chain->spent, first, link);
        chain->spent_count++;
        first = STAILQ_FIRST(&chain->entries);
    }
    chain->due = first ? first->threshold : UINT64_MAX;
    const bool quiet = !mg_chain_is_due(chain, mg_max(mg_feed_rung(feed), chain->drained_to));
    for (; quiet && chain->spent_count; chain->spent_count--) {
        first = STAILQ_FIRST(&chain->spent);
        STAILQ_REMOVE_HEAD(&chain->spent, link);
        give_memory(fabric, first);
    }
    pthread_mutex_unlock(&fabric->issue_lock);
}

bool mg_chain_check(mg_fabric *fabric, const mg_feed *feed)
{
    for (int i = FINISHED; i < COUNTERS && feed->chain->counters[i]; i++)
        if (fi_cntr_readerr(feed->chain->counters[i]->fid)) {
            feed->chain->spoilt = true;
            mg_fabric_lose(fabric, feed->contact, "a deferred entry has failed");
        }
    return feed->chain->spoilt;
}

bool mg_chain_is_due(const mg_chain *chain, uint64_t count)
{
    return chain->due <= count;
}

bool mg_chain_advance(mg_fabric *fabric, mg_feed *feed, uint64_t now)
{
    mg_chain *chain = feed->chain;
    /* In this order: a drain comes after the last ring. */
    const uint64_t drained_to = chain->drained_to, rung = mg_feed_rung(feed);
    const uint64_t released = mg_max(rung, drained_to),
                   missing = released - (chain->counters[TRIGGER]->follows ? rung : feed->origin) -
                             chain->added;
    if (!mg_chain_is_due(chain, released))
        return false;
    const bool added = missing && !fi_cntr_add(chain->counters[TRIGGER]->fid, missing);
    chain->added += added ? missing : 0;

    const mg_counter *counter = chain->counters[FINISHED];
    const uint64_t finished = fi_cntr_read(counter->fid) - counter->base;
    const bool more = finished > chain->finished;
    if (more)
        reap(fabric, feed, finished);
    if (now - chain->checked_at > ERROR_CHECK_NS) {
        chain->checked_at = now;
        mg_chain_check(fabric, feed);
    }
    return added || more;
}

bool mg_chain_drain(mg_fabric *fabric, mg_feed *feed)
{
    mg_chain *chain = feed->chain;
    pthread_mutex_lock(&fabric->issue_lock);
    chain->closed = true;
    chain->drained_to = chain->queued_on[TRIGGER];
    const bool empty = STAILQ_EMPTY(&chain->entries);
    pthread_mutex_unlock(&fabric->issue_lock);
    return empty || chain->spoilt;
}
