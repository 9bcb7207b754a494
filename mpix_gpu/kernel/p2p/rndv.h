/* Large direct messages. Neither side can map the other's buffer without its CPU, so they flow
 * through a staging area at the receiver, which has two chunks for each lane. The receiver grants
 * one message at a time with a note; every block reads that note for itself. */
#ifndef MG_KERNEL_P2P_RNDV_H
#define MG_KERNEL_P2P_RNDV_H

#include "kernel/p2p/matching.h"
#include "kernel/prims/task.h"

#define MG_SLICE_FINISHED UINT64_MAX
#define MG_HAS_LAYOUT (UINT64_C(1) << 63)

/* A buffer as a note names it. Its shape is put aside for the blocks that will read the note. */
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
    mg_ll_msg_put(mg_ll_cursor_flat(cts_words, (uint32_t)number), name, bytes,
                  mg_join(transfer, (uint32_t)(number >> 32)));
}

MG_FN uint64_t mg_cts_number(const mg_ll_msg *cts, uint32_t flag)
{
    return mg_join(flag, (uint32_t)(cts->word[2] >> 32));
}

/* Starts job `number` on a free pipe. Each side's note has its own buffer and transfer. */
MG_FN void mg_rndv_open(mg_device_state *dev, mg_channel *channel,
                        mg_channel_signals *their_signals, uint64_t number, uint32_t index,
                        const mg_transfer *receive)
{
    const uint64_t bytes = mg_min(receive->length, receive->capacity);
    mg_cts_put(their_signals->cts[MG_CTS], number, receive->origin_buffer, bytes, receive->origin);
    mg_cts_put(channel->cts_in, number, mg_rndv_name(dev, index, mg_transfer_view(receive)), bytes,
               index);
    channel->cts_sent = number;
    if (MG_RARELY(channel->internode))
        mg_store_release(&their_signals->cts_numbers[MG_CTS], number);
    mg_rndv_begin(channel, &channel->receiving, index, bytes);
}

/* Gives the pipe to the next matched receive, if it is free. Leader only. */
MG_FN void mg_rndv_send_cts(mg_device_state *dev, mg_channel *channel)
{
    if (channel->receiving.transfer || !channel->matched.head)
        return;
    const uint32_t index = mg_list_pop(dev, &channel->matched);
    const mg_transfer receive = dev->transfers[index];
    mg_rndv_open(dev, channel, channel->signals_out, channel->cts_sent + 1, index, &receive);
}

/* Completes the transfers whose lanes have all finished. Leader only. The tallies carry no fence:
 * nothing uses a received buffer before the operation has ended. Returns whether there were any. */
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

/* Adds the task for a lane's next chunk, if it can move. If that is the lane's last, `ends` is set
 * to the job's transfer. Unless it is `general`, the peer is near and there are no shapes. */
