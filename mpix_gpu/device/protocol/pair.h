/* Persistent pairs. The contract: a start never waits, and once both sides have started, either
 * side's wait completes without another call from the other.
 *
 * Buffered routes. The sender's start fills bounce buffer (round % 2), and the receiver's wait
 * empties it. The sender's wait ends when the round before has been emptied, which is the credit
 * for its next start, and which is true by the time the receiver has started.
 *
 * A far pair is buffered too. Its sender fills copies of the bounce buffers, and the lanes share
 * one signal each way (far.h).
 *
 * Mapped route. Whoever starts second copies, from buffer to buffer. If the starts miss each other,
 * either wait may copy; they settle which by Dekker's rule, and the sender gives way. */
#ifndef MG_PROTOCOL_PAIR_H
#define MG_PROTOCOL_PAIR_H

#include "device/protocol/report.h"
#include "device/protocol/task.h"

MG_FN char *mg_pair_bounce(const mg_step *step, uint32_t lane, uint64_t round)
{
    return step->pair.remote + mg_bounce_bytes(step->route,
                                               (uint32_t)(round % 2) * step->lanes + lane,
                                               step->pair.lane_bytes);
}

MG_FN bool mg_pair_has_credit(uint64_t emptied, uint64_t round)
{
    return emptied + 1 >= round;
}

/* One lane, as the thread that decides for it sees it. */
typedef struct mg_turn {
    const mg_step *step;
    char *base;
    uint32_t lane;
    uint64_t round, seen;
    unsigned stage;
    bool waits;
} mg_turn;

/* Adds the task that moves one of the message's slices, to or from `other`. There is room for it.
 */
MG_FN mg_task *mg_turn_move_slice(mg_group group, const mg_turn *turn, uint32_t slice, char *other,
                                  uint64_t *signal_word, uint64_t signal, unsigned next_stage)
{
    const mg_step *step = turn->step;
    const bool sends = step->role != MG_RECV;
    const uint64_t offset = slice * step->pair.lane_bytes;
    mg_task *task = mg_task_add(group, signal_word, signal, sends);
    task->bytes = mg_slice_bytes(step->bytes, offset, step->pair.lane_bytes);
    const mg_view user = {turn->base, step->shape};
    mg_task_aim(task, user, offset, other);
    task->state = &step->pair.mine[turn->lane].state;
    task->state_value = mg_state(turn->round, next_stage);
    return task;
}

MG_FN mg_task *mg_turn_move(mg_group group, const mg_turn *turn, char *other, uint64_t signal,
                            unsigned next_stage)
{
    return mg_turn_move_slice(group, turn, turn->lane, other,
                              &turn->step->pair.theirs[turn->lane].signal, signal, next_stage);
}

MG_FN unsigned mg_turn_buffered_send(mg_group group, mg_turn *turn)
{
    const mg_step *step = turn->step;
    const bool fills = turn->stage == MG_STAGE_BEGUN;
    const bool done = turn->waits && mg_pair_has_credit(turn->seen, turn->round);
    const unsigned pending = turn->waits && !done ? MG_PENDING : 0;
    turn->stage = done ? MG_STAGE_IDLE : MG_STAGE_MOVED;
    if (!fills)
        return pending;
    char *bounce = mg_pair_bounce(step, turn->lane, turn->round);
    mg_task *task = mg_turn_move(group, turn, bounce, turn->round, turn->stage);
    if (step->route == MG_ROUTE_PACKED) {
        task->kind = MG_TASK_PACK;
        task->flag = (uint32_t)turn->round;
        task->signal = NULL;
    }
    return pending | MG_MOVED;
}

MG_FN unsigned mg_turn_buffered_recv(mg_group group, mg_turn *turn)
{
    const mg_step *step = turn->step;
    if (!turn->waits)
        return 0;
    char *bounce = mg_pair_bounce(step, turn->lane, turn->round);
    const bool packed = step->route == MG_ROUTE_PACKED;
    if (packed ? !mg_packet_has(mg_load_packet((uint64_t *)bounce), (uint32_t)turn->round)
               : turn->seen < turn->round)
        return MG_PENDING;
    mg_task *task = mg_turn_move(group, turn, bounce, turn->round, MG_STAGE_IDLE);
    if (packed) {
        task->kind = MG_TASK_UNPACK;
        task->flag = (uint32_t)turn->round;
    }
    return MG_MOVED;
}

/* The credit lies in host memory. One lane waits for it, and not ahead of its data. */
MG_FN unsigned mg_turn_far_credit(mg_turn *turn, bool looks)
{
    const bool done =
        turn->waits &&
        (turn->lane ||
         mg_pair_has_credit(looks ? mg_peek(turn->step->pair.terminal->signals) : 0, turn->round));
    turn->stage = done ? MG_STAGE_IDLE : MG_STAGE_MOVED;
    return turn->waits && !done ? MG_PENDING : 0;
}

