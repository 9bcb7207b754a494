/* MPIX_GPU_CHECK's test that the receive of a ready send has started. It runs ahead of the starts.
 * On the node a receive tells its sender of each start, so an early send is stopped before it
 * writes. Between nodes the receiver can only see that the data is there already. */
#pragma once

#include "kernel/persistent/slice.h"

MG_FN uint64_t mg_next_round(const mg_step *step)
{
    return (step->pair.mine->state >> MG_STAGE_BITS) + 1;
}

MG_FN bool mg_send_is_early(const mg_step *step)
{
    const uint64_t round = mg_next_round(step);
    if (!step->internode)
        return step->role != MG_RECV && mg_load_relaxed(&step->pair.mine->checked) < round;
    if (step->role != MG_RECV)
        return false;
    return step->route == MG_ROUTE_LL
               ? mg_ll_has_flag(mg_load_vec((uint64_t *)mg_net_bounce(step, round)),
                                (uint32_t)round)
               : mg_net_poll(step, round, 0, true);
}

MG_FN void mg_check_start(const mg_launch *launch, const mg_step *step)
{
    if (step->role == MG_RECV && !step->internode)
        mg_store_seq_cst(&step->pair.theirs->checked, mg_next_round(step));
    if (mg_send_is_early(step))
        mg_pair_fail(launch, step, MG_FAULT_EARLY_SEND);
}
