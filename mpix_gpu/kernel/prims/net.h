/* What a stream does for the network. It never waits for it: it leaves the data in memory of its
 * own, and rings. The NIC, or else a host thread, then copies it to the same place in the peer's
 * memory.
 */
#ifndef MG_KERNEL_PRIMS_NET_H
#define MG_KERNEL_PRIMS_NET_H

#include "kernel/arch/arch.h"

/* A store to a doorbell adds to the NIC's counter, which so follows `rung`. Both come after the
 * data has left the GPU's caches, since the NIC does not look there. */
MG_FN void mg_net_signal(uint64_t *released, uint64_t *doorbell, uint64_t before, uint64_t after)
{
    if (doorbell)
        mg_store_release(doorbell, after - before);
    mg_store_release(released, after);
}

/* A credit has no data with it, so a count alone needs no fence. */
MG_FN void mg_net_credit(uint64_t *released, uint64_t *doorbell, uint64_t before, uint64_t after)
{
    if (doorbell)
        mg_net_signal(released, doorbell, before, after);
    else
        mg_store_relaxed(released, after);
}

MG_FN char *mg_net_bounce(const mg_step *step, uint64_t round)
{
    return step->pair.remote + round % 2 * mg_net_stride(step);
}

MG_FN uint64_t *mg_net_stamp(const mg_step *step, uint64_t round)
{
    return (uint64_t *)(mg_net_bounce(step, round) + mg_net_bytes(step)) - 1;
}

/* A NIC may raise the signal after a write that has failed: the stamp tells. Stripes arrive in
 * order. */
MG_FN bool mg_net_look(const mg_step *step, uint64_t round, uint32_t stripe)
{
    const uint32_t behind = step->stripes - 1U - stripe;
    const uint64_t parts = mg_load_relaxed(&step->pair.net_signals->signals[round % 2]);
    const uint64_t stamp = step->stamped ? mg_load_relaxed(mg_net_stamp(step, round)) : round;
    return parts + behind >= (round + 1) / 2 * mg_net_parts(step) && stamp == round;
}

/* Over all rounds, from 1. */
MG_FN uint64_t mg_net_number(const mg_step *step, uint64_t round, uint32_t stripe)
{
    return (round - 1) * step->stripes + stripe + 1;
}

/* For plain data. A GPU reads one word of host memory for one block at a time, at several
 * microseconds each, so one lane looks for all. */
MG_FN bool mg_net_has_arrived(const mg_step *step, uint64_t round, uint32_t stripe)
{
    mg_slice *first = step->pair.mine;
    if (step->slices == 1)
        return mg_net_look(step, round, stripe);
    if (mg_load_relaxed(&first->signal) >= mg_net_number(step, round, stripe))
        return true;
    if (mg_exchange_relaxed(&first->looking, 1))
        return false;
    const bool arrived = mg_net_look(step, round, stripe);
    if (arrived)
        mg_store_relaxed(&first->signal, mg_net_number(step, round, stripe));
    mg_store_relaxed(&first->looking, 0);
    return arrived;
}

/* A lane has moved its slice. The last one rings, for the stripe's data or for the round's credit.
 */
MG_FN void mg_net_commit(const mg_step *step, uint64_t round, uint32_t stripe)
{
    const bool sends = step->role != MG_RECV, ends = stripe + 1 == step->stripes;
    if (!(sends || ends) ||
        (step->slices > 1 &&
         mg_increment_acq_rel(&step->pair.mine[stripe].arrivals) + 1 != round * step->slices))
        return;
    if (sends && ends && step->route != MG_ROUTE_LL)
        mg_store_relaxed(mg_net_stamp(step, round), round);
    const uint64_t count = mg_net_number(step, round, stripe);
    if (sends)
        mg_net_signal(&step->pair.net_signals->released, step->pair.doorbell, count - 1, count);
    else
        mg_net_credit(&step->pair.net_signals->released, step->pair.doorbell, round - 1, round);
}

/* A far channel's constants are written while kernels run, so they are read only behind this. */
MG_FN uint32_t mg_count_channels(const mg_device_state *dev)
{
    return dev->head.local_channels + (uint32_t)mg_load_acquire(&dev->head.net_channels);
}

/* The same number for all threads of the group. */
MG_FN uint32_t mg_group_channels(mg_thread_group group, const mg_device_state *dev)
{
    if (!dev->head.net)
        return dev->head.local_channels;
    return (uint32_t)mg_broadcast(group, mg_thread(group) == 0 ? mg_count_channels(dev) : 0);
}

/* For one thread of the leader. It reads host memory, so it is kept out of the polling. */
MG_FN void mg_net_find_channels(mg_device_state *dev)
{
    if (dev->head.net)
        mg_store_release(&dev->head.net_channels, mg_load_acquire(&dev->head.net->channels));
}

/* Likewise, for a direct call that is being posted. */
MG_FN void mg_net_find_channel(mg_device_state *dev, const mg_step *step)
{
    if (MG_RARELY(step->peer == MG_ANY ||
                  (step->internode && step->channel >= mg_count_channels(dev))))
        mg_net_find_channels(dev);
}

#endif
