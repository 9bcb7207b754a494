/* MPIX_GPU_CHECK's look at pairs with a ready send, in a launch ahead of their starts. A near
 * receive tells its sender of each start, so an early send is stopped before it writes. A far one
 * can only see that the data is there already. */
#ifndef MG_KERNEL_PERSISTENT_READY_CHECK_H
#define MG_KERNEL_PERSISTENT_READY_CHECK_H

#include "kernel/persistent/pair.h"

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
               : mg_net_look(step, round, 0);
}

MG_FN void mg_check_start(const mg_launch *launch, const mg_step *step)
{
    if (step->role == MG_RECV && !step->internode)
        mg_store_seq_cst(&step->pair.theirs->checked, mg_next_round(step));
    if (mg_send_is_early(step))
        mg_fail(launch, step, MG_FAULT_EARLY_SEND);
}

/* One thread does it, in the steps' order: the host puts the receives first. */
MG_FN void mg_run_check(mg_thread_group group, const mg_launch *launch)
{
    mg_await_stream(launch);
    if (mg_thread(group) != 0 || mg_load_relaxed(&launch->head.dev->head.failed))
        return;
    for (const mg_step *step = launch->steps; step < launch->steps + launch->head.count; step++)
        mg_check_start(launch, step);
}

#endif
