/* What an inter-node pair adds to a buffered one. All its slices share one signal in each
 * direction, and that signal lies in host memory, which a GPU is slow to read. */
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

/* Stripes arrive in order. A NIC may raise the signal even after a write that has failed, and only
 * the stamp shows that. */
MG_FN bool mg_net_poll(const mg_step *step, uint64_t round, uint32_t stripe)
{
    const uint32_t behind = step->stripes - 1U - stripe;
    const uint64_t parts = mg_load_relaxed(&step->pair.net_signals->signals[round % 2]);
    const uint64_t stamp = step->stamped ? mg_load_relaxed(mg_net_stamp(step, round)) : round;
    return parts + behind >= (round + 1) / 2 * mg_net_parts(step) && stamp == round;
}

/* A stripe's number over all rounds, from 1. */
MG_FN uint64_t mg_net_number(const mg_step *step, uint64_t round, uint32_t stripe)
{
    return (round - 1) * step->stripes + stripe + 1;
}

/* For plain data. A GPU serves reads of one word of host memory one block at a time, at several
 * microseconds each. So one slice polls for all, and leaves what it saw in slice 0's signal. */
MG_FN bool mg_net_has_arrived(const mg_step *step, uint64_t round, uint32_t stripe)
{
    mg_slice *first = step->pair.mine;
    if (step->slices == 1)
        return mg_net_poll(step, round, stripe);
    if (mg_load_relaxed(&first->signal) >= mg_net_number(step, round, stripe))
        return true;
    if (mg_exchange_relaxed(&first->polling, 1))
        return false;
    const bool arrived = mg_net_poll(step, round, stripe);
    if (arrived)
        mg_store_relaxed(&first->signal, mg_net_number(step, round, stripe));
    mg_store_relaxed(&first->polling, 0);
    return arrived;
}

/* A slice has moved its part of a stripe. Returns the count to signal if it was the last slice, and
 * otherwise 0. A sender signals each stripe, and a receiver each round. */
MG_FN uint64_t mg_net_arrive(const mg_step *step, uint64_t round, uint32_t stripe)
{
    const bool sends = step->role != MG_RECV, ends = stripe + 1 == step->stripes;
    if (!(sends || ends) ||
        (step->slices > 1 &&
         mg_increment_acq_rel(&step->pair.mine[stripe].arrivals) + 1 != round * step->slices))
        return 0;
    if (sends && ends && step->route != MG_ROUTE_LL)
        mg_store_relaxed(mg_net_stamp(step, round), round);
    return sends ? mg_net_number(step, round, stripe) : round;
}
