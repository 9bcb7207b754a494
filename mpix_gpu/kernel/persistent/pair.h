/* Persistent pairs. The contract: a start never waits, and once both sides have started, either
 * side's wait completes without another call from the other.
 *
 * Buffered routes. The sender's start fills bounce buffer (round % 2), and the receiver's wait
 * empties it. The sender's wait ends when the round before has been emptied, which is the credit
 * for its next start, and which is true by the time the receiver has started.
 *
 * A far pair is buffered too. Its sender fills copies of the bounce buffers, and the lanes share
 * one signal each way (net.h).
 *
 * Mapped route. Whoever starts second copies, from buffer to buffer. If the starts miss each other,
 * either wait may copy; they settle which by Dekker's rule, and the sender gives way. */
#ifndef MG_KERNEL_PERSISTENT_PAIR_H
#define MG_KERNEL_PERSISTENT_PAIR_H

#include "kernel/prims/report.h"
#include "kernel/prims/task.h"

MG_FN char *mg_pair_bounce(const mg_step *step, uint32_t slice, uint64_t round)
{
    return step->pair.remote + mg_bounce_bytes(step->route,
                                               (uint32_t)(round % 2) * step->slices + slice,
                                               step->pair.slice_bytes);
}

MG_FN bool mg_pair_has_credit(uint64_t emptied, uint64_t round)
{
    return emptied + 1 >= round;
}

/* One lane, as the thread that decides for it sees it. */
typedef struct mg_slice_pass {
    const mg_step *step;
    char *base;
    uint32_t slice;
    uint64_t round, seen;
    unsigned stage;
    bool waits;
} mg_slice_pass;

/* Adds the task that moves one of the message's slices, to or from `other`. There is room for it.
 */
MG_FN mg_task *mg_slice_pass_move_part(mg_thread_group group, const mg_slice_pass *pass,
                                       uint32_t part, char *other, uint64_t *signal_word,
                                       uint64_t signal, unsigned next_stage)
{
    const mg_step *step = pass->step;
    const bool sends = step->role != MG_RECV;
    const uint64_t offset = part * step->pair.slice_bytes;
    mg_task *task = mg_task_add(group, signal_word, signal, sends);
    task->bytes = mg_bytes_from(step->bytes, offset, step->pair.slice_bytes);
    const mg_view user = {pass->base, step->layout};
    mg_task_aim(task, user, offset, other);
    task->state = &step->pair.mine[pass->slice].state;
    task->state_value = mg_state(pass->round, next_stage);
    return task;
}

MG_FN mg_task *mg_slice_pass_move(mg_thread_group group, const mg_slice_pass *pass, char *other,
                                  uint64_t signal, unsigned next_stage)
{
    return mg_slice_pass_move_part(group, pass, pass->slice, other,
                                   &pass->step->pair.theirs[pass->slice].signal, signal,
                                   next_stage);
}

MG_FN unsigned mg_slice_pass_buffered_send(mg_thread_group group, mg_slice_pass *pass)
{
    const mg_step *step = pass->step;
    const bool fills = pass->stage == MG_STAGE_BEGUN;
    const bool done = pass->waits && mg_pair_has_credit(pass->seen, pass->round);
    const unsigned pending = pass->waits && !done ? MG_PENDING : 0;
    pass->stage = done ? MG_STAGE_IDLE : MG_STAGE_MOVED;
    if (!fills)
        return pending;
    char *bounce = mg_pair_bounce(step, pass->slice, pass->round);
    mg_task *task = mg_slice_pass_move(group, pass, bounce, pass->round, pass->stage);
    if (step->route == MG_ROUTE_LL) {
        task->kind = MG_TASK_LL_WRITE;
        task->flag = (uint32_t)pass->round;
        task->signal = NULL;
    }
    return pending | MG_MOVED;
}