/* A lane stays begun until it has moved its last stripe. */
MG_FN unsigned mg_turn_far(mg_group group, mg_turn *turn)
{
    const mg_step *step = turn->step;
    const bool sends = step->role != MG_RECV, packed = step->route == MG_ROUTE_PACKED;
    if (sends ? turn->stage != MG_STAGE_BEGUN : !turn->waits)
        return sends ? mg_turn_far_credit(turn, true) : 0;
    uint64_t *next = &step->pair.mine[turn->lane].stripe;
    const uint32_t stripe = step->stripes > 1 ? (uint32_t)*next : 0,
                   slice = stripe * step->lanes + turn->lane;
    char *bounce = mg_far_bounce(step, turn->round) +
                   mg_bounce_bytes(step->route, slice, step->pair.lane_bytes);
    if (!sends &&
        !(packed ? mg_packet_has(mg_load_packet((uint64_t *)bounce), (uint32_t)turn->round)
                 : mg_far_has_arrived(step, turn->round, stripe)))
        return MG_PENDING;

    const bool ends = stripe + 1 == step->stripes;
    const unsigned pending = !ends   ? (unsigned)MG_PENDING
                             : sends ? mg_turn_far_credit(turn, false)
                                     : 0;
    mg_task *task = mg_turn_move_slice(group, turn, slice, bounce, NULL, turn->round,
                                       ends && !sends ? (unsigned)MG_STAGE_IDLE : turn->stage);
    task->far = step;
    task->far_stripe = (uint8_t)stripe;
    task->kind = !packed ? MG_TASK_COPY : sends ? MG_TASK_PACK : MG_TASK_UNPACK;
    task->flag = (uint32_t)turn->round;
    *next = ends ? 0 : stripe + 1;
    return pending | MG_MOVED;
}

/* Returns whether this side is the one to copy, now. */
MG_FN bool mg_turn_wins(mg_turn *turn)
{
    const mg_step *step = turn->step;
    uint64_t *tell = &step->pair.theirs[turn->lane].signal;
    const uint64_t open = mg_state(turn->round, MG_STAGE_OPEN);
    const uint64_t claiming = mg_state(turn->round, MG_STAGE_CLAIMING);
    const uint64_t yielded = mg_state(turn->round, MG_STAGE_YIELDED);

    if (turn->stage == MG_STAGE_BEGUN) {
        /* My buffer is not open, so the peer cannot be copying. */
        if (turn->seen == open || step->role == MG_READY_SEND)
            return true;
        /* A sender that stays until the end keeps its buffer closed, and so avoids the contest. */
        if (step->role == MG_RECV || !turn->waits) {
            mg_notify(tell, open);
            turn->stage = MG_STAGE_OPEN;
        }
        return false;
    }
    if (turn->stage == MG_STAGE_OPEN && turn->seen == open) {
        /* Of two sides that each write and then read, at least one sees the other. */
        mg_store_ordered(tell, claiming);
        turn->seen = mg_load_ordered(&step->pair.mine[turn->lane].signal);
        turn->stage = MG_STAGE_CLAIMING;
        if (turn->seen == open)
            return true;
        if (step->role != MG_RECV) {
            mg_notify(tell, yielded);
            turn->stage = MG_STAGE_YIELDED;
        }
    }
    return turn->seen == yielded;
}

/* Moved means that this side must now copy and then signal; the stage is the one after that. */
MG_FN unsigned mg_turn_decide(mg_turn *turn, bool peer_failed)
{
    /* A signal from a later round also says that this one is over. */
    const bool over =
        turn->stage == MG_STAGE_MOVED || turn->seen >= mg_state(turn->round, MG_STAGE_MOVED);
    /* A peer that has failed has gone on, and its buffer may be in other use. */
    if (!over && (peer_failed || !mg_turn_wins(turn)))
        return turn->waits ? MG_PENDING : 0;
    turn->stage = turn->waits ? MG_STAGE_IDLE : MG_STAGE_MOVED;
    return over ? 0 : MG_MOVED;
}

MG_FN unsigned mg_turn_mapped(mg_group group, mg_turn *turn, bool peer_failed)
{
    const unsigned found = mg_turn_decide(turn, peer_failed);
    if (found == MG_MOVED) {
        const mg_step *step = turn->step;
        const uint64_t offset = turn->lane * step->pair.lane_bytes;
        mg_task *task = mg_turn_move(group, turn, step->pair.remote + offset,
                                     mg_state(turn->round, MG_STAGE_MOVED), turn->stage);
        task->bytes = mg_slice_bytes(step->bytes, offset, UINT64_MAX);
        task->stripe = step->pair.lane_bytes;
        task->stride = step->lanes * step->pair.lane_bytes;
    }
    return found;
}

MG_FN mg_turn mg_turn_begin(const mg_step *step, char *base, uint32_t lane, uint64_t state,
                            uint64_t seen, bool first_pass)
{
    const bool starts = first_pass && step->actions & MG_START;
    const mg_turn turn = {step,
                          base,
                          lane,
                          (state >> MG_STAGE_BITS) + starts,
                          seen,
                          starts ? (unsigned)MG_STAGE_BEGUN : mg_state_stage(state),
                          (step->actions & MG_WAIT) != 0};
    return turn;
}

