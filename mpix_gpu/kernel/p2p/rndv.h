/* The rendezvous of a large direct message whose buffer the receiver has not mapped. The data flows
 * through a pipeline at the receiver, which has two chunks for each slice. The receiver answers one
 * RTS at a time with a CTS, which every block reads for itself.
 *
 * If both buffers are registered with the network, the job is zero-copy: slice 0 only waits, while
 * the sender's progress thread writes from one buffer to the other. */
#pragma once

#include "kernel/p2p/channels.h"
#include "kernel/p2p/matching.h"
#include "kernel/prims/task.h"

#define MG_SLICE_FINISHED UINT64_MAX
#define MG_HAS_LAYOUT (UINT64_C(1) << 63)
#define MG_IS_REGISTERED (UINT64_C(1) << 61) /* in a CTS: both buffers are */

/* A buffer as an RTS or a CTS names it. Its layout is stored for the blocks that will read the CTS.
 */
MG_FN uint64_t mg_rndv_name(mg_device_state *dev, uint32_t transfer, mg_view view)
{
    if (!MG_RARELY(view.layout))
        return (uintptr_t)view.base;
    mg_store_seq_cst(&dev->rndv_layouts[transfer], (uintptr_t)view.layout);
    return (uintptr_t)view.base | MG_HAS_LAYOUT;
}

MG_FN mg_view mg_rndv_view(const mg_device_state *dev, uint32_t transfer, uint64_t name)
{
    mg_view view = {mg_pointer(name & ~MG_HAS_LAYOUT), NULL};
    if (MG_RARELY(name & MG_HAS_LAYOUT))
        view.layout = (const mg_layout *)mg_pointer(mg_load_relaxed(&dev->rndv_layouts[transfer]));
    return view;
}

MG_FN mg_view mg_transfer_view(const mg_transfer *transfer)
{
    const mg_view view = {transfer->buffer, transfer->layout};
    return view;
}

MG_FN uint32_t mg_rndv_slices(const mg_channel *channel, uint64_t bytes)
{
    const uint32_t most = 1U << channel->rndv_shift;
    return channel->internode ? mg_slices_for(bytes, MG_NET_SLICE_BYTES, most)
                              : mg_slices_for(bytes, MG_SLICE_BYTES, most);
}

MG_FN void mg_rndv_end(mg_device_state *dev, mg_channel *channel, mg_rndv_job *job)
{
    dev->transfers[job->transfer].pending = false;
    job->transfer = 0;
    channel->large--;
}

MG_FN void mg_rndv_begin(const mg_channel *channel, mg_rndv_job *job, uint32_t transfer,
                         uint64_t bytes)
{
    job->transfer = transfer;
    job->expected += mg_rndv_slices(channel, bytes);
}

MG_FN void mg_cts_put(uint64_t *cts_words, uint64_t number, uint64_t name, uint64_t bytes,
                      uint32_t transfer)
{
    mg_ll_msg_put(mg_cursor_flat(cts_words, (uint32_t)number), name, bytes,
                  mg_join(transfer, (uint32_t)(number >> 32)));
}

MG_FN uint64_t mg_cts_number(const mg_ll_msg *cts, uint32_t flag)
{
    return mg_join(flag, (uint32_t)(cts->word[2] >> 32));
}

/* The bytes that go through the pipeline. */
MG_FN uint64_t mg_cts_staged_bytes(const mg_ll_msg *cts)
{
    return cts->word[0] & MG_IS_REGISTERED ? 0 : cts->word[1];
}

/* Starts job `number` on a free pipeline. Each side's CTS names that side's buffer and transfer. */
MG_FN void mg_rndv_open(mg_device_state *dev, mg_channel *channel,
                        mg_channel_signals *their_signals, uint64_t number, uint32_t index,
                        const mg_transfer *receive)
{
    const uint64_t bytes = mg_min(receive->length, receive->capacity);
    const uint64_t zero_copy =
        channel->internode && receive->registered ? receive->origin_buffer & MG_IS_REGISTERED : 0;
    if (MG_RARELY(zero_copy))
        mg_store_relaxed(&their_signals->zero_copy_buffer, (uintptr_t)receive->buffer);
    mg_cts_put(their_signals->cts[MG_CTS], number,
               (receive->origin_buffer & ~MG_IS_REGISTERED) | zero_copy, bytes, receive->origin);
    mg_cts_put(channel->cts_in, number,
               mg_rndv_name(dev, index, mg_transfer_view(receive)) | zero_copy, bytes, index);
    channel->cts_sent = number;
    if (MG_RARELY(channel->internode))
        mg_store_release(&their_signals->cts_numbers[MG_CTS], number);
    mg_rndv_begin(channel, &channel->receiving, index, zero_copy ? 0 : bytes);
}

