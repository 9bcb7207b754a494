/* Large direct messages. Neither side can map the other's buffer without its CPU, so they flow
 * through a staging area at the receiver, which has two chunks for each lane. The receiver grants
 * one message at a time with a note; every block reads that note for itself. */
#ifndef MG_PROTOCOL_PIPE_H
#define MG_PROTOCOL_PIPE_H

#include "device/protocol/matching.h"
#include "device/protocol/task.h"

#define MG_LANE_FINISHED UINT64_MAX
#define MG_HAS_SHAPE (UINT64_C(1) << 63)

/* A buffer as a note names it. Its shape is put aside for the blocks that will read the note. */
MG_FN uint64_t mg_pipe_name(mg_engine *engine, uint32_t transfer, mg_view view)
{
    if (!MG_RARELY(view.shape))
        return (uintptr_t)view.base;
    mg_store_ordered(&engine->pipe_shapes[transfer], (uintptr_t)view.shape);
    return (uintptr_t)view.base | MG_HAS_SHAPE;
}

MG_FN mg_view mg_pipe_view(const mg_engine *engine, uint32_t transfer, uint64_t name)
{
    mg_view view = {mg_pointer(name & ~MG_HAS_SHAPE), NULL};
    if (MG_RARELY(name & MG_HAS_SHAPE))
        view.shape = (const mg_shape *)mg_pointer(mg_peek(&engine->pipe_shapes[transfer]));
    return view;
}

MG_FN mg_view mg_transfer_view(const mg_transfer *transfer)
{
    const mg_view view = {transfer->buffer, transfer->shape};
    return view;
}

MG_FN uint32_t mg_job_lanes(const mg_channel *channel, uint64_t bytes)
{
    const uint32_t most = 1U << channel->pipe_shift;
    return channel->far ? mg_lanes_for(bytes, MG_FAR_LANE_BYTES, most)
                        : mg_lanes_for(bytes, MG_LANE_BYTES, most);
}

MG_FN void mg_job_end(mg_engine *engine, mg_channel *channel, mg_job *job)
{
    engine->transfers[job->transfer].pending = false;
    job->transfer = 0;
    channel->large--;
}

MG_FN void mg_job_begin(const mg_channel *channel, mg_job *job, uint32_t transfer, uint64_t bytes)
{
    job->transfer = transfer;
    job->expected += mg_job_lanes(channel, bytes);
}

MG_FN void mg_grant_put(uint64_t *note, uint64_t number, uint64_t name, uint64_t bytes,
                        uint32_t transfer)
{
    mg_note_put(mg_window_flat(note, (uint32_t)number), name, bytes,
                mg_join(transfer, (uint32_t)(number >> 32)));
}

MG_FN uint64_t mg_grant_number(const mg_note *grant, uint32_t flag)
{
    return mg_join(flag, (uint32_t)(grant->word[2] >> 32));
}

/* Starts job `number` on a free pipe. Each side's note has its own buffer and transfer. */
MG_FN void mg_pipe_open(mg_engine *engine, mg_channel *channel, mg_port *their_port,
                        uint64_t number, uint32_t index, const mg_transfer *receive)
{
    const uint64_t bytes = mg_min(receive->length, receive->capacity);
    mg_grant_put(their_port->notes[MG_GRANT], number, receive->origin_buffer, bytes,
                 receive->origin);
    mg_grant_put(channel->grant_in, number, mg_pipe_name(engine, index, mg_transfer_view(receive)),
                 bytes, index);
    channel->granted = number;
    if (MG_RARELY(channel->far))
        mg_publish(&their_port->noted[MG_GRANT], number);
    mg_job_begin(channel, &channel->receiving, index, bytes);
}

/* Gives the pipe to the next matched receive, if it is free. Leader only. */
MG_FN void mg_pipe_grant(mg_engine *engine, mg_channel *channel)
{
    if (channel->receiving.transfer || !channel->matched.head)
        return;
    const uint32_t index = mg_list_pop(engine, &channel->matched);
    const mg_transfer receive = engine->transfers[index];
    mg_pipe_open(engine, channel, channel->port_out, channel->granted + 1, index, &receive);
}

/* Completes the transfers whose lanes have all finished. Leader only. The tallies carry no fence:
 * nothing uses a received buffer before the operation has ended. Returns whether there were any. */
MG_FN bool mg_pipe_check(mg_engine *engine, mg_channel *channel)
{
    const uint32_t before = channel->large;
    const uint64_t sent = mg_peek(&channel->pipe_out.finished);
    const uint64_t received = mg_peek(&channel->pipe_in.finished);
    if (channel->sending.transfer && sent >= channel->sending.expected)
        mg_job_end(engine, channel, &channel->sending);
    if (channel->receiving.transfer && received >= channel->receiving.expected) {
        mg_job_end(engine, channel, &channel->receiving);
        mg_pipe_grant(engine, channel);
    }
    return channel->large != before;
}

/* Adds the task for a lane's next chunk, if it can move. If that is the lane's last, `ends` is set
 * to the job's transfer. Unless it is `general`, the peer is near and there are no shapes. */
