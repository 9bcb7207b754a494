/* Defines a send queue, and computes its work requests.
 *
 * A send queue is a sequence of work requests to one peer, which the stream releases by raising a
 * count. A work request follows from its sequence number alone. So it can be queued at the NIC
 * before the stream gets there (deferred.h), or be posted by the proxy afterwards (proxy.h). */
#pragma once

#include <rdma/fi_trigger.h>

#include "transport/ofi/peer.h"

enum mg_send_queue_kind {
    MG_SEND_QUEUE_CREDITS, /* it sends signals and no data */
    MG_SEND_QUEUE_ROUNDS,  /* it writes two buffers in turn, each with a signal of its own */
    MG_SEND_QUEUE_FIFO,    /* the count is a position in a FIFO, in LL lines */
};

/* A write, a signal, or a write whose delivery is followed by a signal. */
typedef struct mg_work_request {
    char *from;
    void *descriptor;
    uint64_t to, key, bytes; /* there is no write if `bytes` is 0 */
    uint64_t signal, amount; /* the index of a word in the signal page, and what is added to it */
    uint32_t buffer;
    bool ends_round;    /* if the send queue has flags, its flag follows */
    uint64_t threshold; /* the count that releases it */
    uint64_t end;       /* the sequence number after it */
} mg_work_request;

/* Sequence numbers equal the stream's count, except that each part of a round has its own. */
typedef struct mg_send_queue {
    /* These are constant once it is open. */
    enum mg_send_queue_kind kind;
    const uint64_t *released; /* the stream's count */
    uint64_t origin;          /* its first value */
    char *from;
    void *descriptor;           /* of the memory region that holds `from` */
    uint64_t bytes, stride;     /* of each of the two buffers */
    uint64_t parts, part_bytes; /* the writes of a round; the last takes the remaining bytes */
    bool releases_parts;        /* the stream counts parts, not rounds */
    const uint64_t *lengths;    /* if set, the stream's length for each buffer replaces `bytes` */
    uint64_t max_amount;        /* of one signal */
    uint32_t first_buffer;
    bool signals; /* a signal follows each write */
    /* Or else, if this is set, a write of one of these two words follows each round. */
    uint64_t *flags;
    uint64_t flag_stride; /* between their targets */
    /* For a zero-copy sender: the receiver's starts, which release a round together with the
     * stream's, and the words in which the NIC and the proxy count the rounds that each has
     * delivered. */
    const uint64_t *cts;
    uint64_t *delivered, *delivered_by_proxy;
    /* The program's buffers depend on it, so a work request leaves only if it is released. */
    bool is_exact;
    bool is_collective;
    uint32_t group;         /* as in mg_pair_usage */
    bool may_piggyback;     /* its credits may be piggybacked on data */
    struct mg_chain *chain; /* null if the proxy posts all its work requests */

    /* These are constant once `connected` is set. */
    mg_ofi_peer *peer;
    mg_net_address target;
    atomic_bool connected;

    atomic_bool closing;
    _Atomic uint32_t in_flight; /* work requests that the proxy has posted */
    /* The lock of mg_send_queues guards these. While the count stays at `idle_at`, the progress
     * thread reads no further, and so leaves the rest in the cache of the thread that enqueues. */
    LIST_ENTRY(mg_send_queue) link, piggyback_link;
    uint64_t idle_at;
    uint64_t waits_until, credit_scan; /* for piggyback.c */

    /* If there is a chain, the lock of mg_deferred guards changes to these. */
    char padding_before[MG_CACHE_LINE];
    _Atomic uint64_t issued; /* the first sequence number that neither NIC nor proxy has taken */
    uint64_t expected, speculate_until, speculate_ahead; /* for deferred.c */
    uint64_t announced_seqs, announced_bytes;            /* until all of its chain have theirs */
    LIST_ENTRY(mg_send_queue) chain_link;
    char padding_after[MG_CACHE_LINE];
} mg_send_queue;

LIST_HEAD(mg_send_queue_list, mg_send_queue);

/* libfabric's arguments for a work request. This points into itself, so it cannot be moved. */
typedef struct mg_wr_args {
    struct fi_op_rma write;
    struct iovec write_from;
    void *descriptor;
    struct fi_rma_iov write_to;
    struct fi_op_atomic signal;
    struct fi_ioc signal_from;
    struct fi_rma_ioc signal_to;
    uint64_t amount; /* a NIC reads it only when the signal is triggered */
} mg_wr_args;

/* Converts the stream's count to a sequence number. */
static inline uint64_t mg_send_queue_seq(const mg_send_queue *sq, uint64_t count)
{
    return sq->kind == MG_SEND_QUEUE_ROUNDS && !sq->releases_parts ? count * sq->parts : count;
}

static inline uint64_t mg_send_queue_released(const mg_send_queue *sq)
{
    const uint64_t count = __atomic_load_n(sq->released, __ATOMIC_ACQUIRE);
    return sq->cts ? mg_min(count, __atomic_load_n(sq->cts, __ATOMIC_ACQUIRE)) : count;
}

/* Returns the first sequence number that the stream has not released. */
static inline uint64_t mg_send_queue_reached(const mg_send_queue *sq)
{
    return mg_send_queue_seq(sq, mg_send_queue_released(sq));
}

/* Returns the work request that starts at `issued`. It ends at `limit` or before. A round has so
 * many `bytes`. */
mg_work_request mg_send_queue_at(const mg_send_queue *sq, uint64_t limit, uint64_t bytes);
/* The same for one that the stream has released, and so has given its length. */
mg_work_request mg_send_queue_next(const mg_send_queue *sq, uint64_t limit);
/* Returns the write of a buffer's flag. `descriptor` is the signal page's. */
mg_work_request mg_send_queue_flag(const mg_send_queue *sq, uint32_t buffer, void *descriptor);
void mg_wr_args_init(mg_wr_args *self, const mg_send_queue *sq, const mg_work_request *wr,
                     void *context);
