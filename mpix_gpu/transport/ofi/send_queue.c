/* Opens, scans and closes send queues. */
#include "transport/ofi/send_queue.h"

#include <stdio.h>

#include "transport/ofi/doorbell.h"
#include "transport/ofi/piggyback.h"
#include "util/log.h"

enum {
    MIN_SLOTS = 2,
    /* With this limit, more send queues do not delay control messages and completions further. */
    MAX_SCANNED_PER_CALL = 256,
};

#define REFILL_NS UINT64_C(100000)

/* Keeps this thread's message as the reason why dwq is not CPU-free. */
static void need_thread(mg_send_queues *self)
{
    if (self->needs_thread)
        return;
    snprintf(self->thread_cause, sizeof self->thread_cause, "%s", mg_message());
    self->needs_thread = true;
    if (self->memory->endpoint->nic->traits->doorbells && self->config->machine_index == 0)
        MG_WARN_ONCE("messages between nodes need a host thread: %s", mg_message());
    else
        mg_log(MG_LOG_INFO, "messages between nodes need a host thread: %s", mg_message());
}

void mg_send_queues_probe(mg_send_queues *self)
{
    const mg_nic *nic = self->memory->endpoint->nic;
    if (nic->slots < MIN_SLOTS && nic->depth == UINT64_MAX)
        mg_message_set(
            "the provider does not tell how many trigger slots there are; set MPIX_GPU_SLOTS");
    else if (nic->slots < MIN_SLOTS)
        mg_message_set("this process's share of the NIC's %d trigger slots is %d; reserve more, as "
                       "with srun --network=res_tles=1024",
                       (int)nic->depth, (int)nic->slots);
    else if (!nic->traits->doorbells)
        mg_message_set("the provider's counters have no doorbell");
    /* Relaying a count to cxi would be slower than posting. sockets has its count relayed, since it
     * is there to test deferred work. */
    self->defers = nic->slots >= MIN_SLOTS &&
                   (!nic->traits->doorbells || mg_doorbell_try(self->memory) == MPI_SUCCESS);
    if (!self->defers || !nic->traits->doorbells)
        need_thread(self);
}

/* The operations of one count are queued together, or not at all. */
static int attach(mg_send_queues *self, mg_send_queue *sq, uint64_t **doorbell)
{
    const mg_nic *nic = self->memory->endpoint->nic;
    const uint64_t slots = mg_min(nic->slots, nic->info->tx_attr->size / 2);
    /* Collectives keep their pairs, and must leave counters for the program's own. */
    if (sq->is_collective && nic->counters_taken >= nic->max_counters / 2)
        return MG_FAIL(
            MPI_ERR_NO_MEM,
            "half of this process's %d counters are in use, so further collectives get none",
            (int)nic->max_counters);
    MG_TRY(mg_deferred_attach(&self->deferred, sq));
    sq->chain->self = self->self;
    *doorbell = sq->chain->doorbell;
    if (sq->chain->round_size > slots)
        return MG_FAIL(
            MPI_ERR_NO_MEM,
            "one exchange takes more than this process's %d trigger slots; reserve more, "
            "as with srun --network=res_tles=1024",
            (int)slots);
    return MPI_SUCCESS;
}

void mg_send_queue_open(mg_send_queues *self, mg_send_queue *sq, const mg_piece *source,
                        uint64_t offset, uint64_t **doorbell)
{
    const mg_nic *nic = self->memory->endpoint->nic;
    if (source) {
        const mg_registration *registration = mg_piece_token(source);
        sq->from = registration->start + source->offset + offset;
        sq->descriptor = registration->descriptor;
    }
    sq->max_amount = MG_SIGNAL_AMOUNT(mg_nic_signal_mask(nic));
    /* A write to GPU memory has no completion data in which to carry a credit. */
    sq->may_piggyback &= mg_nic_signal_mask(nic) >> MG_PIGGYBACK_SHIFT && !self->memory->flagged;
    sq->idle_at = sq->origin = mg_send_queue_released(sq);
    sq->issued = sq->expected = mg_send_queue_reached(sq);
    if (doorbell) {
        *doorbell = NULL;
        if (self->defers && attach(self, sq, doorbell) != MPI_SUCCESS)
            need_thread(self);
    }
    pthread_mutex_lock(&self->lock);
    LIST_INSERT_HEAD(&self->all, sq, link);
    pthread_mutex_unlock(&self->lock);
}

