/* The operations of a connection: put, get, signal and poll. The protocols move their data and
 * tell their peers through these, on the node and between nodes.
 *
 * On the node, the buffer and the signal are the peer's memory. Between nodes they are this rank's
 * own, and the NIC or a proxy thread copies them to the peer once the signal has been raised. So no
 * operation here ever waits.
 *
 * A fast path is this code, inlined with constants: no layout, a known format, no doorbell. */
#pragma once

#include "kernel/prims/layout_copy.h"

enum { MG_BATCH_UNITS = sizeof(mg_batch) / MG_UNIT_BYTES };

/* A connection that has no signals yet. */
MG_FN mg_conn mg_conn_of(mg_cursor buffer, bool ll)
{
    const mg_conn conn = {buffer, ll, NULL, NULL, NULL};
    return conn;
}

MG_FN mg_conn mg_conn_plain(const void *buffer)
{
    return mg_conn_of(mg_cursor_flat(buffer, 0), false);
}

/* Returns the count that the peer has signalled. */
MG_FN uint64_t mg_conn_poll(mg_conn conn)
{
    return mg_load_relaxed(conn.signal_in);
}

/* One thread raises the signal from `before` to `count`, after the barrier that ends a put or a
 * get. A credit has no data with it, and so needs no fence. A store to the doorbell adds to the
 * NIC's counter. The NIC does not look into the GPU's caches, so that store always releases. */
MG_FN void mg_conn_signal(mg_conn conn, uint64_t before, uint64_t count, bool after_put)
{
    if (!conn.signal_out)
        return;
    if (MG_RARELY(conn.doorbell))
        mg_store_release(conn.doorbell, count - before);
    if (after_put || conn.doorbell)
        mg_store_release(conn.signal_out, count);
    else
        mg_store_relaxed(conn.signal_out, count);
}

/* Where a thread's unit of a batch lies in plain data. */
MG_FN uint32_t mg_batch_offset(mg_thread_group group, uint32_t unit)
{
    return (mg_thread(group) + unit * mg_threads(group)) * MG_UNIT_BYTES;
}

MG_FN bool mg_batch_holds(mg_thread_group group, uint64_t bytes)
{
    return bytes <= mg_threads(group) * sizeof(mg_batch);
}

MG_FN void mg_batch_set_unit(mg_batch *batch, size_t unit, mg_vec vec)
{
    batch->data[2 * unit] = vec.low;
    batch->data[2 * unit + 1] = vec.high;
}

MG_FN mg_vec mg_batch_unit(const mg_batch *batch, size_t unit)
{
    const mg_vec vec = {batch->data[2 * unit], batch->data[2 * unit + 1]};
    return vec;
}

/* Begins the loads of a put, so that they are in flight together with those of the protocol's
 * state. With LL, `depth` is the number of words that each thread loads at a time. */
MG_FN mg_batch mg_conn_prefetch_put(mg_thread_group group, bool ll, mg_view_range from,
                                    uint32_t depth)
{
    const char *start = mg_view_range_start(from);
    const uint32_t bytes = from.view.layout ? 0 : (uint32_t)from.bytes;
    if (ll)
        return mg_ll_prefetch(group, start, bytes, depth);
    mg_batch batch = {{0}};
    MG_UNROLL
    for (uint32_t i = 0; i < MG_BATCH_UNITS; i++) {
        const uint32_t at = mg_batch_offset(group, i);
        if (at < bytes && mg_batch_holds(group, bytes))
            mg_batch_set_unit(&batch, i, mg_unit_load(start + at, bytes - at));
    }
    return batch;
}

/* Begins the loads of a get whose length is not known yet: one LL line for each thread, or up to
 * `bytes` of plain data. */
MG_FN mg_batch mg_conn_prefetch_get(mg_thread_group group, mg_conn conn, uint32_t bytes)
{
    mg_batch batch = {{0}};
    MG_UNROLL
    for (uint32_t i = 0; i < (conn.ll ? 1 : (uint32_t)MG_BATCH_UNITS); i++) {
        const uint32_t at = mg_batch_offset(group, i);
        if (conn.ll || at < bytes)
            mg_batch_set_unit(&batch, i, mg_load_vec(mg_ll_line(conn.buffer, at / MG_UNIT_BYTES)));
    }
    return batch;
}

