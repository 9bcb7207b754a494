/* The general path of direct calls: posting sends and receives, and taking messages out of the
 * FIFOs. Only the leader runs it. Where all its threads read a channel's state, one barrier comes
 * between those reads and thread 0's update, and another between the update and the next read. */
#pragma once

#include "kernel/p2p/early_cts.h"
#include "kernel/p2p/fifo.h"
#include "kernel/p2p/get.h"
#include "kernel/p2p/store.h"

enum mg_news { MG_NEWS_MESSAGE = 1, MG_NEWS_ROOM = 2 };
enum mg_push { MG_PUSH_FULL, MG_PUSH_EAGER, MG_PUSH_RTS };
/* What becomes of a message that matches no receive, if no receive may be waiting for a later one.
 */
enum mg_intake { MG_LEAVE_UNEXPECTED, MG_STORE_UNEXPECTED, MG_STORE_AND_GROW };

MG_FN mg_conn mg_channel_conn_in(const mg_channel *channel)
{
    return mg_fifo_conn_in(channel, channel->fifo_in, channel->internode, channel->counted);
}

/* Returns whether the FIFO has a message, and gives its header. */
MG_FN bool mg_fifo_peek(const mg_channel *channel, mg_ll_msg *header)
{
    const uint64_t arrived = channel->counted
                                 ? mg_fifo_arrived(mg_channel_conn_in(channel), channel->taken)
                                 : UINT64_MAX;
    return arrived >= MG_LL_MSG_WORDS &&
           mg_ll_msg_get(mg_fifo_cursor(channel->fifo_in, channel->taken), header) &&
           arrived >= mg_fifo_words(true, mg_header_origin(header) ? 0 : header->word[1]);
}

/* What an RTS calls its buffer. `mapped` is as in mg_posting. */
MG_FN uint64_t mg_rts_name(mg_device_state *dev, uint32_t transfer, mg_view data, uint64_t mapped)
{
    return mapped ? mg_mapped_name(mapped) : mg_rndv_name(dev, transfer, data);
}

/* Writes a message into the peer's FIFO. A barrier must follow. */
MG_FN enum mg_push mg_fifo_push(mg_thread_group group, mg_device_state *dev, mg_channel *channel,
                                mg_view data, uint64_t bytes, int32_t tag, uint32_t transfer,
                                uint64_t mapped, bool registered)
{
    if (mg_fifo_room(channel) < mg_fifo_best_room(bytes)) {
        mg_sync(group);
        if (mg_thread(group) == 0)
            mg_fifo_poll_credit(channel);
        mg_sync(group);
    }
    const uint64_t room = mg_fifo_room(channel), sent = channel->sent;
    const mg_conn conn =
        mg_fifo_conn_out(channel, channel->fifo_out, channel->internode, channel->counted);
    const bool fits = room >= mg_fifo_least_room(bytes);
    const bool eager = bytes <= channel->eager_bytes && room >= mg_fifo_best_room(bytes);
    if (eager && bytes)
        mg_conn_put(group, conn, mg_view_range_of(data.base, data.layout, 0, bytes), MG_LL_DEPTH,
                    NULL);
    /* With the header behind the data, the receiver seldom finds the data incomplete. */
    mg_sync(group);
    if (fits && mg_thread(group) == 0) {
        mg_header_put(mg_fifo_cursor(conn.buffer.words, sent), tag, eager ? 0 : transfer, bytes,
                      eager ? 0
                            : mg_rts_name(dev, transfer, data, mapped) |
                                  (registered ? MG_IS_REGISTERED : 0));
        channel->large += !eager && !mapped;
        if (channel->internode && !eager)
            mg_cts_await(channel, transfer, sent);
        mg_fifo_commit(channel, conn, sent, eager ? bytes : 0);
    }
    return eager ? MG_PUSH_EAGER : fits ? MG_PUSH_RTS : MG_PUSH_FULL;
}

MG_FN mg_view mg_step_view(const mg_step *step)
{
    const mg_view view = {step->buffer, step->layout};
    return view;
}

MG_FN void mg_transfer_init(mg_transfer *transfer, const mg_step *step, bool pending)
{
    transfer->buffer = step->buffer;
    transfer->layout = step->layout;
    transfer->capacity = step->bytes;
    transfer->length = 0;
    transfer->origin_buffer = step->role == MG_RECV ? 0 : (uintptr_t)step->post.mapped;
    transfer->channel = mg_step_source(step);
    transfer->tag = step->tag;
    transfer->pending = pending;
    transfer->registered = step->post.registered;
}

