/* Direct calls. Each ordered pair of ranks has a ring of packed words at the receiver. A message is
 * a note, followed by its data if it is eager; a large one leaves its data to rndv.h. Only the
 * leader runs this. Where all its threads read the books, a barrier parts that from thread 0's
 * update, and another parts the update from the next read. */
#ifndef MG_KERNEL_P2P_FIFO_H
#define MG_KERNEL_P2P_FIFO_H

#include "kernel/p2p/early_cts.h"

enum {
    MG_FIFO_RESERVE = (MG_SMALL_MESSAGES + 1) * (MG_LL_MSG_WORDS + MG_SMALL_BYTES / 4),
};

enum mg_news { MG_NEWS_MESSAGE = 1, MG_NEWS_ROOM = 2 };

MG_FN mg_ll_cursor mg_fifo_cursor(uint64_t *fifo, uint64_t position)
{
    mg_ll_cursor cursor = {fifo, (uint32_t)position % MG_FIFO_WORDS, MG_FIFO_WORDS - 1,
                           (uint32_t)(position >> MG_FIFO_SHIFT) + 1};
    return cursor;
}

MG_FN uint64_t mg_fifo_room(const mg_channel *channel)
{
    return MG_FIFO_WORDS - (channel->sent - channel->credit);
}

MG_FN void mg_fifo_refresh(mg_channel *channel)
{
    channel->credit = mg_load_relaxed(&channel->signals_in->credit) << channel->credit_shift;
}

MG_FN void mg_fifo_return_credit(mg_channel *channel, uint64_t taken)
{
    const uint64_t before = channel->taken >> MG_CREDIT_SHIFT, after = taken >> MG_CREDIT_SHIFT;
    channel->taken = taken;
    if (!channel->internode)
        mg_store_relaxed(&channel->signals_out->credit, taken);
    else if (after != before)
        mg_net_credit(&channel->signals_out->credit, channel->credit_doorbell, before, after);
}

MG_FN uint32_t mg_fifo_least_room(uint64_t bytes)
{
    return mg_fifo_words(false, bytes <= MG_SMALL_BYTES ? bytes : 0);
}

MG_FN uint32_t mg_fifo_best_room(uint64_t bytes)
{
    return bytes > MG_SMALL_BYTES && bytes <= MG_EAGER_BYTES
               ? mg_fifo_words(false, bytes) + MG_FIFO_RESERVE
               : mg_fifo_least_room(bytes);
}

/* `origin` and `name` are the transfer and the buffer of a large message, and 0 for an eager one.
 */
MG_FN void mg_header_put(mg_ll_cursor cursor, int32_t tag, uint32_t origin, uint64_t bytes,
                         uint64_t name)
{
    mg_ll_msg_put(cursor, mg_join((uint32_t)tag, origin), bytes, name);
}

MG_FN int32_t mg_header_tag(const mg_ll_msg *header)
{
    return (int32_t)(uint32_t)header->word[0];
}

MG_FN uint32_t mg_header_origin(const mg_ll_msg *header)
{
    return (uint32_t)(header->word[0] >> 32);
}

/* The words that have come through a ring's gate and are not taken. */
MG_FN uint64_t mg_fifo_open(const uint64_t *gate, uint64_t taken)
{
    return 2 * mg_load_relaxed(gate) - taken;
}

/* Whether the ring's first message is there. */
MG_FN bool mg_fifo_peek(const mg_channel *channel, mg_ll_msg *header)
{
    const uint64_t open =
        channel->counted ? mg_fifo_open(&channel->signals_in->lines, channel->taken) : UINT64_MAX;
    return open >= MG_LL_MSG_WORDS &&
           mg_ll_msg_get(mg_fifo_cursor(channel->fifo_in, channel->taken), header) &&
           open >= mg_fifo_words(true, mg_header_origin(header) ? 0 : header->word[1]);
}

