/* Frames from one producer to one consumer. The first line of the object is the consumer's, and
 * says how much it has taken. All others are the producer's. A frame is a line, and a payload in
 * whole lines after it. Its stamp covers the object, the place in the stream and the rest of the
 * line, so neither an old frame nor half of one passes, and a ring needs no clearing. */
#ifndef MG_CXL_RING_H
#define MG_CXL_RING_H

#include "cxl/arena.h"

enum { MG_RING_LEAST_BYTES = 64 << 10, MG_FRAME_MOST_BYTES = 16 << 10 };

typedef struct mg_frame {
    uint32_t kind, bytes; /* of the payload */
    uint64_t words[6];
    uint64_t stamp;
} mg_frame;

/* One end. */
typedef struct mg_ring {
    const mg_lines *lines;
    mg_object object;
    uint64_t salt, capacity;
    uint64_t done, place; /* bytes so far, and where that is in the ring */
    uint64_t credited;    /* the last `done` that the consumer has told of */
    bool is_heard;        /* the consumer has said anything */
} mg_ring;

/* Both need an object of at least MG_RING_LEAST_BYTES. */
void mg_ring_init(mg_ring *ring, const mg_arena *arena, const mg_object *object);
void mg_ring_accept(mg_ring *ring, const mg_arena *arena, const mg_object *object);

/* The producer's. False if there is no room now. */
bool mg_ring_put(mg_ring *ring, mg_frame *frame, const void *payload);
bool mg_ring_is_accepted(mg_ring *ring);

/* The consumer's. A look sees what came before the last poll, and maybe more. Several rings share a
 * poll: mg_ring_watch each, and then mg_rings_poll. */
void mg_ring_watch(const mg_ring *ring);
void mg_rings_poll(const mg_lines *lines);
bool mg_ring_look(const mg_ring *ring, mg_frame *frame);
/* Copies the first bytes of the payload, and moves past the frame, whose length must be sound. */
void mg_ring_take(mg_ring *ring, const mg_frame *frame, void *payload, uint64_t bytes);

#endif