MG_FN bool mg_rndv_slice_advance(mg_thread_group group, mg_device_state *dev, mg_channel *channel,
                                 bool sends, uint32_t index, bool general, uint32_t *ends)
{
    mg_rndv *rndv = sends ? &channel->rndv_out : &channel->rndv_in;
    mg_rndv_slice *slice = &rndv->slices[index];
    mg_channel_signals *signals = channel->signals_in;
    /* All that may be needed is asked for now, while the grant is on its way. */
    const uint64_t job = slice->job, chunks = slice->chunks, reached = slice->offset;
    const uint64_t chunk_bytes = channel->chunk_bytes;
    const uint32_t shift = channel->rndv_shift;
    const bool internode = general && channel->internode, halves = internode && !sends;
    if (internode && index >> shift)
        return false;
    uint64_t *tell =
        sends ? &channel->signals_out->filled[index] : &channel->signals_out->drained[index];
    char *staging = (sends ? channel->staging_out : channel->staging_in) +
                    (chunks % 2 + (uint64_t)index * 2) * chunk_bytes;
    const uint64_t *told =
        sends ? &signals->drained[index]
              : &signals->filled[halves ? 2 * (uint64_t)index + chunks % 2 : index];
    uint64_t theirs = internode ? 0 : mg_load_relaxed(told);
    const uint64_t *cts_words = !sends      ? channel->cts_in
                                : internode ? channel->cts_out
                                            : signals->cts[MG_CTS];
    mg_ll_msg cts;
    uint32_t flag;
    if (!mg_ll_msg_read(mg_ll_cursor_flat(cts_words, 0), &cts, &flag))
        return false;

    const uint64_t number = mg_cts_number(&cts, flag), bytes = cts.word[1];
    const uint32_t slices = mg_rndv_slices(channel, bytes);
    if (number == 0 || number < job || index >= slices || (!general && cts.word[0] & MG_HAS_LAYOUT))
        return false;
    if (number > job) {
        slice->job = number;
        slice->offset = 0;
        /* Lane 0 is in every job and always with the leader, so it keeps the sender's books. A new
         * grant means that the one before is over, even if the leader has not looked yet. */
        if (sends && index == 0) {
            if (channel->sending.transfer)
                mg_rndv_end(dev, channel, &channel->sending);
            mg_rndv_begin(channel, &channel->sending, (uint32_t)cts.word[2], bytes);
        }
    }
    const uint64_t offset = number > job ? 0 : reached;
    if (offset == MG_SLICE_FINISHED)
        return false;
    /* A far port is host memory, where each poll slows all others. A grant also says that the pipe
     * is empty, so a job's first two chunks need not look, and its last two are not told of. */
    if (internode && sends && offset < 2 * chunk_bytes) {
        mg_acquire_for_stores(signals->cts[MG_CTS]);
        mg_acquire_for_stores(signals->cts[MG_EARLY_CTS]);
    }
    if (internode)
        theirs = sends && offset < 2 * chunk_bytes ? chunks : mg_load_relaxed(told);
    if (sends ? chunks >= theirs + 2 : chunks >> halves >= theirs)
        return false;
    mg_task *task = mg_task_add(group, tell, chunks + 1, sends);
    if (!task)
        return false;

    const uint64_t slice_bytes =
        mg_max(internode ? MG_NET_SLICE_BYTES : MG_SLICE_BYTES,
               mg_round_up((bytes + (1U << shift) - 1) >> shift, MG_SLICE_ALIGN));
    const uint64_t left = mg_bytes_from(bytes, index * slice_bytes, slice_bytes) - offset;
    mg_task_aim(task, mg_rndv_view(dev, (uint32_t)cts.word[2], cts.word[0]),
                index * slice_bytes + offset, staging);
    task->bytes = mg_min(left, chunk_bytes);
    if (internode && sends)
        mg_store_relaxed(&channel->signals_out->lengths[2 * (uint64_t)index + chunks % 2],
                         task->bytes);
    if (halves && left <= 2 * chunk_bytes)
        task->signal = NULL;
    task->tally = left <= chunk_bytes ? &rndv->finished : NULL;
    slice->offset = left <= chunk_bytes ? MG_SLICE_FINISHED : offset + chunk_bytes;
    slice->chunks = chunks + 1;
    *ends = left <= chunk_bytes ? (uint32_t)cts.word[2] : 0;
    return true;
}

/* One pass over lanes first, first + stride, ... of every pipe. */
MG_FN unsigned mg_rndv_advance(mg_thread_group group, mg_device_state *dev, uint32_t first,
                               uint32_t stride)
{
    const uint32_t pipelines = 2 * mg_group_channels(group, dev), slices = dev->head.rndv_slices;
    bool added = false;
    uint32_t ends;
    for (uint32_t unit = mg_thread(group);; unit += mg_threads(group)) {
        /* The two pipes of a channel share its books, but only the sending one touches them here.
         */
        const uint32_t slice = first + unit / pipelines * stride, rndv = unit % pipelines;
        if (slice >= slices)
            break;
        added |= mg_rndv_slice_advance(group, dev, mg_channel_at(dev, rndv / 2), rndv % 2, slice,
                                       true, &ends);
    }
    return mg_tasks_run(group, added, MG_WITH_LAYOUTS);
}

#endif
