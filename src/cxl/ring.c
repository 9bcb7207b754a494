#include "cxl/ring.h"

typedef struct credit {
    uint64_t done, check, unused[6];
} credit;

void mg_ring_init(mg_ring *ring, const mg_arena *arena, const mg_object *object)
{
    *ring = (mg_ring){.lines = &arena->medium.lines,
                      .object = *object,
                      .salt = mg_pool_check(arena->medium.header.identity, &object->id, 1),
                      .capacity = object->bytes - MG_CACHE_LINE};
}

/* The payloads have been read by now, so the producer may overwrite them. */
static void give_credit(mg_ring *ring)
{
    const credit line = {ring->done, mg_pool_check(ring->salt, &ring->done, 1), {0}};
    mg_lines_stream(ring->lines, ring->object.at, &line, sizeof line);
    mg_lines_publish(ring->lines, "credit out");
    ring->credited = ring->done;
}

void mg_ring_accept(mg_ring *ring, const mg_arena *arena, const mg_object *object)
{
    mg_ring_init(ring, arena, object);
    give_credit(ring);
}

static void read_credit(mg_ring *ring)
{
    credit line;
    mg_lines_invalidate(ring->lines, ring->object.at, sizeof line);
    mg_lines_refresh(ring->lines, "credit in");
    memcpy(&line, ring->lines->base + ring->object.at, sizeof line);
    if (line.check != mg_pool_check(ring->salt, &line.done, 1) || line.done > ring->done ||
        line.done < ring->credited)
        return;
    ring->credited = line.done;
    ring->is_heard = true;
}

bool mg_ring_is_accepted(mg_ring *ring)
{
    if (!ring->is_heard)
        read_credit(ring);
    return ring->is_heard;
}

static uint64_t whole_lines(uint64_t bytes)
{
    return (bytes + MG_CACHE_LINE - 1) / MG_CACHE_LINE * MG_CACHE_LINE;
}

/* A range of the ring as two ranges of the pool, since it may wrap. */
typedef struct pool_ranges {
    uint64_t at[2], bytes[2];
} pool_ranges;

static pool_ranges locate(const mg_ring *ring, uint64_t ahead, uint64_t bytes)
{
    const uint64_t start = ring->object.at + MG_CACHE_LINE, past = ring->place + ahead;
    const uint64_t place = past < ring->capacity ? past : past - ring->capacity;
    const uint64_t first = bytes < ring->capacity - place ? bytes : ring->capacity - place;
    return (pool_ranges){{start + place, start}, {first, bytes - first}};
}

static void stream(const mg_ring *ring, uint64_t ahead, const char *data, uint64_t bytes)
{
    const pool_ranges where = locate(ring, ahead, bytes);
    mg_lines_stream(ring->lines, where.at[0], data, where.bytes[0]);
    if (where.bytes[1])
        mg_lines_stream(ring->lines, where.at[1], data + where.bytes[0], where.bytes[1]);
}

static void advance(mg_ring *ring, const mg_frame *frame)
{
    const uint64_t span = sizeof *frame + whole_lines(frame->bytes);
    ring->done += span;
    ring->place += span;
    ring->place -= ring->place < ring->capacity ? 0 : ring->capacity;
}

bool mg_ring_put(mg_ring *ring, mg_frame *frame, const void *payload)
{
    const uint64_t end = ring->done + sizeof *frame + whole_lines(frame->bytes);
    if (end - ring->credited > ring->capacity)
        read_credit(ring);
    if (end - ring->credited > ring->capacity)
        return false;
    if (frame->bytes) {
        /* Memory takes a whole line much faster than a part of one. */
        char last[MG_CACHE_LINE] = {0};
        const uint64_t rest = frame->bytes % MG_CACHE_LINE, body = frame->bytes - rest;
        stream(ring, sizeof *frame, payload, body);
        memcpy(last, (const char *)payload + body, rest);
        stream(ring, sizeof *frame + body, last, whole_lines(rest));
        mg_lines_publish(ring->lines, "payload out");
    }
    frame->stamp = mg_pool_check(ring->salt + ring->done, frame, 7);
    stream(ring, 0, (const char *)frame, sizeof *frame);
    mg_lines_publish(ring->lines, "frame out");
    advance(ring, frame);
    return true;
}

void mg_ring_watch(const mg_ring *ring)
{
    mg_lines_invalidate(ring->lines, locate(ring, 0, 0).at[0], sizeof(mg_frame));
}

void mg_rings_poll(const mg_lines *lines)
{
    mg_lines_refresh(lines, "frame in");
}

bool mg_ring_look(const mg_ring *ring, mg_frame *frame)
{
    memcpy(frame, ring->lines->base + locate(ring, 0, 0).at[0], sizeof *frame);
    return frame->stamp == mg_pool_check(ring->salt + ring->done, frame, 7);
}

void mg_ring_take(mg_ring *ring, const mg_frame *frame, void *payload, uint64_t bytes)
{
    if (bytes) {
        const pool_ranges where = locate(ring, sizeof *frame, bytes);
        mg_lines_invalidate(ring->lines, where.at[0], where.bytes[0]);
        mg_lines_invalidate(ring->lines, where.at[1], where.bytes[1]);
        mg_lines_refresh(ring->lines, "payload in");
        memcpy(payload, ring->lines->base + where.at[0], where.bytes[0]);
        memcpy((char *)payload + where.bytes[0], ring->lines->base + where.at[1], where.bytes[1]);
    }
    advance(ring, frame);
    if (ring->done - ring->credited >= ring->capacity / 4)
        give_credit(ring);
}
