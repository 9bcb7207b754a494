/* MPIX_GPU_CHECK: neighbours make their collective calls in one order. A host function tells of
 * each call when the stream reaches it, so the runs of a graph count too. */
#ifndef MG_CORE_DIAG_ORDER_CHECK_H
#define MG_CORE_DIAG_ORDER_CHECK_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "core/diag/watchdog_msg.h"

struct mg_queue;

typedef struct mg_order {
    pthread_mutex_t lock;
    mg_map by_peer;
    _Atomic uint64_t unconfirmed; /* calls that receive from a peer who has not told of its own */
} mg_order;

typedef struct mg_order_peer {
    int peer;
    bool sends; /* to this rank, in that call */
} mg_order_peer;

void mg_order_init(mg_order *order);
void mg_order_destroy(mg_order *order);

/* Ahead of the call's launches. A peer may be listed more than once. */
int mg_order_enqueue(struct mg_queue *queue, mg_call_signature signature, uint32_t count,
                     const mg_order_peer peers[]);
/* For the watchdog's thread. The second fails the queue if a peer's word can no longer come. */
void mg_order_receive(struct mg_queue *queue, int peer, mg_call_signature signature);
void mg_order_watch(struct mg_queue *queue, uint64_t now);

#endif
