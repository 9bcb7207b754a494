/* Records failures and rank states, and wakes the progress thread. Any thread may use this module
 * under any lock, because it has only atomics and calls no other module. */
#pragma once

#include <stdatomic.h>

#include "transport/transport.h"

enum { MG_CACHE_LINE = 64 };

typedef struct mg_ofi_status {
    int rank;
    _Atomic uint32_t asleep;          /* the futex on which the progress thread sleeps */
    _Atomic unsigned state;           /* this rank's mg_peer_state bits */
    _Atomic unsigned broadcast_state; /* the bits of all ranks, without MG_LEAVING */
    _Atomic int broadcast_rank;       /* the first rank that added such a bit, or -1 */
    _Atomic uint32_t version;         /* rises whenever there may be something to tell a peer */
    atomic_bool failure_claimed;      /* by the one thread that writes the next two */
    _Atomic int failure_class;        /* is set after the text */
    char failure[MG_MESSAGE_BYTES];
} mg_ofi_status;

/* If `result` is the first error, the queue will fail with it and with this thread's message. */
void mg_ofi_fail_on_error(mg_ofi_status *self, int result);
/* Adds bits to this rank's state. The progress thread then tells the peers. */
void mg_ofi_announce(mg_ofi_status *self, enum mg_peer_state state);
/* Adds bits of any rank's state to what the progress thread broadcasts. */
void mg_ofi_broadcast_state(mg_ofi_status *self, int rank, unsigned state);

/* The progress thread sleeps for a small share of its idle time. True if it was woken. */
bool mg_ofi_sleep(mg_ofi_status *self, uint64_t idle_ns);
void mg_ofi_wake(mg_ofi_status *self);
