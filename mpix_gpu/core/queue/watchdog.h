/* A queue's part in the watchdog thread. It looks for dead peers and long waits, and answers the
 * other ranks' watchdogs. It calls neither MPI nor the GPU's driver, which can block for as long as
 * a stall lasts. */
#pragma once

#include "core/diag/stall_query.h"

struct mg_queue;

typedef struct mg_watchdog {
    mg_ctrl_client client;
    mg_stall_reply own_state;  /* the part that is the same for every peer */
    uint64_t launches, pauses; /* the counts at the last round */
    uint64_t watched_at, launched_at, stream_seen_at, wait_flags_checked_at;
    uint32_t blocked_rounds; /* in a row, in which the set-up was due and another queue waited */
    uint64_t resumed_at, suspended_ns;
    uint64_t *clear_wait_flags; /* as they were at the last check */
    uint32_t number;            /* the queue's */
    LIST_ENTRY(mg_watchdog) waiting;
} mg_watchdog;

int mg_watchdog_start(struct mg_queue *queue);
/* Does nothing to one that is all zero. */
void mg_watchdog_stop(mg_watchdog *self);
