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

MG_FN char *mg_far_bounce(const mg_step *step, uint64_t round)
{
    return step->pair.remote + round % 2 * mg_far_stride(step);
}

MG_FN uint64_t *mg_far_stamp(const mg_step *step, uint64_t round)
{
    return (uint64_t *)(mg_far_bounce(step, round) + mg_far_bytes(step)) - 1;
}

/* A NIC may raise the signal after a write that has failed: the stamp tells. */
MG_FN bool mg_far_look(const mg_step *step, uint64_t round)
{
    const uint64_t parts = mg_peek(&step->pair.terminal->signals[round % 2]);
    const uint64_t stamp = mg_peek(mg_far_stamp(step, round));
    return parts >= (round + 1) / 2 * mg_far_parts(mg_far_bytes(step)) && stamp == round;
}

/* For plain data. A GPU reads one word of host memory for one block at a time, at several
 * microseconds each, so one lane looks for all. */
MG_FN bool mg_far_has_arrived(const mg_step *step, uint64_t round)
{
    mg_lane *first = step->pair.mine;
    if (step->lanes == 1)
        return mg_far_look(step, round);
    if (mg_peek(&first->signal) == round)
        return true;
    if (mg_swap(&first->looking, 1))
        return false;
    const bool arrived = mg_far_look(step, round);
    if (arrived)
        mg_notify(&first->signal, round);
    mg_notify(&first->looking, 0);
    return arrived;
}

/* A lane has moved. The last one rings, for the data or for the credit. */
MG_FN void mg_far_commit(const mg_step *step, uint64_t round)
{
    if (step->lanes > 1 && mg_arrive(&step->pair.mine->arrivals) + 1 != round * step->lanes)
        return;
    if (step->role != MG_RECV && step->route != MG_ROUTE_PACKED)
        mg_notify(mg_far_stamp(step, round), round);
    mg_far_ring(&step->pair.terminal->rung, step->pair.doorbell, round - 1, round);
}

/* A far channel's constants are written while kernels run, so they are read only behind this. */
MG_FN uint32_t mg_count_channels(const mg_engine *engine)
{
    return engine->head.near_channels +
           (engine->head.has_network ? (uint32_t)mg_acquire(&engine->head.far_channels) : 0);
}

/* The same number for all threads of the group. */
MG_FN uint32_t mg_group_channels(mg_group group, const mg_engine *engine)
{
    if (!engine->head.has_network)
        return engine->head.near_channels;
    return (uint32_t)mg_broadcast(group, mg_thread(group) == 0 ? mg_count_channels(engine) : 0);
}

#endif
