/* The LL and staged routes of a persistent pair, on the node and between nodes. The sender's start
 * fills bounce buffer (round % 2), and the receiver's wait empties it. The sender's wait ends when
 * the round before has been emptied. That is the credit for its next start, and it has come by the
 * time that the receiver has started this round.
 *
 * mg_buffered_advance is the state machine. In a general pass one thread runs it and leaves the
 * data to a task. In the fast kernels and in device requests, all threads of a group run it in step
 * and move the data at once, so a message costs one trip to memory on each side. */
#pragma once

#include "kernel/persistent/slice.h"

/* A slice of an LL pair on the node that a group moves at once. */
typedef struct mg_ll_slice {
    mg_view_range user;
    char *bounce; /* the first of the two */
    uint32_t stride, slice_bytes;
    mg_slice *mine, *theirs;
    bool by_words; /* a constant: it may have a layout, and `word` is this thread's first word */
    mg_word word;
    mg_batch batch; /* a sender's first loads */
} mg_ll_slice;

/* LL data announces itself, so its sender has no signal to raise. */
MG_FN mg_conn mg_buffered_conn(const mg_slice_pass *pass, char *bounce, bool ll, mg_slice *mine,
                               mg_slice *theirs)
{
    const mg_conn conn = {mg_cursor_flat(bounce, (uint32_t)pass->round), ll, &mine->signal,
                          ll && pass->sends ? NULL : &theirs->signal, NULL};
    return conn;
}

MG_FN mg_conn mg_ll_slice_conn(const mg_slice_pass *pass, const mg_ll_slice *own)
{
    return mg_buffered_conn(pass, own->bounce + (pass->round % 2 ? own->stride : 0), true,
                            own->mine, own->theirs);
}

/* The connection for one part of the message: a slice, or between nodes a slice of a stripe. */
MG_FN mg_conn mg_step_conn(const mg_slice_pass *pass, uint32_t part)
{
    const mg_step *step = pass->step;
    const bool ll = step->route == MG_ROUTE_LL;
    if (MG_RARELY(step->internode)) {
        const char *bounce = mg_net_bounce(step, pass->round) +
                             mg_bounce_bytes(step->route, part, step->pair.slice_bytes);
        const mg_conn conn = {mg_cursor_flat(bounce, (uint32_t)pass->round), ll,
                              step->pair.net_signals->signals, &step->pair.net_signals->released,
                              step->pair.doorbell};
        return conn;
    }
    part += (uint32_t)(pass->round % 2) * step->slices;
    return mg_buffered_conn(
        pass, step->pair.remote + mg_bounce_bytes(step->route, part, step->pair.slice_bytes), ll,
        &step->pair.mine[pass->slice], &step->pair.theirs[pass->slice]);
}

/* One thread rewrites the lines of a slice that a halo's shorter message leaves unused. */
MG_FN void mg_ll_slice_scrub(mg_cursor buffer, uint64_t bytes, uint64_t slice_bytes)
{
    MG_ROLLED
    for (uint32_t i = mg_ll_lines_at_least_one(bytes); i < slice_bytes / MG_WORD_BYTES; i++)
        mg_ll_put(buffer, i, 0);
}

/* These two return MG_MOVED for data that moves, and MG_PENDING while some of the round's is left.
 * The pass has room for the task. */
MG_FN unsigned mg_buffered_add_task(mg_thread_group group, const mg_slice_pass *pass)
{
    const mg_step *step = pass->step;
    mg_slice *mine = &step->pair.mine[pass->slice];
    const bool striped = step->internode && step->stripes > 1;
    const uint32_t stripe = MG_RARELY(striped) ? (uint32_t)mine->stripe : 0;
    const uint32_t part = stripe * step->slices + pass->slice;
    const mg_conn conn = mg_step_conn(pass, part);
    if (!pass->sends &&
        !(conn.ll           ? mg_ll_has_flag(mg_load_vec(conn.buffer.words), conn.buffer.flag)
          : step->internode ? mg_net_has_arrived(step, pass->round, stripe, pass->stamps)
                            : pass->seen >= pass->round))
        return MG_PENDING;
    if (pass->stamps && MG_RARELY(mg_net_is_collective(step)) && !pass->sends && conn.ll &&
        !mg_net_has_stamp(step, pass->round))
        return MG_PENDING;

    const uint64_t offset = part * step->pair.slice_bytes;
    const uint64_t bytes = mg_bytes_from(step->bytes, offset, step->pair.slice_bytes);
    if (pass->stamps && MG_RARELY(mg_ll_is_scrub_round(pass->round)) && pass->sends && conn.ll &&
        !step->internode)
        mg_ll_slice_scrub(conn.buffer, bytes, step->pair.slice_bytes);
    mg_task *task =
        mg_task_add(group, conn, mg_view_range_of(pass->base, step->layout, offset, bytes),
                    pass->sends, pass->round);
    task->state = &mine->state;
    task->net_step = step->internode ? pass->stored : NULL;
    task->net_stripe = (uint8_t)stripe;
    if (!MG_RARELY(striped))
        return MG_MOVED;
    mine->stripe = (stripe + 1) % step->stripes;
    return mine->stripe ? MG_MOVED | MG_PENDING : MG_MOVED;
}

