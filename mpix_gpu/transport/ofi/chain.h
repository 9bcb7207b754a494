/* Turns the work requests of send queues into triggered operations.
 *
 * A chain is the counters that link them:
 *
 *   stream --> trigger --write--> delivered --signal-->
 *
 * A write or a signal alone hangs on `trigger`, and so does a flag where writes land in order.
 * Writes may overtake each other, so each of the two buffers has its own `delivered`.
 *
 * The send queues of a group share one chain. Each adds 1 to the trigger in a round, and all their
 * operations wait for the sum. A zero-copy receiver's CTS adds to its sender's trigger likewise.
 * The lock of mg_deferred guards a chain. */
#pragma once

#include "transport/ofi/memory.h"
#include "transport/ofi/work_request.h"

/* libfabric may use this memory until it has reported the operation's completion. */
typedef struct mg_triggered_op {
    struct fi_deferred_work work; /* it begins with the context */
    mg_wr_args args;
    struct mg_chain *chain;
    const mg_ofi_peer *peer;
    uint64_t count; /* of the stream, that releases it */
    bool speculative;
    TAILQ_ENTRY(mg_triggered_op) link, submit_link;
} mg_triggered_op;

TAILQ_HEAD(mg_triggered_ops, mg_triggered_op);

typedef struct mg_chain {
    const mg_ofi_memory *memory;
    mg_counter *trigger, *delivered[2];
    uint64_t *doorbell; /* the stream's address; null on sockets */
    /* sockets reports no completion of deferred work. It counts here what `delivered` does not. */
    mg_counter *finished;
    struct mg_send_queue_list members; /* the first stands for all */
    uint32_t member_count, announced;  /* the latter have been told of the next round */
    uint32_t weight;                   /* what one count of the stream adds to the trigger */
    uint32_t round_size;               /* the operations that it releases */
    const mg_ofi_peer *self;           /* to which a zero-copy sender signals its delivery */

    struct mg_triggered_ops ops; /* that have not completed, in the stream's order */
    uint64_t last_count;
    uint64_t writes[2], operations; /* so far: on each `delivered`, and in all */
    /* What the trigger has got from members that have left, from the host, and from a peer. */
    uint64_t departed, added, cleared;
    bool draining, failed;
    struct mg_chain *next_leaked;
} mg_chain;

/* mg_chain_destroy must follow if the chain is set. */
int mg_chain_create(const mg_ofi_memory *memory, mg_chain **chain);
/* If work may still be at the NIC, the chain's memory and counters stay taken. */
void mg_chain_destroy(mg_chain *chain);
/* Only before the chain's first operation. */
int mg_chain_join(mg_chain *chain, mg_send_queue *sq);
void mg_chain_leave(mg_chain *chain, mg_send_queue *sq);

bool mg_chain_can_extend(const mg_chain *chain);
/* Makes the operations that the next count releases. It moves them from `spares` to the end of
 * `ops`, and returns the first. `limit` and each member's `bytes` are as for mg_send_queue_at;
 * null stands for the most. */
mg_triggered_op *mg_chain_extend(mg_chain *chain, uint64_t limit, const uint64_t bytes[],
                                 struct mg_triggered_ops *spares);

/* Adds to the trigger what the stream cannot, or in a drain never will. False if there is nothing.
 */
bool mg_chain_relay(mg_chain *chain);
/* For sockets. Returns how many of the first operations are known to have completed. */
uint32_t mg_chain_count_finished(const mg_chain *chain);
