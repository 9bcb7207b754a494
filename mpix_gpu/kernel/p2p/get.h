/* The rendezvous of a large direct message whose buffer the receiver has mapped. The RTS has the
 * address, the receiver gets the data from there, and a FIN tells the sender. So the message is
 * copied once, and the sender has nothing to do.
 *
 * The leader gives each matched receive one of the entries in mg_device_state.gets. The blocks of
 * any kernel may then claim its slices, without the lock. */
#pragma once

#include "kernel/p2p/matching.h"
#include "kernel/prims/task.h"

#define MG_IS_MAPPED (UINT64_C(1) << 62) /* in the name that an RTS gives its buffer */

/* For the thread that is about to send the RTS. */
MG_FN uint64_t mg_mapped_name(uint64_t mapped)
{
    mg_release_earlier_kernels();
    return mapped | MG_IS_MAPPED;
}

/* What a slice needs to know of its message. */
typedef struct mg_get_source {
    uint64_t name;
    uint32_t origin, channel;
    int32_t tag;
} mg_get_source;

/* The source's words need not be whole or aligned. */
MG_COLD_OR_INLINE void mg_get_unpack(mg_thread_group group, const char *from, mg_view_range to)
{
    const uint64_t whole = (uintptr_t)from % MG_WORD_BYTES ? 0 : to.bytes / MG_WORD_BYTES;
    const mg_view_range aligned = {to.view, to.offset, whole * MG_WORD_BYTES};
    mg_conn_move_layout(group, mg_conn_plain(from), aligned, false);
    mg_layout_cursor cursor = mg_layout_cursor_new(false);
    for (uint64_t i = whole + mg_thread(group); i * MG_WORD_BYTES < to.bytes;
         i += mg_threads(group)) {
        const uint64_t at = i * MG_WORD_BYTES;
        mg_word_store(mg_word_find(&cursor, to, i), to, i,
                      mg_bytes_load(from + at, (uint32_t)mg_min(to.bytes - at, MG_WORD_BYTES)),
                      false);
    }
}

/* The group copies one slice. A barrier must follow. */
MG_FN void mg_get_slice(mg_thread_group group, uint64_t name, mg_view to, uint64_t bytes,
                        uint32_t slice, uint32_t slices)
{
    const char *from = mg_pointer(name & ~MG_IS_MAPPED);
    const uint64_t share = mg_bytes_per_slice(bytes, slices);
    const uint64_t stripe = to.layout ? share : mg_min(share, MG_STRIPE_BYTES),
                   offset = slice * stripe;
    if (offset >= bytes)
        return;
    if (MG_RARELY(to.layout))
        mg_get_unpack(
            group, from + offset,
            mg_view_range_of(to.base, to.layout, offset, mg_bytes_from(bytes, offset, share)));
    else
        mg_copy_stripes(group, to.base + offset, from + offset, bytes - offset, stripe,
                        stripe * slices, false);
}

MG_COLD void mg_get_fail(const mg_launch *launch, mg_get_source source)
{
    const mg_wait_record record =
        mg_wait_record_new(mg_channel_at(launch->head.dev, source.channel)->rank, source.tag,
                           MG_RECV, MG_ROUTE_DIRECT);
    mg_fail(launch, &record, MG_FAULT_PEER);
}

/* One thread, after the last slice. The sender may have failed, and reused its buffer, meanwhile.
 */
MG_FN void mg_get_finish(const mg_launch *launch, mg_get_source source)
{
    uint64_t *fins = mg_channel_at(launch->head.dev, source.channel)->fins_out;
    if (MG_RARELY(mg_is_failure(mg_load_relaxed(&launch->head.failures[source.channel]))))
        mg_get_fail(launch, source);
    else
        mg_store_relaxed(&fins[source.origin], 1);
}

/* For a send that is pending. It clears the word for the transfer's next use. */
MG_FN bool mg_take_fin(mg_device_state *dev, uint32_t transfer)
{
    if (!mg_load_relaxed(&dev->head.fins[transfer]))
        return false;
    mg_store_relaxed(&dev->head.fins[transfer], 0);
    dev->transfers[transfer].pending = false;
    return true;
}

MG_FN uint32_t mg_get_slices(const mg_device_state *dev, const mg_transfer *receive)
{
    return mg_slices_for(mg_min(receive->length, receive->capacity), MG_SLICE_BYTES,
                         dev->head.rndv_slices);
}

