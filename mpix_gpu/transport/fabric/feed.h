/* A feed is a sequence of work entries to one peer, which the stream releases by raising a count.
 * An entry follows from its place in the sequence alone, so it can be queued at the NIC before the
 * stream gets there (deferred.h), or be run by a thread afterwards (runner.h). */
#ifndef MG_TRANSPORT_FABRIC_FEED_H
#define MG_TRANSPORT_FABRIC_FEED_H

#include <stdatomic.h>
#include <sys/queue.h>

#include "transport/net.h"

/* A signal travels in completion data: a word of the board, and above it what to add to that. Where
 * there are 64 bits, the top ones may name another word, which gets 1 (rider.h). */
enum { MG_SIGNAL_BITS = 20, MG_RIDER_SHIFT = 64 - MG_SIGNAL_BITS };

enum { MG_CACHE_LINE = 64 };

enum mg_feed_kind {
    MG_FEED_CREDITS, /* signals alone */
    MG_FEED_ROUNDS,  /* two buffers in turn, each with a signal of its own */
    MG_FEED_RING,    /* the count is a position, in packets */
};

/* A write, a signal, or a signal that follows a write's delivery. */
typedef struct mg_entry {
    char *from;
    uint64_t to, bytes;
    uint64_t signal, amount;
    uint32_t buffer;
    uint64_t threshold; /* the count that releases it */
    uint64_t end;       /* the ticket after it */
} mg_entry;

/* A ticket is a place in the sequence. A round has one for each part; otherwise they are counts. */
typedef struct mg_feed {
    /* Constant. */
    enum mg_feed_kind kind;
    const uint64_t *rung;
    char *from;
    void *descriptor;
    uint64_t bytes, stride;
    uint64_t parts, part_bytes; /* of a round; the last takes the rest */
    bool rings_parts;           /* the count is of those, and not of rounds */
    const uint64_t *lengths;    /* in the place of `bytes`, by buffer */
    uint64_t most_amount;       /* of one signal */
    uint64_t origin;            /* the count at first: 0, unless MPIX_GPU_WRAP is set */
    uint32_t first_buffer;
    bool signals;           /* after its writes */
    bool rides;             /* its credits may */
    struct mg_chain *chain; /* null if the thread runs all of it */

    /* Constant once it is joined. */
    struct mg_contact *contact;
    mg_far_name target;
    atomic_bool joined;
    LIST_ENTRY(mg_feed) link;
    _Atomic uint32_t running; /* entries that the thread has begun */
    /* The count at which the thread last found nothing left to do; it looks no further until that
     * changes, and so leaves the rest in the cache of the thread that enqueues. */
    uint64_t settled_at;
    atomic_bool ending;
    uint64_t waits_until, credit_lap; /* rider.c's */
    LIST_ENTRY(mg_feed) among_riders;

    char apart[MG_CACHE_LINE];
    _Atomic uint64_t issued;                     /* the first ticket that no executor has */
    uint64_t expected, guess_limit, guess_ahead; /* deferred.c's */
    char apart_from_the_next[MG_CACHE_LINE];
} mg_feed;

static inline uint64_t mg_feed_tickets(const mg_feed *feed, uint64_t count)
{
    return feed->parts && !feed->rings_parts ? count * feed->parts : count;
}

static inline uint64_t mg_feed_rung(const mg_feed *feed)
{
    return __atomic_load_n(feed->rung, __ATOMIC_ACQUIRE);
}

/* The first ticket that the stream has not released. */
static inline uint64_t mg_feed_reached(const mg_feed *feed)
{
    return mg_feed_tickets(feed, mg_feed_rung(feed));
}

/* The next entry, which ends at `limit` or before. */
mg_entry mg_feed_next(const mg_feed *feed, uint64_t limit);
void mg_feed_join(mg_feed *feed, struct mg_contact *contact, mg_far_name target,
                  uint64_t data_offset, uint64_t signal_offset);

#endif