MG_FN unsigned mg_slice_pass_buffered_recv(mg_thread_group group, mg_slice_pass *pass)
{
    const mg_step *step = pass->step;
    if (!pass->waits)
        return 0;
    char *bounce = mg_pair_bounce(step, pass->slice, pass->round);
    const bool ll = step->route == MG_ROUTE_LL;
    if (ll ? !mg_ll_has_flag(mg_load_vec((uint64_t *)bounce), (uint32_t)pass->round)
           : pass->seen < pass->round)
        return MG_PENDING;
    mg_task *task = mg_slice_pass_move(group, pass, bounce, pass->round, MG_STAGE_IDLE);
    if (ll) {
        task->kind = MG_TASK_LL_READ;
        task->flag = (uint32_t)pass->round;
    }
    return MG_MOVED;
}

/* The credit lies in host memory. One lane waits for it, and not ahead of its data. */
MG_FN unsigned mg_slice_pass_net_credit(mg_slice_pass *pass, bool looks)
{
    const bool done =
        pass->waits &&
        (pass->slice ||
         mg_pair_has_credit(looks ? mg_load_relaxed(pass->step->pair.net_signals->signals) : 0,
                            pass->round));
    pass->stage = done ? MG_STAGE_IDLE : MG_STAGE_MOVED;
    return pass->waits && !done ? MG_PENDING : 0;
}

/* A lane stays begun until it has moved its last stripe. */
MG_FN unsigned mg_slice_pass_net(mg_thread_group group, mg_slice_pass *pass)
{
    const mg_step *step = pass->step;
    const bool sends = step->role != MG_RECV, ll = step->route == MG_ROUTE_LL;
    if (sends ? pass->stage != MG_STAGE_BEGUN : !pass->waits)
        return sends ? mg_slice_pass_net_credit(pass, true) : 0;
    uint64_t *next = &step->pair.mine[pass->slice].stripe;
    const uint32_t stripe = step->stripes > 1 ? (uint32_t)*next : 0,
                   part = stripe * step->slices + pass->slice;
    char *bounce = mg_net_bounce(step, pass->round) +
                   mg_bounce_bytes(step->route, part, step->pair.slice_bytes);
    if (!sends && !(ll ? mg_ll_has_flag(mg_load_vec((uint64_t *)bounce), (uint32_t)pass->round)
                       : mg_net_has_arrived(step, pass->round, stripe)))
        return MG_PENDING;

    const bool ends = stripe + 1 == step->stripes;
    const unsigned pending = !ends   ? (unsigned)MG_PENDING
                             : sends ? mg_slice_pass_net_credit(pass, false)
                                     : 0;
    mg_task *task = mg_slice_pass_move_part(group, pass, part, bounce, NULL, pass->round,
                                            ends && !sends ? (unsigned)MG_STAGE_IDLE : pass->stage);
    task->net_step = step;
    task->net_stripe = (uint8_t)stripe;
    task->kind = !ll ? MG_TASK_COPY : sends ? MG_TASK_LL_WRITE : MG_TASK_LL_READ;
    task->flag = (uint32_t)pass->round;
    *next = ends ? 0 : stripe + 1;
    return pending | MG_MOVED;
}

/* Returns whether this side is the one to copy, now. */
MG_FN bool mg_slice_pass_wins(mg_slice_pass *pass)
{
    const mg_step *step = pass->step;
    uint64_t *tell = &step->pair.theirs[pass->slice].signal;
    const uint64_t open = mg_state(pass->round, MG_STAGE_OPEN);
    const uint64_t claiming = mg_state(pass->round, MG_STAGE_CLAIMING);
    const uint64_t yielded = mg_state(pass->round, MG_STAGE_YIELDED);

    if (pass->stage == MG_STAGE_BEGUN) {
        /* My buffer is not open, so the peer cannot be copying. */
        if (pass->seen == open || step->role == MG_READY_SEND)
            return true;
        /* A sender that stays until the end keeps its buffer closed, and so avoids the contest. */
        if (step->role == MG_RECV || !pass->waits) {
            mg_store_relaxed(tell, open);
            pass->stage = MG_STAGE_OPEN;
        }
        return false;
    }
    if (pass->stage == MG_STAGE_OPEN && pass->seen == open) {
        /* Of two sides that each write and then read, at least one sees the other. */
        mg_store_seq_cst(tell, claiming);
        pass->seen = mg_load_seq_cst(&step->pair.mine[pass->slice].signal);
        pass->stage = MG_STAGE_CLAIMING;
        if (pass->seen == open)
            return true;
        if (step->role != MG_RECV) {
            mg_store_relaxed(tell, yielded);
            pass->stage = MG_STAGE_YIELDED;
        }
    }
    return pass->seen == yielded;
}

