/* A feed is a sequence of work entries to one peer, which the stream releases by raising a count.
 * An entry follows from its place in the sequence alone, so it can be queued at the NIC before the
 * stream gets there (deferred.h), or be run by a thread afterwards (proxy.h). */
#ifndef MG_TRANSPORT_OFI_WORK_REQUEST_H
#define MG_TRANSPORT_OFI_WORK_REQUEST_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "transport/transport.h"

/* A signal travels in completion data: a word of the board, and above it what to add to that. Where
 * there are 64 bits, the top ones may name another word, which gets 1 (piggyback.h). */
enum { MG_SIGNAL_BITS = 20, MG_PIGGYBACK_SHIFT = 64 - MG_SIGNAL_BITS };

enum { MG_CACHE_LINE = 64 };

enum mg_send_queue_kind {
    MG_SEND_QUEUE_CREDITS, /* signals alone */
    MG_SEND_QUEUE_ROUNDS,  /* two buffers in turn, each with a signal of its own */
    MG_SEND_QUEUE_FIFO,    /* the count is a position, in packets */
};

/* A write, a signal, or a signal that follows a write's delivery. */
typedef struct mg_work_request {
    char *from;
    uint64_t to, bytes;
    uint64_t signal, amount;
    uint32_t buffer;
    uint64_t threshold; /* the count that releases it */
    uint64_t end;       /* the ticket after it */
} mg_work_request;

/* A ticket is a place in the sequence. A round has one for each part; otherwise they are counts. */
typedef struct mg_send_queue {
    /* Constant. */
    enum mg_send_queue_kind kind;
    const uint64_t *released;
    char *from;
    void *descriptor;
    uint64_t bytes, stride;
    uint64_t parts, part_bytes; /* of a round; the last takes the rest */
    bool releases_parts;        /* the count is of those, and not of rounds */
    const uint64_t *lengths;    /* in the place of `bytes`, by buffer */
    uint64_t most_amount;       /* of one signal */
    uint64_t origin;            /* the count at first: 0, unless MPIX_GPU_WRAP is set */
    uint32_t first_buffer;
    bool signals;           /* after its writes */
    bool may_piggyback;     /* its credits may */
    struct mg_chain *chain; /* null if the thread runs all of it */

    /* Constant once it is joined. */
    struct mg_ofi_peer *peer;
    mg_net_address target;
    atomic_bool joined;
    LIST_ENTRY(mg_send_queue) link;
    _Atomic uint32_t running; /* entries that the thread has begun */
    /* The count at which the thread last found nothing left to do; it looks no further until that
     * changes, and so leaves the rest in the cache of the thread that enqueues. */
    uint64_t settled_at;
    atomic_bool ending;
    uint64_t waits_until, credit_lap; /* piggyback.c's */
    LIST_ENTRY(mg_send_queue) piggyback_link;

    char apart[MG_CACHE_LINE];
    _Atomic uint64_t issued;                     /* the first ticket that no executor has */
    uint64_t expected, guess_limit, guess_ahead; /* deferred.c's */
    char apart_from_the_next[MG_CACHE_LINE];
} mg_send_queue;

static inline uint64_t mg_send_queue_seqs(const mg_send_queue *sq, uint64_t count)
{
    return sq->parts && !sq->releases_parts ? count * sq->parts : count;
}

static inline uint64_t mg_send_queue_released(const mg_send_queue *sq)
{
    return __atomic_load_n(sq->released, __ATOMIC_ACQUIRE);
}

/* The first ticket that the stream has not released. */
static inline uint64_t mg_send_queue_reached(const mg_send_queue *sq)
{
    return mg_send_queue_seqs(sq, mg_send_queue_released(sq));
}

/* The next entry, which ends at `limit` or before. */
mg_work_request mg_send_queue_next(const mg_send_queue *sq, uint64_t limit);
void mg_send_queue_join(mg_send_queue *sq, struct mg_ofi_peer *peer, mg_net_address target,
                        uint64_t data_offset, uint64_t signal_offset);

#endif
