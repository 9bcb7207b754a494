/* What eager_fast.h is to a near peer, for a far one whose ring is gated. Each function completes
 * its step, or changes none of the books and leaves it to fifo.h. Such a ring lies in host memory
 * as a rule, where a GPU's read takes over a microsecond, so a header and its data are read
 * together. */
#ifndef MG_KERNEL_P2P_EAGER_COUNTED_H
#define MG_KERNEL_P2P_EAGER_COUNTED_H

#include "kernel/p2p/fifo.h"
#include "kernel/prims/reduce.h"
#include "kernel/prims/report.h"

enum {
    MG_COUNTED_DEPTH = MG_EAGER_BYTES / MG_UNIT_BYTES / MG_MAX_THREADS,
    MG_COUNTED_POLLS = MG_QUICK_POLLS / 4, /* which take as long as those of a near ring */
};

/* A thread's share of a message that the group holds in its registers. */
typedef struct mg_vec_batch {
    mg_vec units[MG_COUNTED_DEPTH];
} mg_vec_batch;

MG_FN bool mg_counted_holds(mg_thread_group group, const mg_step *step)
{
    return !step->layout &&
           step->bytes <= (uint64_t)mg_threads(group) * MG_COUNTED_DEPTH * MG_UNIT_BYTES;
}

/* Where a thread's unit lies in the message. */
MG_FN uint32_t mg_counted_offset(mg_thread_group group, uint32_t unit)
{
    return (mg_thread(group) + unit * mg_threads(group)) * MG_UNIT_BYTES;
}

MG_FN uint64_t *mg_counted_unit(uint64_t *fifo, uint64_t position, uint32_t offset)
{
    return mg_ll_line(mg_fifo_cursor(fifo, position + MG_LL_MSG_WORDS), offset / MG_UNIT_BYTES);
}

/* fifo.h makes a new channel known to the leader, and does all that large messages need. The
 * queue may fail between two threads' looks, so they must vote. */
MG_FN bool mg_counted_is_hindered(mg_device_state *dev, const mg_step *step)
{
    const mg_channel *channel = mg_channel_at(dev, step->channel);
    const uint64_t failed = mg_load_relaxed(&dev->head.failed);
    const uint64_t known = dev->head.local_channels + mg_load_relaxed(&dev->head.net_channels);
    return failed | channel->outbox.head | channel->large | (step->channel >= known) |
           (step->bytes > channel->eager_bytes);
}

MG_FN bool mg_counted_send(mg_thread_group group, const mg_launch *launch, const mg_step *step)
{
    mg_device_state *dev = launch->head.dev;
    mg_channel *channel = mg_channel_at(dev, step->channel);
    const uint32_t bytes = (uint32_t)step->bytes, held = mg_counted_holds(group, step) ? bytes : 0;
    mg_vec_batch data = {{{0, 0}}};
    MG_UNROLL
    for (uint32_t i = 0; i < MG_COUNTED_DEPTH; i++) {
        const uint32_t at = mg_counted_offset(group, i);
        if (at < held)
            data.units[i] = mg_unit_load(step->buffer + at, held - at);
    }
    const uint64_t sent = channel->sent, room = mg_fifo_room(channel);
    uint64_t *fifo = channel->fifo_out;
    if (MG_RARELY(
            mg_any(group, mg_counted_is_hindered(dev, step) || room < mg_fifo_best_room(bytes))))
        return false;

    MG_UNROLL
    for (uint32_t i = 0; i < MG_COUNTED_DEPTH; i++)
        if (mg_counted_offset(group, i) < held)
            mg_store_vec(mg_counted_unit(fifo, sent, mg_counted_offset(group, i)), data.units[i]);
    if (held < bytes)
        mg_fifo_copy(group, fifo, sent + MG_LL_MSG_WORDS, mg_step_view(step, true), bytes, true);
    if (mg_thread(group) == 0)
        mg_header_put(mg_fifo_cursor(fifo, sent), step->tag, 0, bytes, 0);
    mg_sync(group);
    if (mg_thread(group) == 0) {
        const uint64_t end = sent + mg_fifo_words(true, bytes);
        mg_net_signal(&channel->signals_out->lines, channel->fifo_doorbell, sent / 2, end / 2);
        channel->sent = end;
        mg_transfer_init(&dev->transfers[step->post.transfer], step, false);
        /* Behind the message, and in good time for a later one. */
        if (MG_RARELY(room < MG_FIFO_WORDS * 3 / 4))
            mg_fifo_refresh(channel);
    }
    return true;
}

/* The open words, or 0 if the peer is slow. */
MG_FN uint32_t mg_counted_await(mg_thread_group group, const mg_channel *channel, uint64_t taken)
{
    const uint64_t *gate = &channel->signals_in->lines;
    uint64_t open = 0;
    for (uint32_t polls = 0; mg_thread(group) == 0 && polls < MG_COUNTED_POLLS; mg_relax(polls++))
        if ((open = mg_fifo_open(gate, taken)))
            break;
    return (uint32_t)mg_broadcast(group, open);
}

MG_FN bool mg_counted_receive(mg_thread_group group, const mg_launch *launch, const mg_step *step)
{
    mg_device_state *dev = launch->head.dev;
    mg_channel *channel = mg_channel_at(dev, step->channel);
    const uint64_t taken = channel->taken;
    uint64_t *fifo = channel->fifo_in;
    const uint32_t others = dev->head.match_queues[MG_POSTED_RECEIVES].head |
                            dev->head.match_queues[MG_UNEXPECTED_MESSAGES].head;
    if (MG_RARELY(mg_any(group, mg_counted_is_hindered(dev, step) || others)))
        return false;
    const uint32_t open = mg_counted_await(group, channel, taken);
    if (MG_RARELY(open < MG_LL_MSG_WORDS))
        return false;

    /* What lies behind the message is read too, if the buffer has room for it, and is dropped. */
    const bool holds = mg_counted_holds(group, step);
    const uint64_t held = holds ? mg_min(step->bytes, (open - MG_LL_MSG_WORDS) * sizeof *fifo) : 0;
    mg_vec_batch data = {{{0, 0}}};
    MG_UNROLL
    for (uint32_t i = 0; i < MG_COUNTED_DEPTH; i++)
        if (mg_counted_offset(group, i) < held)
            data.units[i] = mg_load_vec(mg_counted_unit(fifo, taken, mg_counted_offset(group, i)));
    mg_ll_msg *header = mg_shared(group)->headers;
    const bool unfit =
        mg_thread(group) == 0 &&
        (!mg_ll_msg_get(mg_fifo_cursor(fifo, taken), header) || mg_header_origin(header) ||
         header->word[1] > step->bytes || !mg_matches(step->tag, mg_header_tag(header)) ||
         open < mg_fifo_words(true, header->word[1]));
    if (MG_RARELY(mg_any(group, unfit)))
        return false;

    const uint32_t length = (uint32_t)header->word[1];
    MG_UNROLL
    for (uint32_t i = 0; i < MG_COUNTED_DEPTH; i++) {
        const uint32_t at = mg_counted_offset(group, i);
        if (holds && at < length)
            mg_unit_store(step->buffer + at, length - at, data.units[i]);
    }
    if (!holds)
        mg_fifo_copy(group, fifo, taken + MG_LL_MSG_WORDS, mg_step_view(step, true), length, false);
    mg_sync(group);
    if (mg_thread(group) == 0) {
        mg_report_status(step, step->peer, mg_header_tag(header), length);
        mg_fifo_return_credit(channel, taken + mg_fifo_words(true, length));
    }
    return true;
}

#endif
