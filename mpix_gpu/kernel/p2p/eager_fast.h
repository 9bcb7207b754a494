/* The fast path of direct calls, for a message that meets no other. Each function either posts its
 * step and takes it as far as it goes, or changes nothing and leaves the step to eager.h. The
 * threads vote on which, because the queue may fail between the loads of two of them.
 *
 * `kernel` is a constant: one of the three eager kernels, or MG_KERNEL_RNDV. */
#pragma once

#include "kernel/abi/kernels.h"
#include "kernel/p2p/eager.h"
#include "kernel/p2p/lock.h"
#include "kernel/p2p/status.h"

enum mg_outcome { MG_DECLINED, MG_COMPLETE, MG_IN_RNDV };

/* A counted FIFO lies in host memory as a rule, where a GPU's poll takes four times as long. */
enum { MG_COUNTED_POLLS = MG_QUICK_POLLS / 4 };

MG_FN mg_view_range mg_eager_range(const mg_step *step, uint64_t bytes, enum mg_kernel kernel)
{
    const bool layouts = kernel == MG_KERNEL_EAGER || kernel == MG_KERNEL_EAGER_COUNTED;
    return mg_view_range_of(step->buffer, layouts ? step->layout : NULL, 0, bytes);
}

/* Between nodes, eager.h must first find a new channel, and it does all that a rendezvous needs.
 * The warps' loads of the head take turns, so one load gives the failure and the lock. */
MG_FN bool mg_eager_is_hindered(mg_device_state *dev, const mg_step *step, bool counted)
{
    const mg_channel *channel = mg_channel_at(dev, step->channel);
    const mg_vec head = mg_load_two_relaxed((const uint64_t *)&dev->head);
    /* The lock's top bit is never set. With that half of the word unused, the compiler gives its
     * register to the next load, which then waits for this one and so costs 0.1 us. */
    const uint64_t hindered = head.low | mg_lock_bits(head.high) | head.high >> 63;
    if (!counted)
        return hindered;
    const uint64_t known = dev->head.local_channels + mg_load_relaxed(&dev->head.net_channels);
    return hindered | channel->outbox.head | channel->large | (step->channel >= known) |
           (step->bytes > channel->eager_bytes);
}

MG_FN enum mg_outcome mg_eager_fast_send(mg_thread_group group, const mg_launch *launch,
                                         const mg_step *step, enum mg_kernel kernel)
{
    const bool counted = kernel == MG_KERNEL_EAGER_COUNTED, large = kernel == MG_KERNEL_RNDV;
    const uint32_t depth = kernel == MG_KERNEL_EAGER ? (uint32_t)MG_LL_DEPTH : 1;
    mg_device_state *dev = launch->head.dev;
    mg_channel *channel = mg_channel_at(dev, step->channel);
    const mg_view_range data = mg_eager_range(step, large ? 0 : (uint32_t)step->bytes, kernel);
    const mg_batch batch = mg_conn_prefetch_put(group, !counted, data, depth);
    const bool hindered = mg_eager_is_hindered(dev, step, counted);
    const uint64_t sent = channel->sent, room = mg_fifo_room(channel);
    uint64_t *fifo = counted ? channel->fifo_out : step->post.fifo;
    const mg_conn conn = mg_fifo_conn_out(channel, fifo, counted, counted);
    if (MG_RARELY(mg_any(group,
                         hindered | channel->outbox.head | (room < mg_fifo_best_room(data.bytes)))))
        return MG_DECLINED;

    if (data.bytes)
        mg_conn_put(group, conn, data, depth, &batch);
    if (mg_thread(group) == 0)
        mg_header_put(
            mg_fifo_cursor(fifo, sent), step->tag, large ? step->post.transfer : 0, step->bytes,
            large ? mg_rts_name(dev, step->post.transfer, data.view, (uintptr_t)step->post.mapped)
                  : 0);
    mg_sync(group);
    if (mg_thread(group) == 0) {
        mg_fifo_commit(channel, conn, sent, data.bytes);
        mg_transfer_init(&dev->transfers[step->post.transfer], step, large);
        if (large && !step->post.mapped)
            channel->large++;
        /* This comes after the message, and in good time for a later one. */
        if (MG_RARELY(room < MG_FIFO_WORDS * 3 / 4))
            mg_fifo_poll_credit(channel);
    }
    return large ? MG_IN_RNDV : MG_COMPLETE;
}