/* Takes one lane as far as it can go without waiting. Moved means that it added a task. */
MG_FN unsigned mg_lane_advance(mg_group group, const mg_op *op, const mg_step *step, uint32_t lane,
                               bool first_pass)
{
    mg_lane *mine = &step->pair.mine[lane];
    const uint64_t state = mine->state, seen = mg_peek(&mine->signal);
    const bool failed = mg_peek(&op->head.engine->head.failed);
    const bool peer_failed = mg_peek(&op->head.failures[step->far ? 0 : step->channel]);
    mg_turn turn = mg_turn_begin(step, mg_step_base(op, step), lane, state, seen, first_pass);
    if (failed || turn.stage == MG_STAGE_IDLE)
        return 0;
    unsigned found = MG_RARELY(step->far)             ? mg_turn_far(group, &turn)
                     : step->route == MG_ROUTE_MAPPED ? mg_turn_mapped(group, &turn, peer_failed)
                     : step->role == MG_RECV          ? mg_turn_buffered_recv(group, &turn)
                                                      : mg_turn_buffered_send(group, &turn);
    if (mg_state(turn.round, turn.stage) != state)
        mine->state = mg_state(turn.round, turn.stage);
    return found;
}

/* The lane of a step that a seat owns. It owns none if this is not below step->lanes. */
MG_FN uint32_t mg_seat_lane(const mg_op *op, const mg_step *step, uint32_t seat)
{
    return seat - step->first_seat + (seat < step->first_seat ? op->head.seats : 0);
}

/* After a receiver's copy: the sender may have failed, and reused its buffer, in the middle of it.
 */
MG_FN void mg_pull_confirm(const mg_op *op, const mg_step *step)
{
    if (MG_RARELY(mg_peek(&op->head.failures[step->channel])))
        mg_fail(op, step, MG_FAULT_PEER);
}

/* For at most MG_MAX_TASKS steps. */
MG_FN unsigned mg_steps_advance(mg_group group, const mg_op *op, const mg_step *steps,
                                uint32_t count, uint32_t seat, bool first_pass, unsigned skills)
{
    unsigned mine = 0;
    uint64_t pulls = 0;
    for (uint32_t i = mg_thread(group); i < count; i += mg_threads(group)) {
        const mg_step *step = &steps[i];
        const uint32_t lane = mg_seat_lane(op, step, seat);
        const unsigned found =
            lane < step->lanes ? mg_lane_advance(group, op, step, lane, first_pass) : 0;
        if (found == MG_MOVED && step->route == MG_ROUTE_MAPPED && step->role == MG_RECV)
            pulls |= (uint64_t)1 << i;
        mine |= found;
    }
    const unsigned found = mg_tasks_run(group, mine & MG_MOVED, skills);
    for (; pulls; pulls >>= 1, steps++)
        if (pulls & 1)
            mg_pull_confirm(op, steps);
    return mg_any(group, mine & MG_PENDING) ? found | MG_PENDING : found;
}

/* One pass over a seat's lanes. The starts take place in the first. Without `shapes`, the operation
 * has none, and no plan. */
MG_FN unsigned mg_pairs_advance(mg_group group, const mg_op *op, uint32_t seat, bool first_pass,
                                bool shapes)
{
    if (!shapes)
        return mg_steps_advance(group, op, op->steps, op->head.count, seat, first_pass, MG_PACKETS);
    unsigned found = 0;
    for (uint32_t first = 0; first < op->head.count; first += MG_MAX_TASKS)
        found |= mg_steps_advance(group, op, mg_op_steps(op) + first,
                                  (uint32_t)mg_min(op->head.count - first, MG_MAX_TASKS), seat,
                                  first_pass, MG_PACKETS | MG_SHAPES);
    return found;
}

/* Where the stream itself waits, it waits for the pair's bell, which says that the peer has started
 * this round. A stream can only compare with a constant, so each start silences the bell again. A
 * bell is a hint: a kernel follows that does the real waiting, so ringing it early is harmless. */
MG_FN void mg_pairs_ring(mg_group group, const mg_op *op)
{
    for (uint32_t i = mg_thread(group); i < op->head.count; i += mg_threads(group)) {
        const mg_step *step = &mg_op_steps(op)[i];
        if (step->first_seat != mg_seat(group) || !step->pair.my_bell ||
            mg_peek(&op->head.engine->head.failed))
            continue;
        const uint64_t round = step->pair.mine->state >> MG_STAGE_BITS;
        /* Either I see that the peer has started, or its ring comes after my silencing. */
        mg_store_ordered(step->pair.my_bell, round << 1);
        mg_store_ordered(&step->pair.theirs->reached, round);
        mg_notify(step->pair.their_bell, MG_BELL_RUNG);
        if (mg_load_ordered(&step->pair.mine->reached) >= round)
            mg_notify(step->pair.my_bell, MG_BELL_RUNG);
    }
}

#endif