MG_FN void mg_conn_move_batch(mg_thread_group group, mg_cursor buffer, char *user, uint32_t bytes,
                              bool puts, const mg_batch *batch)
{
    MG_UNROLL
    for (uint32_t i = 0; i < MG_BATCH_UNITS; i++) {
        const uint32_t at = mg_batch_offset(group, i);
        if (at < bytes && puts)
            mg_store_vec(mg_ll_line(buffer, at / MG_UNIT_BYTES), mg_batch_unit(batch, i));
        else if (at < bytes)
            mg_unit_store(user + at, bytes - at, mg_batch_unit(batch, i));
    }
}

MG_FN bool mg_conn_move_layout(mg_thread_group group, mg_conn conn, mg_view_range user, bool puts)
{
    const mg_packed packed = {conn.buffer,
                              conn.ll ? mg_ll_lines_at_least_one(user.bytes)
                                      : (user.bytes + MG_WORD_BYTES - 1) / MG_WORD_BYTES,
                              conn.ll};
    if (puts)
        mg_layout_pack(group, user, packed);
    return !puts && mg_layout_unpack(group, user, packed);
}

MG_FN bool mg_conn_move_ll(mg_thread_group group, mg_cursor buffer, mg_view_range user, bool puts,
                           uint32_t depth, const mg_batch *prefetched)
{
    char *start = mg_view_range_start(user);
    const uint32_t bytes = (uint32_t)user.bytes, lines = mg_ll_lines_at_least_one(bytes);
    const uint32_t thread = mg_thread(group);
    if (puts) {
        mg_ll_write(group, buffer, start, bytes, lines, depth,
                    prefetched ? *prefetched : mg_ll_prefetch(group, start, bytes, depth));
        return false;
    }
    if (!prefetched || lines > mg_threads(group) || mg_aligned_words(start, bytes) < lines)
        return mg_ll_read(group, buffer, start, bytes, lines, depth);
    const mg_vec line = mg_batch_unit(prefetched, 0);
    if (thread >= lines || !mg_ll_has_flag(line, mg_ll_flag(buffer, thread)))
        return thread < lines;
    mg_store_user(start + (size_t)thread * MG_WORD_BYTES, mg_ll_data(line));
    return false;
}

/* Plain data in a circular buffer goes in two parts where the buffer wraps. */
MG_COLD_OR_INLINE void mg_conn_move_circular(mg_thread_group group, mg_cursor buffer,
                                             mg_view_range user, bool puts)
{
    for (uint64_t left = user.bytes; left; left -= user.bytes, user.offset += user.bytes) {
        char *words = (char *)(buffer.words + buffer.first), *start = mg_view_range_start(user);
        user.bytes = mg_min(left, (uint64_t)(buffer.mask + 1 - buffer.first) * MG_WORD_BYTES);
        if (user.view.layout)
            mg_conn_move_layout(group, mg_conn_plain(words), user, puts);
        else
            mg_copy(group, puts ? words : start, puts ? start : words, user.bytes);
        buffer.first = 0;
    }
}

/* The group moves a user's data into the connection's buffer, or out of it. `prefetched` is null or
 * what one of the two prefetches above has returned. Returns whether this thread missed an LL line;
 * the get can then be repeated. */
MG_FN bool mg_conn_move(mg_thread_group group, mg_conn conn, mg_view_range user, bool puts,
                        uint32_t depth, const mg_batch *prefetched)
{
    char *words = (char *)conn.buffer.words, *start = mg_view_range_start(user);
    const bool circular = !conn.ll && conn.buffer.mask != UINT32_MAX;
    if (MG_RARELY(user.view.layout) && !circular)
        return mg_conn_move_layout(group, conn, user, puts);
    if (conn.ll)
        return mg_conn_move_ll(group, conn.buffer, user, puts, depth, prefetched);
    if (prefetched && !user.view.layout && mg_batch_holds(group, user.bytes))
        mg_conn_move_batch(group, conn.buffer, start, (uint32_t)user.bytes, puts, prefetched);
    else if (circular)
        mg_conn_move_circular(group, conn.buffer, user, puts);
    else
        mg_copy(group, puts ? words : start, puts ? start : words, user.bytes);
    return false;
}

MG_FN void mg_conn_put(mg_thread_group group, mg_conn conn, mg_view_range from, uint32_t depth,
                       const mg_batch *prefetched)
{
    mg_conn_move(group, conn, from, true, depth, prefetched);
}

MG_FN bool mg_conn_get(mg_thread_group group, mg_conn conn, mg_view_range to, uint32_t depth,
                       const mg_batch *prefetched)
{
    return mg_conn_move(group, conn, to, false, depth, prefetched);
}
