/* The short way through ring.h, for a message of a near peer that meets no other. Each function
 * either posts its step and takes it as far as it goes, or changes none of the books and leaves the
 * step to ring.h. The threads vote on that, since the queue may fail between their looks.
 */
#ifndef MG_PROTOCOL_SHORT_H
#define MG_PROTOCOL_SHORT_H

#include "device/protocol/report.h"
#include "device/protocol/ring.h"

enum mg_outcome { MG_DECLINED, MG_COMPLETE, MG_IN_PIPE };

MG_FN enum mg_outcome mg_short_send(mg_group group, const mg_op *op, const mg_step *step,
                                    uint32_t depth, bool large)
{
    mg_engine *engine = op->head.engine;
    mg_channel *channel = mg_engine_channel(engine, step->channel);
    const uint32_t bytes = large ? 0 : (uint32_t)step->bytes, needed = mg_ring_best_room(bytes);
    const mg_view data = mg_step_view(step, depth > 1);
    const mg_batch batch = mg_view_pack_begin(group, data, bytes, depth);
    const uint64_t failed = mg_peek(&engine->head.failed);
    const uint64_t sent = channel->sent, credit = channel->credit;
    const uint32_t waiting = channel->outbox.head;
    if (MG_RARELY(mg_any(group, failed | waiting | (MG_RING_WORDS - (sent - credit) < needed))))
        return MG_DECLINED;

    if (!large)
        mg_view_pack(group, mg_ring_window(step->post.ring, sent + MG_NOTE_WORDS), data, bytes,
                     depth, batch);
    if (mg_thread(group) == 0)
        mg_header_put(mg_ring_window(step->post.ring, sent), step->tag,
                      large ? step->post.transfer : 0, step->bytes,
                      large ? mg_pipe_name(engine, step->post.transfer, data) : 0);
    mg_sync(group);
    if (mg_thread(group) == 0) {
        channel->sent = sent + mg_ring_words(false, bytes);
        mg_transfer_init(&engine->transfers[step->post.transfer], step, large);
        if (large)
            channel->large++;
        /* Behind the message, and in good time for a later one. */
        if (MG_RARELY(sent - credit > MG_RING_WORDS / 4))
            channel->credit = mg_peek(&channel->port_in->credit);
    }
    return large ? MG_IN_PIPE : MG_COMPLETE;
}

MG_FN void mg_short_grant(const mg_op *op, const mg_step *step, mg_port *their_port,
                          uint64_t number, const mg_note *header)
{
    mg_engine *engine = op->head.engine;
    mg_channel *channel = mg_engine_channel(engine, step->channel);
    const mg_transfer receive = {step->buffer,
                                 step->bytes,
                                 header->word[1],
                                 header->word[2],
                                 mg_header_origin(header),
                                 step->channel,
                                 mg_header_tag(header),
                                 0,
                                 true,
                                 NULL};
    mg_pipe_open(engine, channel, their_port, number, step->post.transfer, &receive);
    engine->transfers[step->post.transfer] = receive;
    channel->large++;
}

/* Every thread watches the header, and with it its own first packet of the data. */
MG_FN enum mg_outcome mg_short_receive(mg_group group, const mg_op *op, const mg_step *step,
                                       uint32_t depth, bool large)
{
    mg_engine *engine = op->head.engine;
    mg_channel *channel = mg_engine_channel(engine, step->channel);
    const uint64_t failed = mg_peek(&engine->head.failed), taken = channel->taken;
    const uint32_t others = engine->head.rolls[MG_POSTED_RECEIVES].head |
                            engine->head.rolls[MG_UNMATCHED_MESSAGES].head | channel->arriving;
    mg_port *their_port = channel->port_out;
    const uint64_t granted = large ? channel->granted : 0;
    const bool may_grant = large && !channel->large;
    if (MG_RARELY(mg_any(group, failed | others)))
        return MG_DECLINED;

    const mg_window data = mg_ring_window(step->post.ring, taken + MG_NOTE_WORDS);
    const mg_view to = mg_step_view(step, depth > 1 && !large);
    const uint32_t thread = mg_thread(group);
    for (uint32_t polls = 0; polls < MG_QUICK_POLLS; mg_relax(polls++)) {
        mg_note header;
        const mg_packet packet = mg_load_packet(mg_window_at(data, thread));
        const bool arrived = mg_note_get(mg_ring_window(step->post.ring, taken), &header);
        const uint32_t length = (uint32_t)header.word[1], packets = mg_packets_for(length);
        const bool eager = !mg_header_origin(&header);
        const bool fits =
            header.word[1] <= step->bytes && mg_fits(step->tag, mg_header_tag(&header));
        bool missed = !arrived;
        if (arrived && eager && fits) {
            if (to.shape || packets > mg_threads(group) ||
                mg_whole_packets(step->buffer, length) < packets)
                missed = mg_view_unpack(group, data, to, length, depth);
            else if (thread < packets && mg_packet_has(packet, mg_window_flag(data, thread)))
                mg_store_user(step->buffer + (size_t)thread * MG_PACKET_BYTES,
                              mg_packet_data(packet));
            else
                missed = thread < packets;
        }
        if (mg_any(group, missed))
            continue;
        if (!fits || !(eager || may_grant))
            break;
        if (thread == 0) {
            if (eager)
                mg_report_status(step, step->peer, mg_header_tag(&header), length);
            else
                mg_short_grant(op, step, their_port, granted + 1, &header);
            channel->taken = taken + mg_ring_words(false, eager ? length : 0);
            mg_notify(&their_port->credit, taken + mg_ring_words(false, eager ? length : 0));
        }
        return eager ? MG_COMPLETE : MG_IN_PIPE;
    }
    return MG_DECLINED;
}

/* The block moves its own lane of the step's pipe, and looks at nothing else. Returns whether its
 * part is over: the step's lane has finished, or the leader has dismissed it. */
MG_FN bool mg_short_lane(mg_group group, const mg_op *op, const mg_step *step)
{
    mg_engine *engine = op->head.engine;
    mg_channel *channel = mg_engine_channel(engine, step->channel);
    for (;;) {
        bool added = false, over = false;
        for (uint32_t polls = 0; mg_thread(group) == 0 && !added && !over && polls < MG_QUICK_POLLS;
             mg_relax(polls++)) {
            uint32_t ends = 0;
            const uint32_t gone = mg_peek32(&engine->crew.gone);
            added = mg_pipe_lane_advance(group, engine, channel, step->role != MG_RECV,
                                         mg_seat(group), false, &ends);
            over = gone >= MG_DISMISSED || ends == step->post.transfer;
        }
        const bool moved = mg_tasks_run(group, added, 0);
        over = mg_any(group, over);
        if (over || !moved)
            return over;
    }
}

/* The leader sees the other lanes finish. Returns whether they have, in the time that it gives
 * them. */
MG_FN bool mg_short_finish(mg_group group, const mg_op *op, const mg_step *step)
{
    mg_engine *engine = op->head.engine;
    const mg_transfer *transfer = mg_step_transfer(op, step);
    bool done = false;
    for (uint32_t polls = 0; mg_thread(group) == 0 && !done && polls < MG_QUICK_POLLS;
         mg_relax(polls++)) {
        mg_pipe_check(engine, mg_engine_channel(engine, step->channel));
        done = !transfer->pending;
    }
    if (done && step->role == MG_RECV)
        mg_report_status(step, step->peer, transfer->tag, transfer->length);
    return mg_any(group, done);
}

#endif