MG_COLD_OR_INLINE void mg_outbox_flush(mg_thread_group group, mg_device_state *dev,
                                       mg_channel *channel)
{
    enum mg_push push = MG_PUSH_EAGER;
    while (push != MG_PUSH_FULL && channel->outbox.head) {
        const uint32_t index = channel->outbox.head;
        mg_transfer *send = &dev->transfers[index];
        push = mg_fifo_push(group, dev, channel, mg_transfer_view(send), send->capacity, send->tag,
                            index, send->origin_buffer, send->registered);
        if (push != MG_PUSH_FULL && mg_thread(group) == 0) {
            mg_list_pop(dev, &channel->outbox);
            send->pending = push != MG_PUSH_EAGER;
        }
        mg_sync(group);
    }
}

/* Returns whether the send is complete. */
MG_FN bool mg_post_send(mg_thread_group group, mg_device_state *dev, const mg_step *step)
{
    mg_channel *channel = mg_channel_at(dev, step->channel);
    const uint32_t index = step->post.transfer;
    enum mg_push push = MG_PUSH_FULL;
    if (MG_RARELY(channel->outbox.head))
        mg_outbox_flush(group, dev, channel);
    if (channel->outbox.head)
        mg_sync(group);
    else
        push = mg_fifo_push(group, dev, channel, mg_step_view(step), step->bytes, step->tag, index,
                            (uintptr_t)step->post.mapped, step->post.registered);
    if (mg_thread(group) == 0) {
        mg_net_find_channel(dev, step);
        mg_transfer_init(&dev->transfers[index], step, push != MG_PUSH_EAGER);
        if (push == MG_PUSH_FULL)
            mg_list_append(dev, &channel->outbox, index);
        if (MG_RARELY(channel->early_cts_send == index))
            mg_cts_fetch(dev, channel);
    }
    mg_sync(group);
    return push == MG_PUSH_EAGER;
}

/* The receive has been matched. It has its data if the message was eager. */
MG_FN void mg_receive_matched(mg_device_state *dev, uint32_t index, int32_t peer, bool eager)
{
    mg_transfer *receive = &dev->transfers[index];
    if (eager || receive->pending == MG_HAS_DATA) {
        receive->pending = false;
        return;
    }
    if (receive->origin_buffer & MG_IS_MAPPED) {
        mg_list_append(dev, &dev->waiting_gets, index);
        dev->head.has_gets = true;
        return;
    }
    mg_channel *channel = mg_channel_at(dev, (uint32_t)peer);
    channel->large++;
    mg_list_append(dev, &channel->matched, index);
    mg_rndv_send_cts(dev, channel);
}

/* It sends none if the message is sure to be eager, or is there already. */
MG_FN void mg_receive_send_early_cts(mg_device_state *dev, const mg_step *step)
{
    mg_channel *channel = mg_channel_at(dev, step->channel);
    mg_ll_msg header;
    if (step->bytes > channel->eager_bytes && !mg_fifo_peek(channel, &header))
        mg_send_early_cts(dev, channel, step);
}

MG_FN void mg_post_receive(mg_thread_group group, mg_device_state *dev, const mg_step *step)
{
    const uint32_t index = step->post.transfer;
    mg_transfer *receive = &dev->transfers[index];
    uint32_t found = 0;
    if (mg_thread(group) == 0) {
        mg_net_find_channel(dev, step);
        mg_transfer_init(receive, step, true);
        found = mg_match_queue_take(dev, MG_UNEXPECTED_MESSAGES, mg_step_source(step), step->tag);
        if (!found && step->internode && step->peer != MG_ANY)
            mg_receive_send_early_cts(dev, step);
        if (!found)
            mg_list_append(dev, &dev->head.match_queues[MG_POSTED_RECEIVES], index);
    }
    found = (uint32_t)mg_broadcast(group, found);
    if (!found)
        return;
    const mg_transfer *message = &dev->transfers[found];
    mg_conn_get(
        group, mg_conn_plain(message->buffer),
        mg_view_range_of(step->buffer, step->layout, 0, mg_min(message->capacity, step->bytes)), 1,
        NULL);
    mg_sync(group);
    if (mg_thread(group) == 0) {
        receive->channel = message->channel;
        receive->tag = message->tag;
        receive->length = message->length;
        receive->origin = message->origin;
        receive->origin_buffer = message->origin_buffer;
        mg_receive_matched(dev, index, message->channel, !message->origin);
        mg_store_give(dev, found);
    }
    mg_sync(group);
}

/* Takes the FIFO's first message into its receive, or else into the store of unexpected messages.
 * It stays in the FIFO if the store does not take it, or if some of its data has not arrived. */