/* Moved means that this side must now copy and then signal; the stage is the one after that. */
MG_FN unsigned mg_slice_pass_decide(mg_slice_pass *pass, bool peer_failed)
{
    /* A signal from a later round also says that this one is over. */
    const bool over =
        pass->stage == MG_STAGE_MOVED || pass->seen >= mg_state(pass->round, MG_STAGE_MOVED);
    /* A peer that has failed has gone on, and its buffer may be in other use. */
    if (!over && (peer_failed || !mg_slice_pass_wins(pass)))
        return pass->waits ? MG_PENDING : 0;
    pass->stage = pass->waits ? MG_STAGE_IDLE : MG_STAGE_MOVED;
    return over ? 0 : MG_MOVED;
}

MG_FN unsigned mg_slice_pass_mapped(mg_thread_group group, mg_slice_pass *pass, bool peer_failed)
{
    const unsigned found = mg_slice_pass_decide(pass, peer_failed);
    if (found == MG_MOVED) {
        const mg_step *step = pass->step;
        const uint64_t offset = pass->slice * step->pair.slice_bytes;
        mg_task *task = mg_slice_pass_move(group, pass, step->pair.remote + offset,
                                           mg_state(pass->round, MG_STAGE_MOVED), pass->stage);
        task->bytes = mg_bytes_from(step->bytes, offset, UINT64_MAX);
        task->stripe = step->pair.slice_bytes;
        task->stride = step->slices * step->pair.slice_bytes;
    }
    return found;
}

MG_FN mg_slice_pass mg_slice_pass_begin(const mg_step *step, char *base, uint32_t slice,
                                        uint64_t state, uint64_t seen, bool first_pass)
{
    const bool starts = first_pass && step->actions & MG_START;
    const mg_slice_pass pass = {step,
                                base,
                                slice,
                                (state >> MG_STAGE_BITS) + starts,
                                seen,
                                starts ? (unsigned)MG_STAGE_BEGUN : mg_state_stage(state),
                                (step->actions & MG_WAIT) != 0};
    return pass;
}

/* Takes one lane as far as it can go without waiting. Moved means that it added a task. */
MG_FN unsigned mg_slice_advance(mg_thread_group group, const mg_launch *launch, const mg_step *step,
                                uint32_t slice, bool first_pass)
{
    mg_slice *mine = &step->pair.mine[slice];
    const uint64_t state = mine->state, seen = mg_load_relaxed(&mine->signal);
    const bool failed = mg_load_relaxed(&launch->head.dev->head.failed);
    const bool peer_failed =
        mg_load_relaxed(&launch->head.failures[step->internode ? 0 : step->channel]);
    mg_slice_pass pass =
        mg_slice_pass_begin(step, mg_step_base(launch, step), slice, state, seen, first_pass);
    if (failed || pass.stage == MG_STAGE_IDLE)
        return 0;
    unsigned found = MG_RARELY(step->internode) ? mg_slice_pass_net(group, &pass)
                     : step->route == MG_ROUTE_MAPPED
                         ? mg_slice_pass_mapped(group, &pass, peer_failed)
                     : step->role == MG_RECV ? mg_slice_pass_buffered_recv(group, &pass)
                                             : mg_slice_pass_buffered_send(group, &pass);
    if (mg_state(pass.round, pass.stage) != state)
        mine->state = mg_state(pass.round, pass.stage);
    return found;
}

