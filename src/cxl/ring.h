/* A FIFO of frames in the pool, from one producer to one consumer.
 * The consumer writes only the object's first cache line, which holds the credit: how much it has
 * consumed. A frame is a header line, followed by a payload in whole lines. Its `stamp` is a
 * checksum of the object, the position and the header. So neither a stale nor a partial frame is
 * accepted, and a ring needs no clearing. */
#ifndef MG_CXL_RING_H
#define MG_CXL_RING_H

#include "cxl/arena.h"

enum { MG_RING_LEAST_BYTES = 64 << 10, MG_FRAME_MOST_BYTES = 16 << 10 };

typedef struct mg_frame {
    uint32_t kind, bytes; /* `bytes` is the payload's length */
    uint64_t words[6];
    uint64_t stamp;
} mg_frame;

/* The producer's or the consumer's end of a ring. */
typedef struct mg_ring {
    const mg_lines *lines;
    mg_object object;
    uint64_t salt, capacity;
    uint64_t done, place; /* the bytes so far, and that position's offset in the ring */
    uint64_t credited;    /* the last `done` that the consumer has published */
    bool is_heard;        /* the consumer has published its first credit */
} mg_ring;

/* The producer calls the first, and the consumer the second. Both need an object of at least
 * MG_RING_LEAST_BYTES. */
void mg_ring_init(mg_ring *ring, const mg_arena *arena, const mg_object *object);
void mg_ring_accept(mg_ring *ring, const mg_arena *arena, const mg_object *object);

/* The producer calls these. The put returns false if there is no room now. */
bool mg_ring_put(mg_ring *ring, mg_frame *frame, const void *payload);
bool mg_ring_is_accepted(mg_ring *ring);

/* The consumer calls these. A look sees at least the frames that arrived before the last poll.
 * Several rings can share a poll's fence: call mg_ring_watch on each, and then mg_rings_poll. */
void mg_ring_watch(const mg_ring *ring);
void mg_rings_poll(const mg_lines *lines);
bool mg_ring_look(const mg_ring *ring, mg_frame *frame);
/* Copies the first `bytes` of the payload, and consumes the frame. The caller has checked its
 * length. */
void mg_ring_take(mg_ring *ring, const mg_frame *frame, void *payload, uint64_t bytes);

#endif