MG_FN bool mg_fifo_take(mg_thread_group group, mg_device_state *dev, uint32_t peer,
                        const mg_ll_msg *header, enum mg_intake intake)
{
    mg_channel *channel = mg_channel_at(dev, peer);
    const int32_t tag = mg_header_tag(header);
    const uint32_t origin = mg_header_origin(header);
    const uint64_t length = header->word[1], eager_bytes = origin ? 0 : length;
    const uint64_t taken = channel->taken;
    const mg_conn conn = mg_channel_conn_in(channel);

    uint32_t index = 0;
    if (mg_thread(group) == 0) {
        index = channel->arriving;
        if (!index)
            index = mg_match_queue_take(dev, MG_POSTED_RECEIVES, (int32_t)peer, tag);
        const bool is_in_the_way =
            !index && !mg_match_queue_lacks(dev, MG_POSTED_RECEIVES, (int32_t)peer);
        if (!index && (is_in_the_way || intake != MG_LEAVE_UNEXPECTED))
            index = mg_store_take(dev, eager_bytes, is_in_the_way || intake == MG_STORE_AND_GROW);
    }
    index = (uint32_t)mg_broadcast(group, index);
    if (!index)
        return false;

    mg_transfer *target = &dev->transfers[index];
    const mg_view_range to = {mg_transfer_view(target), 0, mg_min(eager_bytes, target->capacity)};
    const bool missing = mg_any(group, to.bytes && mg_conn_get(group, conn, to, MG_LL_DEPTH, NULL));
    if (mg_thread(group) == 0) {
        const bool matched = index < MG_FIRST_UNEXPECTED;
        /* A receive that holds part of this message must not go to another. */
        channel->arriving = missing && matched ? index : 0;
        if (missing && !matched)
            mg_store_give(dev, index);
        if (!missing) {
            target->channel = (int32_t)peer;
            target->tag = tag;
            target->length = length;
            target->origin = origin;
            target->origin_buffer = header->word[2];
            if (matched)
                mg_receive_matched(dev, index, (int32_t)peer, !origin);
            else
                mg_list_append(dev, &dev->head.match_queues[MG_UNEXPECTED_MESSAGES], index);
            mg_fifo_return_credit(channel, conn, taken, eager_bytes, channel->credit_shift);
        }
    }
    mg_sync(group);
    return !missing;
}

/* One thread looks at one channel. Returns an mg_news. */
MG_FN unsigned mg_channel_poll(mg_device_state *dev, mg_channel *channel, mg_ll_msg *header)
{
    unsigned news = 0;
    /* The launch may end with that transfer, and an inter-node FIFO is slow to read. */
    if (channel->large && mg_rndv_check(dev, channel) && channel->internode)
        return 0;
    if (mg_fifo_peek(channel, header))
        news |= MG_NEWS_MESSAGE;
    if (channel->large && channel->awaiting_cts)
        mg_cts_fetch(dev, channel);
    if (channel->outbox.head) {
        mg_fifo_poll_credit(channel);
        const uint64_t bytes = dev->transfers[channel->outbox.head].capacity;
        if (mg_fifo_room(channel) >= mg_fifo_least_room(bytes))
            news |= MG_NEWS_ROOM;
    }
    return news;
}

/* One pass over all channels, which takes at most one message from each. MG_PENDING means that a
 * rendezvous is under way, so the pipelines need a pass too. */
MG_FN unsigned mg_fifos_advance(mg_thread_group group, mg_device_state *dev, enum mg_intake intake)
{
    mg_scratch *scratch = mg_shared(group);
    const uint32_t channels = mg_group_channels(group, dev);
    unsigned found = 0;
    bool large = false;
    for (uint32_t base = 0; base < channels; base += MG_POLL_BATCH) {
        const uint32_t count = (uint32_t)mg_min(channels - base, MG_POLL_BATCH);
        unsigned news = 0;
        for (uint32_t i = mg_thread(group); i < count; i += mg_threads(group)) {
            mg_channel *channel = mg_channel_at(dev, base + i);
            scratch->news[i] = (uint8_t)mg_channel_poll(dev, channel, &scratch->headers[i]);
            news |= scratch->news[i];
            large |= channel->large != 0;
        }
        if (!mg_any(group, news))
            continue;
        for (uint32_t i = 0; i < count; i++) {
            if (scratch->news[i] & MG_NEWS_MESSAGE &&
                mg_fifo_take(group, dev, base + i, &scratch->headers[i], intake))
                found |= MG_MOVED;
            if (scratch->news[i] & MG_NEWS_ROOM) {
                mg_outbox_flush(group, dev, mg_channel_at(dev, base + i));
                found |= MG_MOVED;
            }
        }
        mg_sync(group);
    }
    return mg_any(group, large) ? found | MG_PENDING : found;
}