/* The leader gives the pipeline to the next matched receive, if it is free. */
MG_FN void mg_rndv_send_cts(mg_device_state *dev, mg_channel *channel)
{
    if (channel->receiving.transfer || !channel->matched.head)
        return;
    const uint32_t index = mg_list_pop(dev, &channel->matched);
    const mg_transfer receive = dev->transfers[index];
    mg_rndv_open(dev, channel, channel->signals_out, channel->cts_sent + 1, index, &receive);
}

/* The leader completes the transfers whose slices have all finished, and returns whether there were
 * any. The counts need no fence, since nothing uses a received buffer before the launch has ended.
 */
MG_FN bool mg_rndv_check(mg_device_state *dev, mg_channel *channel)
{
    const uint32_t before = channel->large;
    const uint64_t sent = mg_load_relaxed(&channel->rndv_out.finished);
    const uint64_t received = mg_load_relaxed(&channel->rndv_in.finished);
    if (channel->sending.transfer && sent >= channel->sending.expected)
        mg_rndv_end(dev, channel, &channel->sending);
    if (channel->receiving.transfer && received >= channel->receiving.expected) {
        mg_rndv_end(dev, channel, &channel->receiving);
        mg_rndv_send_cts(dev, channel);
    }
    return channel->large != before;
}

/* The connection for a slice's next chunk. The network may reorder chunks, so between nodes the
 * receiver has a signal for each of the slice's two buffers. */
MG_FN mg_conn mg_rndv_conn(const mg_channel *channel, bool sends, bool internode, uint32_t index,
                           uint64_t chunks)
{
    const uint64_t buffer = 2 * (uint64_t)index + chunks % 2;
    const mg_conn conn = {
        mg_cursor_flat((sends ? channel->staging_out : channel->staging_in) +
                           buffer * channel->chunk_bytes,
                       0),
        false,
        sends ? &channel->signals_in->drained[index]
              : &channel->signals_in->filled[internode ? buffer : index],
        sends ? &channel->signals_out->filled[index] : &channel->signals_out->drained[index], NULL};
    return conn;
}

/* Slice 0 is in every job and always with the leader, so it keeps the sender's state. A new CTS
 * means that the job before is over, even if the leader has not looked yet. */
MG_FN void mg_rndv_begin_send(mg_device_state *dev, mg_channel *channel, const mg_ll_msg *cts)
{
    if (channel->sending.transfer)
        mg_rndv_end(dev, channel, &channel->sending);
    mg_rndv_begin(channel, &channel->sending, (uint32_t)cts->word[2], mg_cts_staged_bytes(cts));
}

/* Between nodes the signals lie in host memory, where each poll slows all others. A CTS also says
 * that the pipeline is empty, so a job's first two chunks need no poll, and its last two no credit.
 */
MG_FN bool mg_rndv_net_may_move(const mg_channel *channel, mg_conn conn, bool sends,
                                uint64_t offset, uint64_t chunks)
{
    if (!sends)
        return chunks / 2 < mg_conn_poll(conn);
    if (offset >= 2 * (uint64_t)channel->chunk_bytes)
        return chunks < mg_conn_poll(conn) + 2;
    mg_acquire_for_stores(channel->signals_in->cts[MG_CTS]);
    mg_acquire_for_stores(channel->signals_in->cts[MG_EARLY_CTS]);
    return true;
}

/* Slice 0's part in a zero-copy job. The write waits for the sender's stream, which would otherwise
 * miss a CTS that the next one has replaced. */
MG_FN void mg_rndv_await_write(mg_channel *channel, bool sends, uint64_t number, bool is_new)
{
    mg_rndv *rndv = sends ? &channel->rndv_out : &channel->rndv_in;
    if (sends && is_new)
        mg_store_release(&channel->signals_out->zero_copy_released, number);
    if (rndv->slices[0].offset == MG_SLICE_FINISHED ||
        mg_load_relaxed(&channel->signals_in->zero_copy_done[sends]) < number)
        return;
    rndv->slices[0].offset = MG_SLICE_FINISHED;
    mg_increment_relaxed(&rndv->finished);
}

/* Adds the task for a slice's next chunk, if it can move. If that is the slice's last, `ends` is
 * set to the job's transfer. Unless the constant `general` is set, the peer is on the node and
 * neither side has a layout. */
