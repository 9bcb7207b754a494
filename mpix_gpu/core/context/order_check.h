/* MPIX_GPU_CHECK's test that neighbours call their halos and collectives in one order. A host
 * function sends each call's signature when the stream reaches it, so the runs of a graph count
 * too. */
#pragma once

#include "core/context/health.h"

typedef struct mg_order {
    mg_context *context;
    pthread_mutex_t lock;
    mg_map by_peer;
    _Atomic uint64_t unconfirmed; /* calls that receive from a peer whose signature has not come */
} mg_order;

typedef struct mg_order_peer {
    int peer;
    bool sends; /* to this rank, in that call */
} mg_order_peer;

void mg_order_destroy(mg_order *order);

/* Ahead of the call's launches. A peer may be listed more than once. */
int mg_order_enqueue(mg_order *order, mg_call_signature signature, uint32_t count,
                     const mg_order_peer peers[]);
/* For the watchdog. The second fails the queue if a peer's signature can no longer come. */
void mg_order_receive(mg_order *order, int peer, mg_call_signature signature);
void mg_order_watch(mg_order *order, uint64_t now);
