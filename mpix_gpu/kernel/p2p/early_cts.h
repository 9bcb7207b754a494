/* The early CTS. Between nodes an RTS and its CTS are two slow trips. So a receiver that has to
 * wait says ahead what its CTS will be: for the message at this position of the FIFO, if it has
 * this tag, up to this capacity. The sender then writes that CTS for itself. The real one still
 * comes and says the same, so an early CTS may be late, lost or in vain. One thread of the leader
 * runs this. */
#pragma once

#include "kernel/p2p/rndv.h"

/* For a receive that is about to be posted. It sends one only if nothing else can take the
 * channel's next message, or take the pipeline before that message comes. */
MG_FN void mg_send_early_cts(mg_device_state *dev, mg_channel *channel, const mg_step *step)
{
    if (channel->receiving.transfer || channel->arriving ||
        !mg_match_queue_lacks(dev, MG_POSTED_RECEIVES, step->channel) ||
        !mg_match_queue_lacks(dev, MG_UNEXPECTED_MESSAGES, step->channel))
        return;
    mg_channel_signals *signals = channel->signals_out;
    const uint64_t number = ++channel->early_cts_sent;
    mg_ll_msg_put(mg_cursor_flat(signals->cts[MG_EARLY_CTS], (uint32_t)number), channel->taken,
                  step->bytes, (uint32_t)step->tag);
    mg_store_release(&signals->cts_numbers[MG_EARLY_CTS], number);
}

/* For a send whose RTS goes to this position of the FIFO. */
MG_FN void mg_cts_await(mg_channel *channel, uint32_t transfer, uint64_t position)
{
    channel->awaiting_cts++;
    if (channel->early_cts_send)
        return;
    channel->early_cts_send = transfer;
    channel->early_cts_position = position;
}

/* Passes the next CTS on to the slices, so that they need not poll host memory. An early CTS has no
 * number, so a channel's first job cannot use one. */
MG_FN void mg_cts_fetch(mg_device_state *dev, mg_channel *channel)
{
    const mg_channel_signals *signals = channel->signals_in;
    const mg_transfer *send = &dev->transfers[channel->early_cts_send];
    mg_ll_msg own, cts, early_cts;
    uint32_t own_flag, flag, unused;
    const bool has_early_cts =
        mg_ll_msg_read(mg_cursor_flat(signals->cts[MG_EARLY_CTS], 0), &early_cts, &unused);
    const bool has_cts = mg_ll_msg_read(mg_cursor_flat(signals->cts[MG_CTS], 0), &cts, &flag);
    mg_ll_msg_read(mg_cursor_flat(channel->cts_out, 0), &own, &own_flag);
    const uint64_t last = mg_cts_number(&own, own_flag);
    if (has_cts && mg_cts_number(&cts, flag) > last)
        mg_cts_put(channel->cts_out, mg_cts_number(&cts, flag), cts.word[0], cts.word[1],
                   (uint32_t)cts.word[2]);
    else if (has_early_cts && last && channel->early_cts_send && !send->registered &&
             early_cts.word[0] == channel->early_cts_position &&
             mg_matches((int32_t)(uint32_t)early_cts.word[2], send->tag))
        mg_cts_put(channel->cts_out, last + 1,
                   mg_rndv_name(dev, channel->early_cts_send, mg_transfer_view(send)),
                   mg_min(send->capacity, early_cts.word[1]), channel->early_cts_send);
    else
        return;
    channel->awaiting_cts--;
    channel->early_cts_send = 0;
}
