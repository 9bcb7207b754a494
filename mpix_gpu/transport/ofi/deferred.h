/* Puts work requests into libfabric's deferred work queue, ahead of the stream.
 *
 * A send queue's chain is its triggered operations and the counters that link them:
 *
 *   stream --> trigger --write--> delivered --signal--> finished
 *
 * A write or a signal alone goes from `trigger` to `finished`. Writes may overtake each other, so
 * each of a send queue's two buffers has its own `delivered`. When the NIC's trigger slots run
 * short, they are given out in the stream's order as they become free. */
#pragma once

#include "transport/ofi/memory.h"
#include "transport/ofi/work_request.h"

typedef struct mg_deferred {
    mg_ofi_status *status;
    const mg_ofi_memory *memory;
    atomic_bool needs_refill; /* the progress thread polls this without the lock */

    /* This lock guards the rest, the chains, and `issued` of each send queue that has a chain. It
     * has its own cache line, because mostly the thread that enqueues takes it. */
    _Alignas(MG_CACHE_LINE) pthread_mutex_t lock;
    STAILQ_HEAD(, mg_batch) backlog; /* waits for slots, in the stream's order */
    uint64_t slots_held;
    SLIST_HEAD(, mg_deferred_wr) free_wrs;
    struct fi_deferred_work *pending_signal; /* its write is queued, but it found no room itself */
    _Atomic uint64_t queued;                 /* operations so far, for `get_info` */
} mg_deferred;

void mg_deferred_destroy(mg_deferred *self);
/* The thread that enqueues calls these two, which ignore a send queue that has no chain. The first
 * says that the stream will release `seqs` more sequence numbers. */
void mg_deferred_expect(mg_deferred *self, mg_send_queue *sq, uint64_t seqs);
/* The stream may release those up to `limit`. At most `ahead` of them are queued at a time. */
void mg_deferred_speculate(mg_deferred *self, mg_send_queue *sq, uint64_t limit, uint64_t ahead);
/* Queues what has been waiting for slots. The caller holds the lock of the list. */
void mg_deferred_refill(mg_deferred *self, const struct mg_send_queue_list *all);

/* Gives the send queue a chain, and the stream a doorbell. After an error the send queue still
 * works, but needs the progress thread to relay the count or, with no chain, to post. */
int mg_chain_open(mg_deferred *self, mg_send_queue *sq, uint64_t **doorbell);
/* The send queue must have left the list that the progress thread scans. */
void mg_chain_close(mg_deferred *self, mg_send_queue *sq);
/* Call this after the stream's last release, until it returns true. cxi cannot cancel deferred
 * work, so what is left is triggered. That harms no peer: it gets data that it already has, with
 * the flag or stamp of an earlier round. */
bool mg_chain_drain(mg_deferred *self, mg_send_queue *sq);

/* The progress thread calls these three. The first relays the count if there is no doorbell, and
 * frees the slots of finished work requests. It returns whether it has done either. */
bool mg_chain_advance(mg_deferred *self, mg_send_queue *sq, uint64_t now);
/* True if this count releases a work request that is not known to have finished. */
bool mg_chain_is_due(const struct mg_chain *chain, uint64_t count);
/* Fails the queue if a counter of the chain shows an error, and returns whether one does. */
bool mg_chain_check(mg_deferred *self, const mg_send_queue *sq);
