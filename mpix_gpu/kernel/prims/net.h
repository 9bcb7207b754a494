/* What an inter-node pair adds to a buffered one. All its slices share one signal in each
 * direction. A credit lies in host memory, which a GPU is slow to read. So does the signal for
 * data, unless the pair is flagged: then it is a word behind the data, in the same memory.
 *
 * `stamps` is a constant, which is false in the kernel that takes no step with a stamp, and no
 * message that is shorter than its pair. */
#pragma once

#include "kernel/prims/conn.h"

MG_FN char *mg_net_bounce(const mg_step *step, uint64_t round)
{
    return step->pair.remote + round % 2 * mg_net_stride(step);
}

MG_FN uint64_t *mg_net_stamp(const mg_step *step, uint64_t round)
{
    return (uint64_t *)(mg_net_bounce(step, round) + mg_net_bytes(step)) - 1;
}

MG_FN uint64_t *mg_net_flag_word(const mg_step *step, uint64_t round)
{
    return (uint64_t *)(mg_net_bounce(step, round) + mg_net_stride(step)) - 1;
}

/* The value of a stamp, and of a flag word. It tells apart the collectives that share a pair. */
MG_FN uint64_t mg_net_stamp_value(const mg_step *step, uint64_t round)
{
    return mg_join((uint32_t)step->tag ^ (uint32_t)step->bytes * 0x9e3779b1U, (uint32_t)round);
}

MG_FN bool mg_net_has_stamp(const mg_step *step, uint64_t round)
{
    return mg_load_relaxed(mg_net_stamp(step, round)) == mg_net_stamp_value(step, round);
}

/* Stripes arrive in order. A NIC may raise the signal even after a write that has failed, and only
 * the stamp shows that. */
MG_FN bool mg_net_poll(const mg_step *step, uint64_t round, uint32_t stripe, bool stamps)
{
    const uint32_t behind = step->stripes - 1U - stripe;
    const bool flagged = stamps && step->flagged;
    const uint64_t signal = mg_load_relaxed(flagged ? mg_net_flag_word(step, round)
                                                    : &step->pair.net_signals->signals[round % 2]);
    if (stamps && mg_net_is_stamped(step) && !mg_net_has_stamp(step, round))
        return false;
    return flagged ? signal == mg_net_stamp_value(step, round)
                   : signal + behind >= (round + 1) / 2 * mg_net_parts(step);
}

/* A collective's message may leave LL lines of a slice unused. The group writes those too, or else
 * returns whether this thread misses one. So none can land late, and no flag gets old. */
MG_FN bool mg_net_pad_lines(mg_thread_group group, const mg_task *task)
{
    const mg_cursor lines = task->conn.buffer;
    bool missed = false;
    MG_ROLLED
    for (uint32_t i = mg_ll_lines_at_least_one(task->user.bytes) + mg_thread(group);
         i < task->net_step->pair.slice_bytes / MG_WORD_BYTES; i += mg_threads(group))
        if (task->sends)
            mg_ll_put(lines, i, 0);
        else
            missed |= !mg_ll_has_flag(mg_load_vec(mg_ll_line(lines, i)), lines.flag);
    return missed;
}

/* For a sender with a stamp that has filled its buffer. */
MG_FN void mg_net_seal(const mg_step *step, uint64_t round)
{
    mg_pair_signals *signals = step->pair.net_signals;
    const uint64_t stamp = mg_net_stamp_value(step, round);
    const bool flagged = step->flagged;
    mg_store_relaxed(mg_net_stamp(step, round), stamp);
    if (flagged)
        mg_store_relaxed(&signals->flags[round % 2], stamp);
}

/* A stripe's number over all rounds, from 1. */
MG_FN uint64_t mg_net_number(const mg_step *step, uint64_t round, uint32_t stripe)
{
    return (round - 1) * step->stripes + stripe + 1;
}

/* For plain data. A GPU serves reads of one word of host memory one block at a time, at several
 * microseconds each. So one slice polls for all, and leaves what it saw in slice 0's signal. */
MG_FN bool mg_net_has_arrived(const mg_step *step, uint64_t round, uint32_t stripe, bool stamps)
{
    mg_slice *first = step->pair.mine;
    if (step->slices == 1)
        return mg_net_poll(step, round, stripe, stamps);
    if (mg_load_relaxed(&first->signal) >= mg_net_number(step, round, stripe))
        return true;
    if (mg_exchange_relaxed(&first->polling, 1))
        return false;
    const bool arrived = mg_net_poll(step, round, stripe, stamps);
    if (arrived)
        mg_store_relaxed(&first->signal, mg_net_number(step, round, stripe));
    mg_store_relaxed(&first->polling, 0);
    return arrived;
}

/* A slice has moved its part of a stripe. Returns the count to signal if it was the last slice, and
 * otherwise 0. A sender signals each stripe, and a receiver each round. */
MG_FN uint64_t mg_net_arrive(const mg_step *step, uint64_t round, uint32_t stripe, bool stamps)
{
    const bool sends = step->role != MG_RECV, ends = stripe + 1 == step->stripes;
    if (!(sends || (ends && !step->mutual)) ||
        (step->slices > 1 &&
         mg_increment_acq_rel(&step->pair.mine[stripe].arrivals) + 1 != round * step->slices))
        return 0;
    if (stamps && sends && step->route == MG_ROUTE_STAGED)
        mg_store_relaxed(&step->pair.net_signals->lengths[round % 2], mg_net_bytes(step));
    if (stamps && sends && ends && mg_net_is_stamped(step))
        mg_net_seal(step, round);
    return sends ? mg_net_number(step, round, stripe) : round;
}
