/* The short way through ring.h, for a small message that meets no other. Each function either does
 * the whole of its step, or changes none of the books and leaves the step to ring.h. */
#ifndef MG_PROTOCOL_SHORT_H
#define MG_PROTOCOL_SHORT_H

#include "device/protocol/report.h"
#include "device/protocol/ring.h"

MG_FN bool mg_short_send(mg_group group, const mg_op *op, const mg_step *step, uint32_t depth)
{
    mg_engine *engine = op->head.engine;
    mg_channel *channel = mg_engine_channel(engine, (uint32_t)step->peer);
    const uint32_t bytes = (uint32_t)step->bytes, needed = mg_ring_best_room(bytes);
    const mg_batch batch = mg_pack_begin(group, step->buffer, bytes, depth);
    const uint64_t failed = mg_peek(&engine->head.failed);
    const uint64_t sent = channel->sent, credit = channel->credit;
    const uint32_t waiting = channel->outbox.head;
    const mg_port *port = channel->port_in;
    if (MG_RARELY(failed | waiting | (MG_RING_WORDS - (sent - credit) < needed)))
        return false;

    mg_pack(group, mg_ring_window(step->post.ring, sent + MG_NOTE_WORDS), step->buffer, bytes,
            mg_packets_for(bytes), depth, batch);
    if (mg_thread(group) == 0)
        mg_header_put(mg_ring_window(step->post.ring, sent), step->tag, 0, bytes, NULL);
    mg_sync(group);
    if (mg_thread(group) == 0) {
        channel->sent = sent + mg_ring_words(bytes);
        engine->transfers[step->post.transfer].pending = false;
        engine->transfers[step->post.transfer].length = 0;
        /* Behind the message, and in good time for a later one. */
        if (sent - credit > MG_RING_WORDS / 4)
            channel->credit = mg_peek(&port->credit);
    }
    return true;
}

/* Every thread watches the header, and with it its own first packet of the data. */
MG_FN bool mg_short_receive(mg_group group, const mg_op *op, const mg_step *step, uint32_t depth)
{
    mg_engine *engine = op->head.engine;
    mg_channel *channel = mg_engine_channel(engine, (uint32_t)step->peer);
    const uint64_t failed = mg_peek(&engine->head.failed), taken = channel->taken;
    const uint32_t others = engine->head.posted.head | engine->head.unmatched.head | channel->arriving;
    uint64_t *credit = &channel->port_out->credit;
    if (MG_RARELY(failed | others))
        return false;

    const mg_window data = mg_ring_window(step->post.ring, taken + MG_NOTE_WORDS);
    const uint32_t thread = mg_thread(group);
    for (uint32_t polls = 0; polls < MG_QUICK_POLLS; mg_relax(polls++)) {
        mg_note header;
        const mg_packet packet = mg_load_packet(mg_window_at(data, thread));
        const bool arrived = mg_note_get(mg_ring_window(step->post.ring, taken), &header);
        const uint32_t length = (uint32_t)header.word[1], packets = mg_packets_for(length);
        const bool plain = !mg_header_origin(&header) && header.word[1] <= step->bytes &&
                           mg_fits(step->tag, mg_header_tag(&header));
        bool missed = !arrived;
        if (arrived && plain) {
            if (packets > mg_threads(group) || mg_whole_packets(step->buffer, length) < packets)
                missed = mg_unpack(group, data, step->buffer, length, packets, depth);
            else if (thread < packets && mg_packet_has(packet, mg_window_flag(data, thread)))
                mg_store_user(step->buffer + (size_t)thread * MG_PACKET_BYTES, mg_packet_data(packet));
            else
                missed = thread < packets;
        }
        if (mg_any(group, missed))
            continue;
        if (plain && thread == 0) {
            channel->taken = taken + mg_ring_words(length);
            mg_notify(credit, taken + mg_ring_words(length));
            mg_report_status(step, step->peer, mg_header_tag(&header), length);
        }
        return plain;
    }
    return false;
}

#endif
