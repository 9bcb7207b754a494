/* What the program has enqueued. Only the thread that uses the queue writes it, so a count costs no
 * more than a plain store. The watchdog reads the atomic members. */
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#include "kernel/abi/abi.h"

#define MG_COUNT_UP(counter)                                                                       \
    atomic_store_explicit(&(counter), atomic_load_explicit(&(counter), memory_order_relaxed) + 1,  \
                          memory_order_relaxed)

/* The direct calls that name one peer: the sends, then the receives. */
typedef struct mg_peer_counts {
    _Atomic uint64_t calls[2];
    _Atomic int32_t last_tags[2];
} mg_peer_counts;

typedef struct mg_call_counts {
    mg_peer_counts *by_peer;           /* MG_ANY is an index too */
    _Atomic uint64_t launches, pauses; /* the second counts polls in the host's own waits */
    _Atomic uint64_t team_calls;
    _Atomic pid_t thread; /* that made the last call */
    int *world_ranks;     /* by rank; constant */
    uint8_t last_kernel;
    /* Isend and Irecv requests that have not been waited for, and those above MG_SMALL_BYTES. */
    uint32_t open, open_large;
    uint64_t largest_open;
} mg_call_counts;
