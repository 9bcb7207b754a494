/* What the service thread does for direct calls. It is their last resort: when a start has stayed
 * deferred, or a call has stayed open, for a millisecond in which the stream did nothing for it, it
 * launches a background kernel. It also gives the store of unexpected messages its slabs. */
#pragma once

#include "core/p2p/start_log.h"

enum { MG_STORE_SLABS = 6 };

typedef struct mg_background {
    mg_start_log *log;
    pthread_mutex_t lock; /* is held from the test for a failure until the launch */
    /* What it saw at its last look, and when the next is. */
    uint64_t serial, posted, open;
    uint64_t changed_at, next_at, interval_ns;
    mg_region slabs[MG_STORE_SLABS];
} mg_background;

void mg_background_init(mg_background *background, mg_start_log *log);
/* Returns the nanoseconds after which it wants to be called again. An error fails the queue. */
uint64_t mg_background_serve(mg_background *background);
/* Waits for the last background kernel. The queue has failed, or the service thread has stopped. */
void mg_background_drain(mg_background *background);
void mg_background_destroy(mg_background *background);
