/* The FIFO of a channel, as a connection. Each ordered pair of ranks has one, at the receiver. A
 * message in it is a header, followed by the data if the message is eager. For a larger message the
 * header is the RTS of a rendezvous. Positions count words, and never wrap. */
#pragma once

#include "kernel/prims/conn.h"

enum { MG_FIFO_RESERVE = (MG_SMALL_MESSAGES + 1) * (MG_LL_MSG_WORDS + MG_SMALL_BYTES / 4) };

MG_FN mg_cursor mg_fifo_cursor(uint64_t *fifo, uint64_t position)
{
    mg_cursor cursor = {fifo, (uint32_t)position % MG_FIFO_WORDS, MG_FIFO_WORDS - 1,
                        (uint32_t)(position >> MG_FIFO_SHIFT) + 1};
    return cursor;
}

/* The connections for the data of the next message that is sent, and that is received. In a fast
 * kernel the two flags are constants. On the node the LL flags are the sender's only signal. */
MG_FN mg_conn mg_fifo_conn_out(const mg_channel *channel, uint64_t *fifo, bool internode,
                               bool counted)
{
    const mg_conn conn = {mg_fifo_cursor(fifo, channel->sent + MG_LL_MSG_WORDS), !counted,
                          &channel->signals_in->credit,
                          internode ? &channel->signals_out->lines : NULL,
                          internode ? channel->fifo_doorbell : NULL};
    return conn;
}

MG_FN mg_conn mg_fifo_conn_in(const mg_channel *channel, uint64_t *fifo, bool internode,
                              bool counted)
{
    const mg_conn conn = {mg_fifo_cursor(fifo, channel->taken + MG_LL_MSG_WORDS), !counted,
                          &channel->signals_in->lines, &channel->signals_out->credit,
                          internode ? channel->credit_doorbell : NULL};
    return conn;
}

/* By the last credit that the sender has read. */
MG_FN uint64_t mg_fifo_room(const mg_channel *channel)
{
    return MG_FIFO_WORDS - (channel->sent - channel->credit);
}

MG_FN void mg_fifo_poll_credit(mg_channel *channel)
{
    channel->credit = mg_load_relaxed(&channel->signals_in->credit) << channel->credit_shift;
}

/* The room that a send needs at all, and the room that it needs to be eager. */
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

/* One thread ends a send, and a receive, after a barrier. `shift` is the channel's credit_shift. */
MG_FN void mg_fifo_commit(mg_channel *channel, mg_conn conn, uint64_t sent, uint64_t eager_bytes)
{
    const uint64_t end = sent + mg_fifo_words(!conn.ll, eager_bytes);
    mg_conn_signal(conn, sent / 2, end / 2, true);
    channel->sent = end;
}

MG_FN void mg_fifo_return_credit(mg_channel *channel, mg_conn conn, uint64_t taken,
                                 uint64_t eager_bytes, uint32_t shift)
{
    const uint64_t end = taken + mg_fifo_words(!conn.ll, eager_bytes);
    channel->taken = end;
    if (!shift || end >> shift != taken >> shift)
        mg_conn_signal(conn, taken >> shift, end >> shift, false);
}

/* The words of a counted FIFO that have arrived and are not taken yet. */
MG_FN uint64_t mg_fifo_arrived(mg_conn conn, uint64_t taken)
{
    return 2 * mg_conn_poll(conn) - taken;
}

/* An RTS has the sender's transfer as its `origin`, and its buffer as `name`. An eager message has
 * 0 for both. */
MG_FN void mg_header_put(mg_cursor cursor, int32_t tag, uint32_t origin, uint64_t bytes,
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