/* Plain data into a gated ring or out of it, in two parts where the ring wraps. */
MG_COLD void mg_fifo_copy(mg_thread_group group, uint64_t *fifo, uint64_t position, mg_view data,
                          uint32_t bytes, bool sends)
{
    uint32_t first = (uint32_t)position % MG_FIFO_WORDS;
    for (uint32_t done = 0; done < bytes; first = 0) {
        const uint64_t part = mg_min(bytes - done, (MG_FIFO_WORDS - first) * sizeof *fifo);
        const mg_view_range range = mg_view_range_of(data.base, data.layout, done, part);
        const mg_conn_buffer buffer =
            mg_conn_buffer_of(mg_ll_cursor_flat(fifo + first, 0), mg_words_for(part), false);
        char *words = (char *)(fifo + first);
        if (!data.layout)
            mg_copy(group, sends ? words : data.base + done, sends ? data.base + done : words,
                    part);
        else if (sends)
            mg_view_read(group, range, buffer);
        else
            mg_view_write(group, range, buffer);
        done += (uint32_t)part;
    }
}

enum mg_push { MG_PUSH_FULL, MG_PUSH_EAGER, MG_PUSH_RTS };

/* Writes a message into the peer's ring. A barrier must follow. */
MG_FN enum mg_push mg_fifo_push(mg_thread_group group, mg_device_state *dev, mg_channel *channel,
                                mg_view data, uint64_t bytes, int32_t tag, uint32_t transfer)
{
    if (mg_fifo_room(channel) < mg_fifo_best_room(bytes)) {
        mg_sync(group);
        if (mg_thread(group) == 0)
            mg_fifo_refresh(channel);
        mg_sync(group);
    }
    const uint64_t room = mg_fifo_room(channel), sent = channel->sent;
    const bool fits = room >= mg_fifo_least_room(bytes);
    const bool eager = bytes <= channel->eager_bytes && room >= mg_fifo_best_room(bytes);
    if (eager && channel->counted)
        mg_fifo_copy(group, channel->fifo_out, sent + MG_LL_MSG_WORDS, data, (uint32_t)bytes, true);
    else if (eager)
        mg_view_ll_write(group, mg_fifo_cursor(channel->fifo_out, sent + MG_LL_MSG_WORDS), data,
                         (uint32_t)bytes, MG_LL_DEPTH,
                         mg_view_ll_prefetch(group, data, (uint32_t)bytes, MG_LL_DEPTH));
    /* With the note behind the data, the receiver seldom finds the data incomplete. */
    mg_sync(group);
    if (fits && mg_thread(group) == 0) {
        mg_header_put(mg_fifo_cursor(channel->fifo_out, sent), tag, eager ? 0 : transfer, bytes,
                      eager ? 0 : mg_rndv_name(dev, transfer, data));
        channel->sent = sent + mg_fifo_words(channel->counted, eager ? bytes : 0);
        channel->large += !eager;
        if (channel->internode && !eager)
            mg_cts_await(channel, transfer, sent);
        if (channel->internode)
            mg_net_signal(&channel->signals_out->lines, channel->fifo_doorbell, sent / 2,
                          channel->sent / 2);
    }
    return eager ? MG_PUSH_EAGER : fits ? MG_PUSH_RTS : MG_PUSH_FULL;
}

MG_FN mg_view mg_step_view(const mg_step *step, bool layouts)
{
    const mg_view view = {step->buffer, layouts ? step->layout : NULL};
    return view;
}

MG_FN void mg_transfer_init(mg_transfer *transfer, const mg_step *step, bool pending)
{
    transfer->buffer = step->buffer;
    transfer->layout = step->layout;
    transfer->capacity = step->bytes;
    transfer->length = 0;
    transfer->channel = mg_step_source(step);
    transfer->tag = step->tag;
    transfer->pending = pending;
}

