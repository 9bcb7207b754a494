/* The mapped route of a persistent pair. The side that starts second copies from buffer to buffer.
 * If the starts miss each other, either wait may copy. They settle which by Dekker's rule, and the
 * sender gives way. */
#pragma once

#include "kernel/persistent/slice.h"

/* Its buffer is the slice's first stripe of the peer's buffer, and its signals are states. */
MG_FN mg_conn mg_mapped_conn(const mg_step *step, uint32_t slice)
{
    const mg_conn conn = {mg_cursor_flat(step->pair.remote + slice * step->pair.slice_bytes, 0),
                          false, &step->pair.mine[slice].signal, &step->pair.theirs[slice].signal,
                          NULL};
    return conn;
}

/* Returns whether this side is the one to copy, and may do so now. */
MG_FN bool mg_mapped_wins(mg_slice_pass *pass)
{
    const mg_conn conn = mg_mapped_conn(pass->step, pass->slice);
    const uint64_t open = mg_state(pass->round, MG_STAGE_OPEN);
    const uint64_t yielded = mg_state(pass->round, MG_STAGE_YIELDED);

    if (pass->stage == MG_STAGE_BEGUN) {
        /* This side's buffer is not open, so the peer cannot be copying. */
        if (pass->seen == open || pass->step->role == MG_READY_SEND)
            return true;
        /* A sender that stays until the end keeps its buffer closed, and so avoids the contest. */
        if (!pass->sends || !pass->waits) {
            mg_release_earlier_kernels();
            mg_conn_signal(conn, 0, open, false);
            pass->stage = MG_STAGE_OPEN;
        }
        return false;
    }
    if (pass->stage == MG_STAGE_OPEN && pass->seen == open) {
        /* Of two sides that each write and then read, at least one sees the other. */
        mg_store_seq_cst(conn.signal_out, mg_state(pass->round, MG_STAGE_CLAIMING));
        pass->seen = mg_load_seq_cst(conn.signal_in);
        pass->stage = MG_STAGE_CLAIMING;
        if (pass->seen == open)
            return true;
        if (pass->sends) {
            mg_conn_signal(conn, 0, yielded, false);
            pass->stage = MG_STAGE_YIELDED;
        }
    }
    return pass->seen == yielded;
}

/* Takes a slice that is not idle as far as it goes without waiting. MG_MOVED means that the caller
 * must now copy and then signal MG_STAGE_MOVED. */
MG_FN unsigned mg_mapped_advance(mg_slice_pass *pass, bool peer_failed)
{
    /* A signal from a later round also says that this one is over. */
    const bool over =
        pass->stage == MG_STAGE_MOVED || pass->seen >= mg_state(pass->round, MG_STAGE_MOVED);
    /* A peer that has failed has gone on, and its buffer may be in other use. */
    if (!over && (peer_failed || !mg_mapped_wins(pass)))
        return pass->waits ? MG_PENDING : 0;
    pass->stage = pass->waits ? MG_STAGE_IDLE : MG_STAGE_MOVED;
    return over ? 0 : MG_MOVED;
}

MG_FN void mg_mapped_add_task(mg_thread_group group, const mg_slice_pass *pass)
{
    const mg_step *step = pass->step;
    const uint64_t offset = pass->slice * step->pair.slice_bytes;
    mg_task *task = mg_task_add(
        group, mg_mapped_conn(step, pass->slice),
        mg_view_range_of(pass->base, NULL, offset, mg_bytes_from(step->bytes, offset, UINT64_MAX)),
        pass->sends, mg_state(pass->round, MG_STAGE_MOVED));
    task->stripe = step->pair.slice_bytes;
    task->stride = step->slices * step->pair.slice_bytes;
}

/* After a receiver's copy: the sender may have failed, and reused its buffer, in the middle of it.
 */
MG_FN void mg_mapped_confirm(const mg_launch *launch, const mg_step *step)
{
    if (MG_RARELY(mg_load_relaxed(&launch->head.failures[step->channel])))
        mg_pair_fail(launch, step, MG_FAULT_PEER);
}
