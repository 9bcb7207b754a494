/* What a stream does for the network. It never waits for it: it leaves the data in memory of its
 * own, and rings. The NIC, or else a host thread, then copies it to the same place in the peer's
 * memory.
 */
#ifndef MG_PROTOCOL_FAR_H
#define MG_PROTOCOL_FAR_H

#include "device/protocol/shim.h"

/* A store to a doorbell adds to the NIC's counter, which so follows `rung`. Both come after the
 * data has left the GPU's caches, since the NIC does not look there. */
MG_FN void mg_far_ring(uint64_t *rung, uint64_t *doorbell, uint64_t before, uint64_t after)
{
    if (doorbell)
        mg_publish(doorbell, after - before);
    mg_publish(rung, after);
}

/* A credit has no data with it, so a count alone needs no fence. */
MG_FN void mg_far_credit(uint64_t *rung, uint64_t *doorbell, uint64_t before, uint64_t after)
{
    if (doorbell)
        mg_far_ring(rung, doorbell, before, after);
    else
        mg_notify(rung, after);
}

MG_FN char *mg_far_bounce(const mg_step *step, uint64_t round)
{
    return step->pair.remote + round % 2 * mg_far_stride(step);
}

MG_FN uint64_t *mg_far_stamp(const mg_step *step, uint64_t round)
{
    return (uint64_t *)(mg_far_bounce(step, round) + mg_far_bytes(step)) - 1;
}

/* A NIC may raise the signal after a write that has failed: the stamp tells. Stripes arrive in
 * order. */
MG_FN bool mg_far_look(const mg_step *step, uint64_t round, uint32_t stripe)
{
    const uint32_t behind = step->stripes - 1U - stripe;
    const uint64_t parts = mg_peek(&step->pair.terminal->signals[round % 2]);
    const uint64_t stamp = step->stamped ? mg_peek(mg_far_stamp(step, round)) : round;
    return parts + behind >= (round + 1) / 2 * mg_far_parts(step) && stamp == round;
}

/* Over all rounds, from 1. */
MG_FN uint64_t mg_far_number(const mg_step *step, uint64_t round, uint32_t stripe)
{
    return (round - 1) * step->stripes + stripe + 1;
}

/* For plain data. A GPU reads one word of host memory for one block at a time, at several
 * microseconds each, so one lane looks for all. */
MG_FN bool mg_far_has_arrived(const mg_step *step, uint64_t round, uint32_t stripe)
{
    mg_lane *first = step->pair.mine;
    if (step->lanes == 1)
        return mg_far_look(step, round, stripe);
    if (mg_peek(&first->signal) >= mg_far_number(step, round, stripe))
        return true;
    if (mg_swap(&first->looking, 1))
        return false;
    const bool arrived = mg_far_look(step, round, stripe);
    if (arrived)
        mg_notify(&first->signal, mg_far_number(step, round, stripe));
    mg_notify(&first->looking, 0);
    return arrived;
}

/* A lane has moved its slice. The last one rings, for the stripe's data or for the round's credit.
 */
MG_FN void mg_far_commit(const mg_step *step, uint64_t round, uint32_t stripe)
{
    const bool sends = step->role != MG_RECV, ends = stripe + 1 == step->stripes;
    if (!(sends || ends) || (step->lanes > 1 && mg_arrive(&step->pair.mine[stripe].arrivals) + 1 !=
                                                    round * step->lanes))
        return;
    if (sends && ends && step->route != MG_ROUTE_PACKED)
        mg_notify(mg_far_stamp(step, round), round);
    const uint64_t count = mg_far_number(step, round, stripe);
    if (sends)
        mg_far_ring(&step->pair.terminal->rung, step->pair.doorbell, count - 1, count);
    else
        mg_far_credit(&step->pair.terminal->rung, step->pair.doorbell, round - 1, round);
}

/* A far channel's constants are written while kernels run, so they are read only behind this. */
MG_FN uint32_t mg_count_channels(const mg_engine *engine)
{
    return engine->head.near_channels + (uint32_t)mg_acquire(&engine->head.far_channels);
}

/* The same number for all threads of the group. */
MG_FN uint32_t mg_group_channels(mg_group group, const mg_engine *engine)
{
    if (!engine->head.far)
        return engine->head.near_channels;
    return (uint32_t)mg_broadcast(group, mg_thread(group) == 0 ? mg_count_channels(engine) : 0);
}

/* For one thread of the leader. It reads host memory, so it is kept out of the polling. */
MG_FN void mg_far_find_channels(mg_engine *engine)
{
    if (engine->head.far)
        mg_publish(&engine->head.far_channels, mg_acquire(&engine->head.far->channels));
}

/* Likewise, for a direct call that is being posted. */
MG_FN void mg_far_find_channel(mg_engine *engine, const mg_step *step)
{
    if (MG_RARELY(step->peer == MG_ANY ||
                  (step->far && step->channel >= mg_count_channels(engine))))
        mg_far_find_channels(engine);
}

#endif