/* Returns the words that have arrived in a counted FIFO, or 0 if the peer is slow. */
MG_FN uint32_t mg_eager_await_count(mg_thread_group group, mg_conn conn, uint64_t taken)
{
    uint64_t arrived = 0;
    for (uint32_t polls = 0; mg_thread(group) == 0 && polls < MG_COUNTED_POLLS; mg_relax(polls++))
        if ((arrived = mg_fifo_arrived(conn, taken)))
            break;
    return (uint32_t)mg_broadcast(group, arrived);
}

/* Every thread reads the header for itself, but only one reads it from host memory. */
MG_FN bool mg_eager_read_header(mg_thread_group group, mg_cursor at, mg_ll_msg *header,
                                bool counted)
{
    if (!counted)
        return mg_ll_msg_get(at, header);
    mg_ll_msg *shared = mg_shared(group)->headers;
    const bool whole = mg_any(group, mg_thread(group) == 0 && mg_ll_msg_get(at, shared));
    *header = *shared;
    return whole;
}

MG_FN void mg_eager_answer_rts(const mg_launch *launch, const mg_step *step,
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
                                 false,
                                 NULL};
    mg_rndv_open(dev, channel, their_signals, number, step->post.transfer, &receive);
    dev->transfers[step->post.transfer] = receive;
    channel->large++;
}

/* The threads load the header and the first of the data together, before they know the length. */
MG_FN enum mg_outcome mg_eager_fast_receive(mg_thread_group group, const mg_launch *launch,
                                            const mg_step *step, enum mg_kernel kernel)
{
    const bool counted = kernel == MG_KERNEL_EAGER_COUNTED, large = kernel == MG_KERNEL_RNDV;
    const uint32_t depth = kernel == MG_KERNEL_EAGER ? (uint32_t)MG_LL_DEPTH
                           : large                   ? MG_LL_DEPTH / 2
                                                     : 1;
    mg_device_state *dev = launch->head.dev;
    mg_channel *channel = mg_channel_at(dev, step->channel);
    const bool hindered = mg_eager_is_hindered(dev, step, counted);
    const uint32_t others = dev->head.match_queues[MG_POSTED_RECEIVES].head |
                            dev->head.match_queues[MG_UNEXPECTED_MESSAGES].head | channel->arriving;
    const uint64_t taken = channel->taken, cts_sent = large ? channel->cts_sent : 0;
    uint64_t *fifo = counted ? channel->fifo_in : step->post.fifo;
    const mg_conn conn = mg_fifo_conn_in(channel, fifo, counted, counted);
    mg_channel_signals *their_signals = channel->signals_out;
    const bool may_send_cts = large && !channel->large;
    if (MG_RARELY(mg_any(group, hindered | others)))
        return MG_DECLINED;
    const uint32_t arrived =
        counted ? mg_eager_await_count(group, conn, taken) : (uint32_t)MG_FIFO_WORDS;
    if (MG_RARELY(arrived < MG_LL_MSG_WORDS))
        return MG_DECLINED;

    const uint32_t readable =
        (uint32_t)mg_min(step->bytes, (arrived - MG_LL_MSG_WORDS) * sizeof *fifo);
    const uint32_t most_polls = counted ? 1 : (uint32_t)MG_QUICK_POLLS;
    mg_ll_msg header;
    bool eager, fits, missed;
    /* A thread that has its lines stops, so that only the late ones are loaded again. */
    for (uint32_t polls = 0;; mg_relax(polls)) {
        const mg_batch batch = mg_conn_prefetch_get(group, conn, readable);
        const bool whole =
            mg_eager_read_header(group, mg_fifo_cursor(fifo, taken), &header, counted);
        const mg_view_range data = mg_eager_range(step, (uint32_t)header.word[1], kernel);
        eager = !mg_header_origin(&header);
        fits = header.word[1] <= (counted ? readable : step->bytes) &&
               mg_matches(step->tag, mg_header_tag(&header));
        missed = !whole ||
                 (eager && fits && data.bytes && mg_conn_get(group, conn, data, depth, &batch));
        if (!missed || ++polls == most_polls)
            break;
    }
    if (MG_RARELY(mg_any(group, missed)) || !fits ||
        !(eager || (may_send_cts && !(header.word[2] & MG_IS_MAPPED))))
        return MG_DECLINED;
    if (mg_thread(group) == 0) {
        const uint32_t length = eager ? (uint32_t)header.word[1] : 0;
        if (eager)
            mg_report_status(step, step->peer, mg_header_tag(&header), length);
        else
            mg_eager_answer_rts(launch, step, their_signals, cts_sent + 1, &header);
        mg_fifo_return_credit(channel, conn, taken, length,
                              counted ? (uint32_t)MG_CREDIT_SHIFT : 0);
    }
    return eager ? MG_COMPLETE : MG_IN_RNDV;
}
