/* Puts the operations of chains into libfabric's deferred work queue, ahead of the stream.
 *
 * Each takes one of the NIC's trigger slots until its completion has been read. When those run
 * short, they are given out in the stream's order as they become free. No counter is ever read on
 * cxi, where that is a command to the NIC. */
#pragma once

#include "transport/ofi/chain.h"
#include "util/map.h"

typedef struct mg_deferred {
    mg_ofi_status *status;
    const mg_ofi_memory *memory;
    mg_map groups;            /* their chains; the set-up lock guards it */
    atomic_bool needs_refill; /* the progress thread polls this without the lock */

    /* This lock guards the rest, the chains, and `issued` of each send queue that has a chain. It
     * has its own cache line, because mostly the thread that enqueues takes it. */
    _Alignas(MG_CACHE_LINE) pthread_mutex_t lock;
    STAILQ_HEAD(, mg_batch) backlog; /* waits for slots, in the stream's order */
    uint64_t slots_held, spare_count;
    struct mg_triggered_ops spares;
    struct mg_triggered_ops unsubmitted; /* they have their slots, but the provider had no room */
    _Atomic uint64_t queued;             /* operations so far, for `get_info` */
} mg_deferred;

void mg_deferred_init(mg_deferred *self, mg_ofi_status *status, const mg_ofi_memory *memory);
void mg_deferred_destroy(mg_deferred *self);

/* Callers of these two hold the set-up lock. The first gives the send queue a chain: its group's,
 * or its own. After an error it has none, and the proxy posts its work requests. */
int mg_deferred_attach(mg_deferred *self, mg_send_queue *sq);
/* The send queue must have left the list that the progress thread scans. */
void mg_deferred_detach(mg_deferred *self, mg_send_queue *sq);

/* The thread that enqueues calls these two, for every member of a chain. They ignore a send queue
 * that has none. The first says that the stream will release `seqs` more sequence numbers. If it
 * has `lengths`, they are a round of so many bytes. */
void mg_deferred_expect(mg_deferred *self, mg_send_queue *sq, uint64_t seqs, uint64_t bytes);
/* The stream may release those up to `limit`. At most `ahead` of them are queued at a time. */
void mg_deferred_speculate(mg_deferred *self, mg_send_queue *sq, uint64_t limit, uint64_t ahead);
/* Call this after the stream's last release, until it returns true. cxi cannot cancel deferred
 * work, so what is left is triggered. That harms no peer: it gets data that it already has, with
 * the flag or stamp of an earlier round. What is left of an exact send queue is abandoned. */
bool mg_deferred_drain(mg_deferred *self, mg_send_queue *sq);

/* The progress thread calls the rest. This queues what has been waiting for slots. The caller holds
 * the lock of the list. */
void mg_deferred_refill(mg_deferred *self, const struct mg_send_queue_list *all);
/* Relays the count of a chain that drains, or has no doorbell. Returns whether it has done
 * anything, and says whether to call it again although the count stays. */
bool mg_deferred_advance(mg_deferred *self, const mg_send_queue *sq, bool *again);
/* Handles an operation's completion; `error` is null on success. */
void mg_deferred_complete(mg_deferred *self, void *context, const char *error);