MG_FN bool mg_pipe_lane_advance(mg_group group, mg_engine *engine, mg_channel *channel, bool sends,
                                uint32_t index, bool general, uint32_t *ends)
{
    mg_pipe *pipe = sends ? &channel->pipe_out : &channel->pipe_in;
    mg_pipe_lane *lane = &pipe->lanes[index];
    mg_port *port = channel->port_in;
    /* All that may be needed is asked for now, while the grant is on its way. */
    const uint64_t job = lane->job, chunks = lane->chunks, reached = lane->offset;
    const uint64_t chunk_bytes = channel->chunk_bytes;
    const uint32_t shift = channel->pipe_shift;
    const bool far = general && channel->far, halves = far && !sends;
    if (far && index >> shift)
        return false;
    uint64_t *tell = sends ? &channel->port_out->filled[index] : &channel->port_out->drained[index];
    char *staging = (sends ? channel->staging_out : channel->staging_in) +
                    (chunks % 2 + (uint64_t)index * 2) * chunk_bytes;
    const uint64_t *told = sends ? &port->drained[index]
                                 : &port->filled[halves ? 2 * (uint64_t)index + chunks % 2 : index];
    uint64_t theirs = far ? 0 : mg_peek(told);
    const uint64_t *note = !sends ? channel->grant_in
                           : far  ? channel->grant_out
                                  : port->notes[MG_GRANT];
    mg_note grant;
    uint32_t flag;
    if (!mg_note_read(mg_window_flat(note, 0), &grant, &flag))
        return false;

    const uint64_t number = mg_grant_number(&grant, flag), bytes = grant.word[1];
    const uint32_t lanes = mg_job_lanes(channel, bytes);
    if (number == 0 || number < job || index >= lanes || (!general && grant.word[0] & MG_HAS_SHAPE))
        return false;
    if (number > job) {
        lane->job = number;
        lane->offset = 0;
        /* Lane 0 is in every job and always with the leader, so it keeps the sender's books. A new
         * grant means that the one before is over, even if the leader has not looked yet. */
        if (sends && index == 0) {
            if (channel->sending.transfer)
                mg_job_end(engine, channel, &channel->sending);
            mg_job_begin(channel, &channel->sending, (uint32_t)grant.word[2], bytes);
        }
    }
    const uint64_t offset = number > job ? 0 : reached;
    if (offset == MG_LANE_FINISHED)
        return false;
    /* A far port is host memory, where each poll slows all others. A grant also says that the pipe
     * is empty, so a job's first two chunks need not look, and its last two are not told of. */
    if (far && sends && offset < 2 * chunk_bytes) {
        mg_heed(port->notes[MG_GRANT]);
        mg_heed(port->notes[MG_INVITATION]);
    }
    if (far)
        theirs = sends && offset < 2 * chunk_bytes ? chunks : mg_peek(told);
    if (sends ? chunks >= theirs + 2 : chunks >> halves >= theirs)
        return false;
    mg_task *task = mg_task_add(group, tell, chunks + 1, sends);
    if (!task)
        return false;

    const uint64_t lane_bytes =
        mg_max(far ? MG_FAR_LANE_BYTES : MG_LANE_BYTES,
               mg_round_up((bytes + (1U << shift) - 1) >> shift, MG_LANE_ALIGN));
    const uint64_t left = mg_slice_bytes(bytes, index * lane_bytes, lane_bytes) - offset;
    mg_task_aim(task, mg_pipe_view(engine, (uint32_t)grant.word[2], grant.word[0]),
                index * lane_bytes + offset, staging);
    task->bytes = mg_min(left, chunk_bytes);
    if (far && sends)
        mg_notify(&channel->port_out->lengths[2 * (uint64_t)index + chunks % 2], task->bytes);
    if (halves && left <= 2 * chunk_bytes)
        task->signal = NULL;
    task->tally = left <= chunk_bytes ? &pipe->finished : NULL;
    lane->offset = left <= chunk_bytes ? MG_LANE_FINISHED : offset + chunk_bytes;
    lane->chunks = chunks + 1;
    *ends = left <= chunk_bytes ? (uint32_t)grant.word[2] : 0;
    return true;
}

/* One pass over lanes first, first + stride, ... of every pipe. */
MG_FN unsigned mg_pipes_advance(mg_group group, mg_engine *engine, uint32_t first, uint32_t stride)
{
    const uint32_t pipes = 2 * mg_group_channels(group, engine), lanes = engine->head.pipe_lanes;
    bool added = false;
    uint32_t ends;
    for (uint32_t unit = mg_thread(group);; unit += mg_threads(group)) {
        /* The two pipes of a channel share its books, but only the sending one touches them here.
         */
        const uint32_t lane = first + unit / pipes * stride, pipe = unit % pipes;
        if (lane >= lanes)
            break;
        added |= mg_pipe_lane_advance(group, engine, mg_engine_channel(engine, pipe / 2), pipe % 2,
                                      lane, true, &ends);
    }
    return mg_tasks_run(group, added, MG_SHAPES);
}

#endif
