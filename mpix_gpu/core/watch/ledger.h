/* What the program has enqueued, for the watchdog to read. Only the thread that uses the queue
 * writes it, so no entry costs more than a plain store. */
#ifndef MG_CORE_WATCH_LEDGER_H
#define MG_CORE_WATCH_LEDGER_H

#include <stdatomic.h>

#include "device/protocol/layout.h"
#include "util/thread.h"

/* The direct calls that name one peer: the sends, then the receives. */
typedef struct mg_account {
    _Atomic uint64_t calls[2];
    _Atomic int32_t last_tags[2];
} mg_account;

typedef struct mg_ledger {
    mg_account *accounts;              /* MG_ANY's, then by rank */
    _Atomic uint64_t launches, pauses; /* the latter of the host's own waits */
    _Atomic uint64_t team_calls;
    _Atomic pid_t thread; /* that made the last call */
    int *world_ranks;     /* by rank; constant */
} mg_ledger;

static inline void mg_ledger_note_thread(mg_ledger *ledger)
{
    atomic_store_explicit(&ledger->thread, mg_thread_id(), memory_order_relaxed);
}

static inline uint64_t mg_ledger_count(_Atomic uint64_t *counter)
{
    const uint64_t count = atomic_load_explicit(counter, memory_order_relaxed) + 1;
    atomic_store_explicit(counter, count, memory_order_relaxed);
    return count;
}

static inline mg_account *mg_ledger_account(const mg_ledger *ledger, int peer)
{
    return &ledger->accounts[peer - MG_ANY];
}

/* Gives a direct call its ordinal. */
static inline void mg_ledger_enter(mg_ledger *ledger, mg_step *step)
{
    mg_account *account = mg_ledger_account(ledger, step->peer);
    const bool receives = step->role == MG_RECV;
    atomic_store_explicit(&account->last_tags[receives], step->tag, memory_order_relaxed);
    step->post.ordinal = mg_ledger_count(&account->calls[receives]);
}

#endif
