/* A queue's second thread. It looks for dead peers and long waits, and answers the other ranks'
 * watchdogs. It calls neither MPI nor the GPU's driver, which can block for as long as a stall
 * lasts.
 */
#ifndef MG_CORE_QUEUE_WATCHDOG_H
#define MG_CORE_QUEUE_WATCHDOG_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "core/diag/stall_query.h"

typedef struct mg_watchdog {
    pthread_t thread;
    bool running;
    atomic_bool stopping;
    mg_watchdog_channel channel;

    pthread_mutex_t lock; /* for these; only the thread writes the inquiries */
    mg_stall_query queries[MG_STALLED_PARTIES];
    mg_wait_record match;
    uint64_t match_seen_at;

    /* The thread's. */
    mg_stall_reply own_state; /* the part that is the same for every peer */
    uint64_t questions, launches, pauses;
    uint64_t watched_at, launched_at, stream_seen_at, wait_flags_checked_at;
    uint64_t resumed_at, suspended_ns;
    uint64_t *clear_wait_flags; /* as they were at the last check */
    uint32_t number;            /* the queue's */
    LIST_ENTRY(mg_watchdog) waiting;
} mg_watchdog;

int mg_watchdog_start(struct mg_queue *queue);
void mg_watchdog_stop(struct mg_queue *queue);
/* After nothing else can ask it for a cause. */
void mg_watchdog_destroy(mg_watchdog *watchdog);

/* For the program's thread, again and again while it waits for a match. */
void mg_watchdog_note_match(mg_watchdog *watchdog, const mg_wait_record *wait);

#endif
