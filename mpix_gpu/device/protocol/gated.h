/* What short.h is to a near peer, for a far one whose ring is gated. Each function completes its
 * step, or changes none of the books and leaves it to ring.h. Such a ring lies in host memory as a
 * rule, where a GPU's read takes over a microsecond, so a header and its data are read together. */
#ifndef MG_PROTOCOL_GATED_H
#define MG_PROTOCOL_GATED_H

#include "device/protocol/arithmetic.h"
#include "device/protocol/report.h"
#include "device/protocol/ring.h"

enum {
    MG_GATED_DEPTH = MG_EAGER_BYTES / MG_UNIT_BYTES / MG_MAX_THREADS,
    MG_GATED_POLLS = MG_QUICK_POLLS / 4, /* which take as long as those of a near ring */
};

/* A thread's share of a message that the group holds in its registers. */
typedef struct mg_handful {
    mg_packet units[MG_GATED_DEPTH];
} mg_handful;

MG_FN bool mg_gated_holds(mg_group group, const mg_step *step)
{
    return !step->shape &&
           step->bytes <= (uint64_t)mg_threads(group) * MG_GATED_DEPTH * MG_UNIT_BYTES;
}

/* Where a thread's unit lies in the message. */
MG_FN uint32_t mg_gated_offset(mg_group group, uint32_t unit)
{
    return (mg_thread(group) + unit * mg_threads(group)) * MG_UNIT_BYTES;
}

MG_FN uint64_t *mg_gated_unit(uint64_t *ring, uint64_t position, uint32_t offset)
{
    return mg_window_at(mg_ring_window(ring, position + MG_NOTE_WORDS), offset / MG_UNIT_BYTES);
}

/* ring.h makes a new channel known to the leader, and does all that large messages need. The
 * queue may fail between two threads' looks, so they must vote. */
MG_FN bool mg_gated_is_hindered(mg_engine *engine, const mg_step *step)
{
    const mg_channel *channel = mg_engine_channel(engine, step->channel);
    const uint64_t failed = mg_peek(&engine->head.failed);
    const uint64_t known = engine->head.near_channels + mg_peek(&engine->head.far_channels);
    return failed | channel->outbox.head | channel->large | (step->channel >= known) |
           (step->bytes > channel->eager_bytes);
}

MG_FN bool mg_gated_send(mg_group group, const mg_op *op, const mg_step *step)
{
    mg_engine *engine = op->head.engine;
    mg_channel *channel = mg_engine_channel(engine, step->channel);
    const uint32_t bytes = (uint32_t)step->bytes, held = mg_gated_holds(group, step) ? bytes : 0;
    mg_handful data = {{{0, 0}}};
    MG_UNROLL
    for (uint32_t i = 0; i < MG_GATED_DEPTH; i++) {
        const uint32_t at = mg_gated_offset(group, i);
        if (at < held)
            data.units[i] = mg_unit_load(step->buffer + at, held - at);
    }
    const uint64_t sent = channel->sent, room = mg_ring_room(channel);
    uint64_t *ring = channel->ring_out;
    if (MG_RARELY(
            mg_any(group, mg_gated_is_hindered(engine, step) || room < mg_ring_best_room(bytes))))
        return false;

    MG_UNROLL
    for (uint32_t i = 0; i < MG_GATED_DEPTH; i++)
        if (mg_gated_offset(group, i) < held)
            mg_store_packet(mg_gated_unit(ring, sent, mg_gated_offset(group, i)), data.units[i]);
    if (held < bytes)
        mg_ring_copy(group, ring, sent + MG_NOTE_WORDS, mg_step_view(step, true), bytes, true);
    if (mg_thread(group) == 0)
        mg_header_put(mg_ring_window(ring, sent), step->tag, 0, bytes, 0);
    mg_sync(group);
    if (mg_thread(group) == 0) {
        const uint64_t end = sent + mg_ring_words(true, bytes);
        mg_far_ring(&channel->port_out->packets, channel->ring_doorbell, sent / 2, end / 2);
        channel->sent = end;
        mg_transfer_init(&engine->transfers[step->post.transfer], step, false);
        /* Behind the message, and in good time for a later one. */
        if (MG_RARELY(room < MG_RING_WORDS * 3 / 4))
            mg_ring_refresh(channel);
    }
    return true;
}

/* The open words, or 0 if the peer is slow. */
MG_FN uint32_t mg_gated_await(mg_group group, const mg_channel *channel, uint64_t taken)
{
    const uint64_t *gate = &channel->port_in->packets;
    uint64_t open = 0;
    for (uint32_t polls = 0; mg_thread(group) == 0 && polls < MG_GATED_POLLS; mg_relax(polls++))
        if ((open = mg_ring_open(gate, taken)))
            break;
    return (uint32_t)mg_broadcast(group, open);
}

MG_FN bool mg_gated_receive(mg_group group, const mg_op *op, const mg_step *step)
{
    mg_engine *engine = op->head.engine;
    mg_channel *channel = mg_engine_channel(engine, step->channel);
    const uint64_t taken = channel->taken;
    uint64_t *ring = channel->ring_in;
    const uint32_t others = engine->head.rolls[MG_POSTED_RECEIVES].head |
                            engine->head.rolls[MG_UNMATCHED_MESSAGES].head;
    if (MG_RARELY(mg_any(group, mg_gated_is_hindered(engine, step) || others)))
        return false;
    const uint32_t open = mg_gated_await(group, channel, taken);
    if (MG_RARELY(open < MG_NOTE_WORDS))
        return false;

    /* What lies behind the message is read too, if the buffer has room for it, and is dropped. */
    const bool holds = mg_gated_holds(group, step);
    const uint64_t held = holds ? mg_min(step->bytes, (open - MG_NOTE_WORDS) * sizeof *ring) : 0;
    mg_handful data = {{{0, 0}}};
    MG_UNROLL
    for (uint32_t i = 0; i < MG_GATED_DEPTH; i++)
        if (mg_gated_offset(group, i) < held)
            data.units[i] = mg_load_packet(mg_gated_unit(ring, taken, mg_gated_offset(group, i)));
    mg_note *header = mg_shared(group)->headers;
    const bool unfit =
        mg_thread(group) == 0 &&
        (!mg_note_get(mg_ring_window(ring, taken), header) || mg_header_origin(header) ||
         header->word[1] > step->bytes || !mg_fits(step->tag, mg_header_tag(header)) ||
         open < mg_ring_words(true, header->word[1]));
    if (MG_RARELY(mg_any(group, unfit)))
        return false;

    const uint32_t length = (uint32_t)header->word[1];
    MG_UNROLL
    for (uint32_t i = 0; i < MG_GATED_DEPTH; i++) {
        const uint32_t at = mg_gated_offset(group, i);
        if (holds && at < length)
            mg_unit_store(step->buffer + at, length - at, data.units[i]);
    }
    if (!holds)
        mg_ring_copy(group, ring, taken + MG_NOTE_WORDS, mg_step_view(step, true), length, false);
    mg_sync(group);
    if (mg_thread(group) == 0) {
        mg_report_status(step, step->peer, mg_header_tag(header), length);
        mg_ring_give_back(channel, taken + mg_ring_words(true, length));
    }
    return true;
}

#endif