/* mg_conn_move_ll for any layout and without a call, for a thread that has found its first word
 * before it began to wait. It finds each further one while a load is in flight. */
MG_FN bool mg_ll_slice_move_words(mg_thread_group group, const mg_ll_slice *own, mg_cursor buffer,
                                  bool sends)
{
    const uint32_t lines = mg_ll_lines_at_least_one(own->user.bytes), first = mg_thread(group);
    mg_layout_cursor cursor = mg_layout_cursor_new(true);
    uint64_t data = own->batch.data[0];
    uint32_t i = first;
    MG_ROLLED
    for (; sends && MG_RARELY(i + mg_threads(group) < lines); i += mg_threads(group)) {
        const mg_word next = mg_word_find(&cursor, own->user, i + mg_threads(group));
        mg_ll_put(buffer, i, data);
        data = mg_word_load(next, own->user, i + mg_threads(group), true);
    }
    if (sends && i < lines)
        mg_ll_put(buffer, i, data);
    MG_ROLLED
    for (; !sends && i < lines; i += mg_threads(group)) {
        const mg_vec line = mg_load_vec(mg_ll_line(buffer, i));
        const mg_word word =
            MG_RARELY(i != first) ? mg_word_find(&cursor, own->user, i) : own->word;
        if (!mg_ll_has_flag(line, buffer.flag))
            return true;
        mg_word_store(word, own->user, i, mg_ll_data(line), true);
    }
    return false;
}

MG_FN unsigned mg_ll_slice_move(mg_thread_group group, const mg_slice_pass *pass,
                                const mg_ll_slice *own)
{
    const mg_conn conn = mg_ll_slice_conn(pass, own);
    const bool missed = own->by_words ? mg_ll_slice_move_words(group, own, conn.buffer, pass->sends)
                                      : mg_conn_move_ll(group, conn.buffer, own->user, pass->sends,
                                                        1, pass->sends ? &own->batch : NULL);
    if (!pass->sends && mg_any(group, missed))
        return MG_PENDING;
    if (own->by_words && pass->sends && MG_RARELY(mg_ll_is_scrub_round(pass->round)) &&
        mg_thread(group) == 0)
        mg_ll_slice_scrub(conn.buffer, own->user.bytes, own->slice_bytes);
    if (mg_thread(group) == 0)
        mg_conn_signal(conn, pass->round - 1, pass->round, pass->sends);
    return MG_MOVED;
}

/* Between nodes the credit lies in host memory. So only slice 0 polls it, and not while that would
 * delay its data. */
MG_FN bool mg_buffered_has_credit(const mg_slice_pass *pass, bool internode, bool has_task)
{
    if (!MG_RARELY(internode))
        return pass->seen + 1 >= pass->round;
    return pass->slice || pass->step->mutual ||
           (has_task ? 0 : mg_conn_poll(mg_step_conn(pass, 0))) + 1 >= pass->round;
}

/* Takes a slice that is not idle as far as it goes without waiting. `own` is null in a general
 * pass. Returns an mg_found. */
MG_FN unsigned mg_buffered_advance(mg_thread_group group, mg_slice_pass *pass,
                                   const mg_ll_slice *own)
{
    unsigned found = 0;
    if (pass->sends ? pass->stage == MG_STAGE_BEGUN : pass->waits) {
        found = own ? mg_ll_slice_move(group, pass, own) : mg_buffered_add_task(group, pass);
        if (found & MG_PENDING)
            return found;
        pass->stage = pass->sends ? MG_STAGE_MOVED : MG_STAGE_IDLE;
    }
    if (!pass->sends || !pass->waits)
        return found;
    const bool waiting = !mg_buffered_has_credit(pass, !own && pass->step->internode, found);
    if (own ? mg_any(group, waiting) : waiting)
        return found | MG_PENDING;
    pass->stage = MG_STAGE_IDLE;
    return found;
}

/* Returns whether the slice has done the pass's actions within this many further polls. If the pass
 * waits, a barrier has come between the group's reads of the slice's state and the return. */
MG_FN bool mg_ll_slice_run(mg_thread_group group, mg_slice_pass *pass, const mg_ll_slice *own,
                           uint32_t most_polls)
{
    /* A sender's first pass stands apart, so that the loop is compiled without the put. */
    if (pass->sends && !(mg_buffered_advance(group, pass, own) & MG_PENDING))
        return true;
    for (uint32_t polls = 0;; mg_relax(polls++)) {
        if (pass->sends) {
            pass->stage = MG_STAGE_MOVED;
            pass->seen = mg_conn_poll(mg_ll_slice_conn(pass, own));
        }
        if (!(mg_buffered_advance(group, pass, own) & MG_PENDING))
            return true;
        if (MG_RARELY(polls == most_polls))
            return false;
    }
}
