/* MPIX_GPU_CHECK's look at pairs with a ready send, in a launch ahead of their starts. A near
 * receive tells its sender of each start, so an early send is stopped before it writes. A far one
 * can only see that the data is there already. */
#ifndef MG_PROTOCOL_READY_H
#define MG_PROTOCOL_READY_H

#include "device/protocol/pair.h"

MG_FN uint64_t mg_next_round(const mg_step *step)
{
    return (step->pair.mine->state >> MG_STAGE_BITS) + 1;
}

MG_FN bool mg_send_is_early(const mg_step *step)
{
    const uint64_t round = mg_next_round(step);
    if (!step->far)
        return step->role != MG_RECV && mg_peek(&step->pair.mine->checked) < round;
    if (step->role != MG_RECV)
        return false;
    return step->route == MG_ROUTE_PACKED
               ? mg_packet_has(mg_load_packet((uint64_t *)mg_far_bounce(step, round)),
                               (uint32_t)round)
               : mg_far_look(step, round, 0);
}

MG_FN void mg_check_start(const mg_op *op, const mg_step *step)
{
    if (step->role == MG_RECV && !step->far)
        mg_store_ordered(&step->pair.theirs->checked, mg_next_round(step));
    if (mg_send_is_early(step))
        mg_fail(op, step, MG_FAULT_EARLY_SEND);
}

/* One thread does it, in the steps' order: the host puts the receives first. */
MG_FN void mg_run_check(mg_group group, const mg_op *op)
{
    mg_await_stream(op);
    if (mg_thread(group) != 0 || mg_peek(&op->head.engine->head.failed))
        return;
    for (const mg_step *step = op->steps; step < op->steps + op->head.count; step++)
        mg_check_start(op, step);
}

#endif