/* The lane of a step that a seat owns. It owns none if this is not below step->lanes. */
MG_FN uint32_t mg_block_slice(const mg_launch *launch, const mg_step *step, uint32_t block)
{
    return block - step->first_block + (block < step->first_block ? launch->head.blocks : 0);
}

/* After a receiver's copy: the sender may have failed, and reused its buffer, in the middle of it.
 */
MG_FN void mg_pull_confirm(const mg_launch *launch, const mg_step *step)
{
    if (MG_RARELY(mg_load_relaxed(&launch->head.failures[step->channel])))
        mg_fail(launch, step, MG_FAULT_PEER);
}

/* For at most MG_MAX_TASKS steps. */
MG_FN unsigned mg_steps_advance(mg_thread_group group, const mg_launch *launch,
                                const mg_step *steps, uint32_t count, uint32_t block,
                                bool first_pass, unsigned features)
{
    unsigned mine = 0;
    uint64_t pulls = 0;
    for (uint32_t i = mg_thread(group); i < count; i += mg_threads(group)) {
        const mg_step *step = &steps[i];
        const uint32_t slice = mg_block_slice(launch, step, block);
        const unsigned found =
            slice < step->slices ? mg_slice_advance(group, launch, step, slice, first_pass) : 0;
        if (found == MG_MOVED && step->route == MG_ROUTE_MAPPED && step->role == MG_RECV)
            pulls |= (uint64_t)1 << i;
        mine |= found;
    }
    const unsigned found = mg_tasks_run(group, mine & MG_MOVED, features);
    for (; pulls; pulls >>= 1, steps++)
        if (pulls & 1)
            mg_pull_confirm(launch, steps);
    return mg_any(group, mine & MG_PENDING) ? found | MG_PENDING : found;
}

/* One pass over a seat's lanes. The starts take place in the first. Without `shapes`, the operation
 * has none, and no plan. */
MG_FN unsigned mg_pairs_advance(mg_thread_group group, const mg_launch *launch, uint32_t block,
                                bool first_pass, bool layouts)
{
    if (!layouts)
        return mg_steps_advance(group, launch, launch->steps, launch->head.count, block, first_pass,
                                MG_WITH_LL);
    unsigned found = 0;
    for (uint32_t first = 0; first < launch->head.count; first += MG_MAX_TASKS)
        found |= mg_steps_advance(group, launch, mg_launch_steps(launch) + first,
                                  (uint32_t)mg_min(launch->head.count - first, MG_MAX_TASKS), block,
                                  first_pass, MG_WITH_LL | MG_WITH_LAYOUTS);
    return found;
}

/* Where the stream itself waits, it waits for the pair's bell, which says that the peer has started
 * this round. A stream can only compare with a constant, so each start silences the bell again. A
 * bell is a hint: a kernel follows that does the real waiting, so ringing it early is harmless. */
MG_FN void mg_pairs_set_wait_flags(mg_thread_group group, const mg_launch *launch)
{
    for (uint32_t i = mg_thread(group); i < launch->head.count; i += mg_threads(group)) {
        const mg_step *step = &mg_launch_steps(launch)[i];
        if (step->first_block != mg_block_index(group) || !step->pair.my_wait_flag ||
            mg_load_relaxed(&launch->head.dev->head.failed))
            continue;
        const uint64_t round = step->pair.mine->state >> MG_STAGE_BITS;
        /* Either I see that the peer has started, or its ring comes after my silencing. */
        mg_store_seq_cst(step->pair.my_wait_flag, round << 1);
        mg_store_seq_cst(&step->pair.theirs->reached, round);
        mg_store_relaxed(step->pair.their_wait_flag, MG_WAIT_FLAG_SET);
        if (mg_load_seq_cst(&step->pair.mine->reached) >= round)
            mg_store_relaxed(step->pair.my_wait_flag, MG_WAIT_FLAG_SET);
    }
}

#endif