void mg_send_queue_close(mg_send_queues *self, mg_send_queue *sq)
{
    if (!sq->link.le_prev)
        return;
    pthread_mutex_lock(&self->lock);
    if (self->cursor == sq)
        self->cursor = LIST_NEXT(sq, link);
    LIST_REMOVE(sq, link);
    sq->link.le_prev = NULL;
    mg_piggyback_cancel(sq);
    pthread_mutex_unlock(&self->lock);
    mg_deferred_detach(&self->deferred, sq);
}

void mg_send_queue_connect(mg_send_queue *sq, mg_ofi_peer *peer, mg_net_address target,
                           uint64_t data_offset, uint64_t signal_offset)
{
    sq->peer = peer;
    sq->target = target;
    sq->target.data += data_offset;
    sq->target.signal += signal_offset / sizeof(uint64_t);
    sq->connected = true;
}

bool mg_send_queue_finish(mg_send_queues *self, mg_send_queue *sq)
{
    sq->closing = true;
    const bool drained = !sq->chain || mg_deferred_drain(&self->deferred, sq);
    /* The proxy raises `in_flight` before `issued`, so they are read in the opposite order. */
    return drained &&
           (!sq->connected || (sq->issued >= mg_send_queue_reached(sq) && !sq->in_flight));
}

bool mg_send_queues_finish(mg_send_queues *self)
{
    mg_send_queue *sq;
    bool finished = true;
    pthread_mutex_lock(&self->lock);
    LIST_FOREACH (sq, &self->all, link)
        finished &= mg_send_queue_finish(self, sq);
    pthread_mutex_unlock(&self->lock);
    return finished;
}

/* The lock keeps the thread that enqueues from giving the same work requests to the NIC. */
static bool post(mg_send_queues *self, mg_send_queue *sq, uint64_t reached)
{
    if (sq->chain)
        pthread_mutex_lock(&self->deferred.lock);
    const bool posted = mg_proxy_post(&self->proxy, sq, reached, self->scan);
    if (sq->chain)
        pthread_mutex_unlock(&self->deferred.lock);
    return posted;
}

static bool post_or_hold(mg_send_queues *self, mg_send_queue *sq, uint64_t reached, uint64_t now)
{
    /* The start of a credit's wait counts as work, so that the thread does not sleep during it. */
    const bool waited = sq->waits_until;
    if (sq->may_piggyback && mg_piggyback_waits(sq, self->scan, now))
        return !waited;
    for (mg_send_queue *credits; (credits = mg_piggyback_flush_one(sq, reached));)
        post(self, credits, mg_send_queue_reached(credits));
    return post(self, sq, reached);
}

static bool advance(mg_send_queues *self, mg_send_queue *sq, uint64_t now)
{
    const uint64_t released = mg_send_queue_released(sq), reached = mg_send_queue_seq(sq, released);
    if ((released == sq->idle_at && !sq->closing) || !sq->connected)
        return false;
    /* The work at the NIC comes first, because it is earlier in the sequence. The other thread may
     * queue more meanwhile, so `issued` is read before. */
    const bool is_issued = sq->issued >= reached;
    bool again, busy = mg_deferred_advance(&self->deferred, sq, &again);
    busy |= !is_issued && post_or_hold(self, sq, reached, now);
    if (sq->chain ? is_issued && !again : sq->issued >= reached)
        sq->idle_at = released;
    return busy;
}

bool mg_send_queues_advance(mg_send_queues *self, uint64_t now, bool *ends_scan)
{
    bool busy = mg_proxy_post_due(&self->proxy);
    pthread_mutex_lock(&self->lock);
    mg_send_queue *sq = self->cursor ? self->cursor : LIST_FIRST(&self->all);
    for (int left = MAX_SCANNED_PER_CALL; sq && left--; sq = LIST_NEXT(sq, link))
        busy |= advance(self, sq, now);
    self->cursor = sq;
    *ends_scan = !sq;
    self->scan += *ends_scan;
    /* Another queue may have freed slots, so an idle thread refills too. It does so rarely, because
     * a refill takes a lock that the thread that enqueues needs. */
    if (self->deferred.needs_refill && (busy || now - self->refilled_at > REFILL_NS)) {
        self->refilled_at = now;
        mg_deferred_refill(&self->deferred, &self->all);
    }
    pthread_mutex_unlock(&self->lock);
    return busy;
}
