/* What the program has enqueued, for the watchdog to read. Only the thread that uses the queue
 * writes it, so no entry costs more than a plain store. */
#ifndef MG_CORE_DIAG_CALL_COUNTS_H
#define MG_CORE_DIAG_CALL_COUNTS_H

#include <stdatomic.h>

#include "kernel/abi/abi.h"
#include "util/thread.h"

/* The direct calls that name one peer: the sends, then the receives. */
typedef struct mg_peer_counts {
    _Atomic uint64_t calls[2];
    _Atomic int32_t last_tags[2];
} mg_peer_counts;

typedef struct mg_call_counts {
    mg_peer_counts *by_peer;           /* MG_ANY's, then by rank */
    _Atomic uint64_t launches, pauses; /* the latter of the host's own waits */
    _Atomic uint64_t team_calls;
    _Atomic pid_t thread; /* that made the last call */
    int *world_ranks;     /* by rank; constant */
} mg_call_counts;

static inline void mg_call_counts_note_thread(mg_call_counts *counts)
{
    atomic_store_explicit(&counts->thread, mg_thread_id(), memory_order_relaxed);
}

static inline uint64_t mg_count_up(_Atomic uint64_t *counter)
{
    const uint64_t count = atomic_load_explicit(counter, memory_order_relaxed) + 1;
    atomic_store_explicit(counter, count, memory_order_relaxed);
    return count;
}

static inline mg_peer_counts *mg_call_counts_of(const mg_call_counts *counts, int peer)
{
    return &counts->by_peer[peer - MG_ANY];
}

/* Gives a direct call its ordinal. */
static inline void mg_call_counts_add(mg_call_counts *counts, mg_step *step)
{
    mg_peer_counts *counts_of_peer = mg_call_counts_of(counts, step->peer);
    const bool receives = step->role == MG_RECV;
    atomic_store_explicit(&counts_of_peer->last_tags[receives], step->tag, memory_order_relaxed);
    step->post.ordinal = mg_count_up(&counts_of_peer->calls[receives]);
}

#endif