/* The leader completes the receives whose gets have finished, and starts those that wait. */
MG_FN unsigned mg_gets_schedule(mg_thread_group group, mg_device_state *dev)
{
    if (!dev->head.has_gets)
        return 0;
    bool ended = false;
    for (uint32_t i = mg_thread(group); i < MG_GETS; i += mg_threads(group)) {
        mg_get *get = &dev->gets[i];
        mg_transfer *receive = &dev->transfers[get->transfer];
        if (get->transfer && mg_load_acquire(&get->finished) > mg_get_slices(dev, receive)) {
            receive->pending = false;
            get->transfer = 0;
            ended = true;
        }
    }
    if (!mg_any(group, ended || (mg_thread(group) == 0 && dev->waiting_gets.head)))
        return 0;
    if (mg_thread(group) == 0) {
        dev->head.has_gets = false;
        for (mg_get *get = dev->gets; get < dev->gets + MG_GETS; get++) {
            if (!get->transfer && dev->waiting_gets.head) {
                get->transfer = mg_list_pop(dev, &dev->waiting_gets);
                mg_store_relaxed(&get->finished, 0);
                mg_store_release(&get->unclaimed,
                                 mg_get_slices(dev, &dev->transfers[get->transfer]));
            }
            dev->head.has_gets |= get->transfer != 0;
        }
    }
    return mg_any(group, ended) ? MG_MOVED : 0;
}

/* For the leader of a queue that has failed. The stream must not go on while a background kernel is
 * still writing a buffer, or has failed the queue and not yet told the peers. */
MG_COLD void mg_gets_cancel(mg_thread_group group, mg_device_state *dev)
{
    if (mg_thread(group) == 0)
        mg_tell_peers_of_failure(dev);
    for (uint32_t i = mg_thread(group); i < MG_GETS; i += mg_threads(group)) {
        mg_get *get = &dev->gets[i];
        if (!get->transfer)
            continue;
        const int64_t left = (int64_t)mg_exchange_relaxed(&get->unclaimed, 0);
        const uint64_t claimed =
            mg_get_slices(dev, &dev->transfers[get->transfer]) - (uint64_t)(left > 0 ? left : 0);
        for (uint32_t polls = 0; mg_load_acquire(&get->finished) < claimed; polls++)
            mg_relax(polls);
        get->transfer = 0;
    }
}

/* Returns the claimed slice, plus 1, times MG_GETS, plus the get's index; or 0. */
MG_FN uint64_t mg_gets_claim(mg_thread_group group, mg_device_state *dev)
{
    uint8_t *news = mg_shared(group)->news;
    bool any = false;
    for (uint32_t i = mg_thread(group); i < MG_GETS; i += mg_threads(group))
        any |= news[i] = (int64_t)mg_load_relaxed(&dev->gets[i].unclaimed) > 0;
    if (!mg_any(group, any))
        return 0;
    uint64_t claim = 0;
    for (uint32_t turn = 0; mg_thread(group) == 0 && !claim && turn < MG_GETS; turn++) {
        const uint32_t i = (mg_block_index(group) + turn) % MG_GETS;
        const int64_t left =
            news[i] ? (int64_t)mg_fetch_add_acquire(&dev->gets[i].unclaimed, UINT64_MAX) : 0;
        claim = left > 0 ? (uint64_t)left * MG_GETS + i : 0;
    }
    return mg_broadcast(group, claim);
}

MG_COLD_OR_INLINE void mg_gets_move(mg_thread_group group, const mg_launch *launch, uint64_t claim)
{
    mg_device_state *dev = launch->head.dev;
    mg_get *get = &dev->gets[claim % MG_GETS];
    const mg_transfer *receive = &dev->transfers[get->transfer];
    const mg_get_source source = {receive->origin_buffer, receive->origin,
                                  (uint32_t)receive->channel, receive->tag};
    const mg_view to = {receive->buffer, receive->layout};
    const uint32_t slices = mg_get_slices(dev, receive);
    mg_get_slice(group, source.name, to, mg_min(receive->length, receive->capacity),
                 (uint32_t)(claim / MG_GETS) - 1, slices);
    mg_sync(group);
    /* The receive is complete only at the second count, when the sender has been checked and told.
     */
    if (mg_thread(group) == 0 && mg_increment_acq_rel(&get->finished) + 1 == slices) {
        mg_get_finish(launch, source);
        mg_increment_acq_rel(&get->finished);
    }
}

/* The block moves one slice, if there is one to claim. */
MG_FN unsigned mg_gets_advance(mg_thread_group group, const mg_launch *launch)
{
    const uint64_t claim = mg_gets_claim(group, launch->head.dev);
    if (!claim)
        return 0;
    mg_gets_move(group, launch, claim);
    return MG_MOVED;
}