MG_FN bool mg_rndv_slice_advance(mg_thread_group group, mg_device_state *dev, mg_channel *channel,
                                 bool sends, uint32_t index, bool general, uint32_t *ends)
{
    mg_rndv *rndv = sends ? &channel->rndv_out : &channel->rndv_in;
    mg_rndv_slice *slice = &rndv->slices[index];
    /* All that may be needed is loaded now, while the CTS is on its way. */
    const uint64_t job = slice->job, chunks = slice->chunks, reached = slice->offset;
    const uint64_t chunk_bytes = channel->chunk_bytes;
    const uint32_t shift = channel->rndv_shift;
    const bool internode = general && channel->internode;
    if (internode && index >> shift)
        return false;
    mg_conn conn = mg_rndv_conn(channel, sends, internode, index, chunks);
    const uint64_t theirs = internode ? 0 : mg_conn_poll(conn);
    const uint64_t *cts_words = !sends      ? channel->cts_in
                                : internode ? channel->cts_out
                                            : channel->signals_in->cts[MG_CTS];
    mg_ll_msg cts;
    uint32_t flag;
    if (!mg_ll_msg_read(mg_cursor_flat(cts_words, 0), &cts, &flag))
        return false;

    const uint64_t number = mg_cts_number(&cts, flag),
                   bytes = general ? mg_cts_staged_bytes(&cts) : cts.word[1];
    if (number == 0 || number < job || index >= mg_rndv_slices(channel, bytes) ||
        (!general && cts.word[0] & MG_HAS_LAYOUT))
        return false;
    if (number > job) {
        /* The next CTS may be the first that a sender hears of a zero-copy job's end. */
        if (internode && job && reached != MG_SLICE_FINISHED)
            mg_increment_relaxed(&rndv->finished);
        slice->job = number;
        slice->offset = 0;
        if (sends && index == 0)
            mg_rndv_begin_send(dev, channel, &cts);
    }
    if (internode && cts.word[0] & MG_IS_REGISTERED) {
        mg_rndv_await_write(channel, sends, number, number > job);
        return false;
    }
    const uint64_t offset = number > job ? 0 : reached;
    if (offset == MG_SLICE_FINISHED ||
        !(internode ? mg_rndv_net_may_move(channel, conn, sends, offset, chunks)
                    : chunks < theirs + (sends ? 2 : 0)))
        return false;

    const uint64_t slice_bytes =
        mg_max(internode ? MG_NET_SLICE_BYTES : MG_SLICE_BYTES,
               mg_round_up((bytes + (1U << shift) - 1) >> shift, MG_SLICE_ALIGN));
    const uint64_t left = mg_bytes_from(bytes, index * slice_bytes, slice_bytes) - offset;
    const mg_view_range chunk = {mg_rndv_view(dev, (uint32_t)cts.word[2], cts.word[0]),
                                 index * slice_bytes + offset, mg_min(left, chunk_bytes)};
    if (internode && !sends && left <= 2 * chunk_bytes)
        conn.signal_out = NULL;
    mg_task *task = mg_task_add(group, conn, chunk, sends, chunks + 1);
    if (!task)
        return false;
    if (internode && sends)
        mg_store_relaxed(&channel->signals_out->lengths[2 * (uint64_t)index + chunks % 2],
                         chunk.bytes);
    task->finished = left <= chunk_bytes ? &rndv->finished : NULL;
    slice->offset = left <= chunk_bytes ? MG_SLICE_FINISHED : offset + chunk_bytes;
    slice->chunks = chunks + 1;
    *ends = left <= chunk_bytes ? (uint32_t)cts.word[2] : 0;
    return true;
}

/* One pass over slices first, first + stride, ... of every pipeline. */
MG_FN unsigned mg_rndv_advance(mg_thread_group group, mg_device_state *dev, uint32_t first,
                               uint32_t stride)
{
    const uint32_t pipelines = 2 * mg_group_channels(group, dev), slices = dev->head.rndv_slices;
    bool added = false;
    uint32_t ends;
    for (uint32_t unit = mg_thread(group);; unit += mg_threads(group)) {
        /* A channel's two pipelines share its state, but only the sending one writes it here. */
        const uint32_t slice = first + unit / pipelines * stride, rndv = unit % pipelines;
        if (slice >= slices)
            break;
        added |= mg_rndv_slice_advance(group, dev, mg_channel_at(dev, rndv / 2), rndv % 2, slice,
                                       true, &ends);
    }
    return mg_tasks_run(group, added, MG_WITH_LAYOUTS);
}
