/* The fast path of a rendezvous on the node, after eager_fast.h has sent or answered the RTS. There
 * is a block for each slice that the message can have. */
#pragma once

#include "kernel/p2p/get.h"
#include "kernel/p2p/lock.h"
#include "kernel/p2p/rndv.h"
#include "kernel/p2p/status.h"

/* The block moves its own slice of the step's pipeline, and looks at nothing else. Returns whether
 * its part is over: the slice has finished, or the leader has dismissed the block. It gives up when
 * another block has taken the lock. */
MG_FN bool mg_rndv_fast_move(mg_thread_group group, const mg_launch *launch, const mg_step *step)
{
    mg_device_state *dev = launch->head.dev;
    mg_channel *channel = mg_channel_at(dev, step->channel);
    for (;;) {
        bool added = false, over = false;
        for (uint32_t polls = 0; mg_thread(group) == 0 && !added && !over && polls < MG_QUICK_POLLS;
             mg_relax(polls++)) {
            uint32_t ends = 0;
            const uint32_t gone = mg_load_relaxed32(&dev->grid.gone);
            if (!mg_lock_is_clear(dev))
                break;
            added = mg_rndv_slice_advance(group, dev, channel, step->role != MG_RECV,
                                          mg_block_index(group), false, &ends);
            over = gone >= MG_DISMISSED || ends == step->post.transfer;
        }
        const bool moved = mg_tasks_run(group, added, 0);
        over = mg_any(group, over);
        if (over || !moved)
            return over;
    }
}

/* All that is left of a send from a mapped buffer. Returns whether its FIN has come. */
MG_FN bool mg_rndv_fast_await_fin(mg_thread_group group, const mg_launch *launch,
                                  const mg_step *step)
{
    bool done = false;
    for (uint32_t polls = 0; mg_thread(group) == 0 && !done && polls < MG_QUICK_POLLS;
         mg_relax(polls++))
        done = mg_take_fin(launch->head.dev, step->post.transfer);
    return mg_any(group, done);
}

/* The leader polls for the other slices to finish. Returns whether they have. */
MG_FN bool mg_rndv_fast_finish(mg_thread_group group, const mg_launch *launch, const mg_step *step)
{
    mg_device_state *dev = launch->head.dev;
    const mg_transfer *transfer = mg_step_transfer(launch, step);
    bool done = false;
    for (uint32_t polls = 0; mg_thread(group) == 0 && !done && polls < MG_QUICK_POLLS;
         mg_relax(polls++)) {
        mg_rndv_check(dev, mg_channel_at(dev, step->channel));
        done = !transfer->pending;
    }
    if (done && step->role == MG_RECV)
        mg_report_status(step, step->peer, transfer->tag, transfer->length);
    return mg_any(group, done);
}
