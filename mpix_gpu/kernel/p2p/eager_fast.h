/* The short way through fifo.h, for a message of a near peer that meets no other. Each function
 * either posts its step and takes it as far as it goes, or changes none of the books and leaves the
 * step to fifo.h. The threads vote on that, since the queue may fail between their looks.
 */
#ifndef MG_KERNEL_P2P_EAGER_FAST_H
#define MG_KERNEL_P2P_EAGER_FAST_H

#include "kernel/p2p/fifo.h"
#include "kernel/prims/report.h"

enum mg_outcome { MG_DECLINED, MG_COMPLETE, MG_IN_RNDV };

MG_FN enum mg_outcome mg_eager_fast_send(mg_thread_group group, const mg_launch *launch,
                                         const mg_step *step, uint32_t depth, bool large)
{
    mg_device_state *dev = launch->head.dev;
    mg_channel *channel = mg_channel_at(dev, step->channel);
    const uint32_t bytes = large ? 0 : (uint32_t)step->bytes, needed = mg_fifo_best_room(bytes);
    const mg_view data = mg_step_view(step, depth > 1);
    const mg_batch batch = mg_view_ll_prefetch(group, data, bytes, depth);
    const uint64_t failed = mg_load_relaxed(&dev->head.failed);
    const uint64_t sent = channel->sent, credit = channel->credit;
    const uint32_t waiting = channel->outbox.head;
    if (MG_RARELY(mg_any(group, failed | waiting | (MG_FIFO_WORDS - (sent - credit) < needed))))
        return MG_DECLINED;

    if (!large)
        mg_view_ll_write(group, mg_fifo_cursor(step->post.fifo, sent + MG_LL_MSG_WORDS), data,
                         bytes, depth, batch);
    if (mg_thread(group) == 0)
        mg_header_put(mg_fifo_cursor(step->post.fifo, sent), step->tag,
                      large ? step->post.transfer : 0, step->bytes,
                      large ? mg_rndv_name(dev, step->post.transfer, data) : 0);
    mg_sync(group);
    if (mg_thread(group) == 0) {
        channel->sent = sent + mg_fifo_words(false, bytes);
        mg_transfer_init(&dev->transfers[step->post.transfer], step, large);
        if (large)
            channel->large++;
        /* Behind the message, and in good time for a later one. */
        if (MG_RARELY(sent - credit > MG_FIFO_WORDS / 4))
            channel->credit = mg_load_relaxed(&channel->signals_in->credit);
    }
    return large ? MG_IN_RNDV : MG_COMPLETE;
}

MG_FN void mg_eager_fast_send_cts(const mg_launch *launch, const mg_step *step,
                                  mg_channel_signals *their_signals, uint64_t number,
                                  const mg_ll_msg *header)
{
    mg_device_state *dev = launch->head.dev;
    mg_channel *channel = mg_channel_at(dev, step->channel);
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
    mg_rndv_open(dev, channel, their_signals, number, step->post.transfer, &receive);
    dev->transfers[step->post.transfer] = receive;
    channel->large++;
}

/* Every thread watches the header, and with it its own first packet of the data. */
MG_FN enum mg_outcome mg_eager_fast_receive(mg_thread_group group, const mg_launch *launch,
                                            const mg_step *step, uint32_t depth, bool large)
{
    mg_device_state *dev = launch->head.dev;
    mg_channel *channel = mg_channel_at(dev, step->channel);
    const uint64_t failed = mg_load_relaxed(&dev->head.failed), taken = channel->taken;
    const uint32_t others = dev->head.match_queues[MG_POSTED_RECEIVES].head |
                            dev->head.match_queues[MG_UNEXPECTED_MESSAGES].head | channel->arriving;
    mg_channel_signals *their_signals = channel->signals_out;
    const uint64_t cts_sent = large ? channel->cts_sent : 0;
    const bool may_send_cts = large && !channel->large;
    if (MG_RARELY(mg_any(group, failed | others)))
        return MG_DECLINED;

    const mg_ll_cursor data = mg_fifo_cursor(step->post.fifo, taken + MG_LL_MSG_WORDS);
    const mg_view to = mg_step_view(step, depth > 1 && !large);
    const uint32_t thread = mg_thread(group);
    for (uint32_t polls = 0; polls < MG_QUICK_POLLS; mg_relax(polls++)) {
        mg_ll_msg header;
        const mg_vec line = mg_load_vec(mg_ll_line(data, thread));
        const bool arrived = mg_ll_msg_get(mg_fifo_cursor(step->post.fifo, taken), &header);
        const uint32_t length = (uint32_t)header.word[1], lines = mg_ll_lines_for(length);
        const bool eager = !mg_header_origin(&header);
        const bool fits =
            header.word[1] <= step->bytes && mg_matches(step->tag, mg_header_tag(&header));
        bool missed = !arrived;
        if (arrived && eager && fits) {
            if (to.layout || lines > mg_threads(group) ||
                mg_aligned_words(step->buffer, length) < lines)
                missed = mg_view_ll_read(group, data, to, length, depth);
            else if (thread < lines && mg_ll_has_flag(line, mg_ll_flag(data, thread)))
                mg_store_user(step->buffer + (size_t)thread * MG_WORD_BYTES, mg_ll_data(line));
            else
                missed = thread < lines;
        }
        if (mg_any(group, missed))
            continue;
        if (!fits || !(eager || may_send_cts))
            break;
        if (thread == 0) {
            if (eager)
                mg_report_status(step, step->peer, mg_header_tag(&header), length);
            else
                mg_eager_fast_send_cts(launch, step, their_signals, cts_sent + 1, &header);
            channel->taken = taken + mg_fifo_words(false, eager ? length : 0);
            mg_store_relaxed(&their_signals->credit,
                             taken + mg_fifo_words(false, eager ? length : 0));
        }
        return eager ? MG_COMPLETE : MG_IN_RNDV;
    }
    return MG_DECLINED;
}

/* The block moves its own lane of the step's pipe, and looks at nothing else. Returns whether its
 * part is over: the step's lane has finished, or the leader has dismissed it. */
MG_FN bool mg_eager_fast_slice(mg_thread_group group, const mg_launch *launch, const mg_step *step)
{
    mg_device_state *dev = launch->head.dev;
    mg_channel *channel = mg_channel_at(dev, step->channel);
    for (;;) {
        bool added = false, over = false;
        for (uint32_t polls = 0; mg_thread(group) == 0 && !added && !over && polls < MG_QUICK_POLLS;
             mg_relax(polls++)) {
            uint32_t ends = 0;
            const uint32_t gone = mg_load_relaxed32(&dev->grid.gone);
            added = mg_rndv_slice_advance(group, dev, channel, step->role != MG_RECV,
                                          mg_block_index(group), false, &ends);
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
MG_FN bool mg_eager_fast_finish(mg_thread_group group, const mg_launch *launch, const mg_step *step)
{
    mg_device_state *dev = launch->head.dev;
    const mg_transfer *transfer = mg_step_transfer(launch, step);
    bool done = false;
    for (uint32_t polls = 0; mg_thread(group) == 0 && !done && polls < MG_QUICK_POLLS;
         mg_relax(polls++)) {
        mg_rndv_check(dev, mg_channel_at(dev, step->channel));
        done = !transfer->pending;
    }
    if (done && step->role == MG_RECV)
        mg_report_status(step, step->peer, transfer->tag, transfer->length);
    return mg_any(group, done);
}

#endif