MG_COLD void mg_outbox_flush(mg_thread_group group, mg_device_state *dev, mg_channel *channel)
{
    enum mg_push push = MG_PUSH_EAGER;
    while (push != MG_PUSH_FULL && channel->outbox.head) {
        const uint32_t index = channel->outbox.head;
        mg_transfer *send = &dev->transfers[index];
        push = mg_fifo_push(group, dev, channel, mg_transfer_view(send), send->capacity, send->tag,
                            index);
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
        push = mg_fifo_push(group, dev, channel, mg_step_view(step, true), step->bytes, step->tag,
                            index);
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

/* A receive knows its message, and has the data if that is eager. */
MG_FN void mg_receive_settle(mg_device_state *dev, uint32_t index, int32_t peer, bool eager)
{
    if (eager) {
        dev->transfers[index].pending = false;
        return;
    }
    mg_channel *channel = mg_channel_at(dev, (uint32_t)peer);
    channel->large++;
    mg_list_append(dev, &channel->matched, index);
    mg_rndv_send_cts(dev, channel);
}

/* Unless the message is sure to be eager, or is there already. */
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
    mg_view_fill(group, mg_step_view(step, true), message->buffer,
                 mg_min(message->capacity, step->bytes));
    if (mg_thread(group) == 0) {
        receive->channel = message->channel;
        receive->tag = message->tag;
        receive->length = message->length;
        receive->origin = message->origin;
        receive->origin_buffer = message->origin_buffer;
        mg_receive_settle(dev, index, message->channel, !message->origin);
        mg_store_give(dev, found);
    }
    mg_sync(group);
}

/* Takes the ring's first message into its receive, or else into the store. It stays in the ring if
 * the store is full or its data has not all arrived. */
MG_FN bool mg_fifo_take(mg_thread_group group, mg_device_state *dev, uint32_t peer,
                        const mg_ll_msg *header)
{
    mg_channel *channel = mg_channel_at(dev, peer);
    const int32_t tag = mg_header_tag(header);
    const uint32_t origin = mg_header_origin(header);
    const uint64_t length = header->word[1], eager_bytes = origin ? 0 : length;
    const uint64_t taken = channel->taken;

    uint32_t index = 0;
    if (mg_thread(group) == 0) {
        index = channel->arriving;
        if (!index)
            index = mg_match_queue_take(dev, MG_POSTED_RECEIVES, (int32_t)peer, tag);
        if (!index)
            index = mg_store_take(dev, eager_bytes);
    }
    index = (uint32_t)mg_broadcast(group, index);
    if (!index)
        return false;

    mg_transfer *target = &dev->transfers[index];
    const uint32_t bytes = (uint32_t)mg_min(eager_bytes, target->capacity);
    const mg_view to = mg_transfer_view(target);
    bool missed = false;
    if (channel->counted)
        mg_fifo_copy(group, channel->fifo_in, taken + MG_LL_MSG_WORDS, to, bytes, false);
    else
        missed = mg_view_ll_read(group, mg_fifo_cursor(channel->fifo_in, taken + MG_LL_MSG_WORDS),
                                 to, bytes, MG_LL_DEPTH);
    const bool missing = mg_any(group, missed);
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
                mg_receive_settle(dev, index, (int32_t)peer, !origin);
            else
                mg_list_append(dev, &dev->head.match_queues[MG_UNEXPECTED_MESSAGES], index);
            mg_fifo_return_credit(channel, taken + mg_fifo_words(channel->counted, eager_bytes));
        }
    }
    mg_sync(group);
    return !missing;
}

MG_FN unsigned mg_channel_poll(mg_device_state *dev, mg_channel *channel, mg_ll_msg *header)
{
    unsigned news = 0;
    /* The operation may end with the transfer, and a far ring is slow to read. */
    if (channel->large && mg_rndv_check(dev, channel) && channel->internode)
        return 0;
    if (mg_fifo_peek(channel, header))
        news |= MG_NEWS_MESSAGE;
    if (channel->large && channel->awaiting_cts)
        mg_cts_fetch(dev, channel);
    if (channel->outbox.head) {
        mg_fifo_refresh(channel);
        const uint64_t bytes = dev->transfers[channel->outbox.head].capacity;
        if (mg_fifo_room(channel) >= mg_fifo_least_room(bytes))
            news |= MG_NEWS_ROOM;
    }
    return news;
}

/* One pass over all channels, which takes at most one message from each. Pending means that large
 * transfers are under way, so the pipes need a pass too. */
MG_FN unsigned mg_fifos_advance(mg_thread_group group, mg_device_state *dev)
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
                mg_fifo_take(group, dev, base + i, &scratch->headers[i]))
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

#endif
