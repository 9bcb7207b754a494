/* A team's collective, as each of its blocks runs it. A long wait follows the rules of grid.h. */
#ifndef MG_KERNEL_COLL_NODE_COLL_H
#define MG_KERNEL_COLL_NODE_COLL_H

#include "kernel/coll/direct_read.h"
#include "kernel/coll/tiny.h"
#include "kernel/grid.h"
#include "kernel/p2p/fifo.h"

MG_FN bool mg_node_coll_is_small(const mg_launch *launch)
{
    return launch->head.kernel == MG_KERNEL_ONESHOT || launch->head.kernel == MG_KERNEL_TINY;
}

MG_COLD unsigned mg_node_coll_advance(mg_thread_group group, const mg_launch *launch,
                                      uint32_t block)
{
    const unsigned found = mg_node_coll_is_small(launch)
                               ? mg_oneshot_advance(group, launch, false, 1)
                           : launch->head.kernel == MG_KERNEL_DIRECT_READ
                               ? mg_direct_read_advance(group, launch, block, false, 1)
                               : mg_bulk_advance_cold(group, launch, block, false, 1);
    mg_sync(group);
    return found;
}

/* On the members that one of the leader's lanes has not heard from. */
MG_COLD enum mg_wait_result mg_node_coll_diagnose(const mg_launch *launch, uint32_t block,
                                                  uint64_t waited)
{
    const mg_team *team = &launch->team;
    const bool small = mg_node_coll_is_small(launch);
    const uint32_t slice = small ? (uint32_t)MG_ONESHOT_SLICE : block;
    uint32_t awaited = team->rank;
    bool peer_failed = false;
    if (waited < MG_LONG_WAIT_NS)
        return mg_load_relaxed(&launch->head.dev->head.failed) ? MG_WAIT_FAIL : MG_WAIT_CONTINUE;
    for (uint32_t member = team->size; member-- && !peer_failed;) {
        /* In this order: a member may fail after it has been heard. */
        const bool failed = mg_load_acquire(&launch->head.failures[member]);
        if (small ? mg_oneshot_has_received(team, member)
                  : mg_bulk_has_received(team, slice, member))
            continue;
        awaited = member;
        peer_failed = failed;
    }
    const mg_step step = mg_team_step(launch, slice, awaited);
    mg_net_find_channels(launch->head.dev);
    return mg_wait_check(launch, &step, peer_failed ? &step : NULL, waited);
}

/* Like any long wait, it advances the queue's direct calls: a member may need one to get here. */
MG_FN void mg_node_coll_lead(mg_thread_group group, const mg_launch *launch)
{
    mg_device_state *dev = launch->head.dev;
    const uint64_t *left_blocks = mg_shared(group)->left_blocks;
    mg_backoff backoff = {0, 0};
    for (bool large = false;;) {
        const bool alone = launch->head.blocks == 1 || mg_grid_adopt(group, launch);
        uint32_t pending = mg_block_index(group);
        unsigned found = mg_node_coll_advance(group, launch, pending);
        for (uint32_t block = 0; launch->head.blocks > 1 && block < launch->head.blocks; block++) {
            const unsigned news = left_blocks[block / 64] >> block % 64 & 1
                                      ? mg_node_coll_advance(group, launch, block)
                                      : 0;
            pending = news & MG_PENDING ? block : pending;
            found |= news;
        }
        if (alone && !(found & MG_PENDING))
            break;
        const unsigned pipelines = large ? mg_rndv_advance(group, dev, 0, 1) : 0;
        const unsigned fifos = mg_fifos_advance(group, dev);
        large = fifos & MG_PENDING;
        if (found & MG_MOVED || !(found & MG_PENDING))
            backoff.since = 0;
        if ((found | pipelines | fifos) & MG_MOVED)
            backoff.polls %= MG_POLLS_PER_CLOCK_READ;
        if (!mg_backoff_is_due(&backoff))
            continue;
        const enum mg_wait_result result =
            mg_thread(group) == 0
                ? mg_node_coll_diagnose(launch, pending, mg_backoff_waited(&backoff))
                : MG_WAIT_CONTINUE;
        if (mg_broadcast(group, result) == MG_WAIT_FAIL)
            return;
    }
    mg_grid_leave(group, launch, false);
}

MG_COLD void mg_node_coll_wait_long(mg_thread_group group, const mg_launch *launch)
{
    mg_backoff backoff = {0, 0};
    enum mg_wait_result result = launch->head.blocks == 1 ? MG_WAIT_LEAD : MG_WAIT_CONTINUE;
    mg_tasks_init(group);
    while (result == MG_WAIT_CONTINUE) {
        const unsigned found = mg_node_coll_advance(group, launch, mg_block_index(group));
        if (!(found & MG_PENDING)) {
            mg_grid_leave(group, launch, false);
            return;
        }
        if (found & MG_MOVED) {
            backoff.since = 0;
            backoff.polls = 0;
        }
        result = mg_grid_idle(group, launch, &backoff, false);
    }
    if (result == MG_WAIT_LEAVE)
        mg_grid_leave(group, launch, true);
    if (result == MG_WAIT_LEAD)
        mg_node_coll_lead(group, launch);
}

MG_FN unsigned mg_node_coll_begin(mg_thread_group group, const mg_launch *launch,
                                  enum mg_kernel kernel)
{
    if (kernel == MG_KERNEL_TINY)
        return mg_tiny(group, launch) ? 0 : (unsigned)MG_PENDING;
    mg_await_stream(launch);
    return kernel == MG_KERNEL_ONESHOT ? mg_oneshot_advance(group, launch, true, MG_QUICK_POLLS)
           : kernel == MG_KERNEL_DIRECT_READ
               ? mg_direct_read_advance(group, launch, mg_block_index(group), true, MG_QUICK_POLLS)
               : mg_bulk_advance(group, launch, mg_block_index(group), true, MG_QUICK_POLLS);
}

MG_FN void mg_run_node_coll(mg_thread_group group, const mg_launch *launch, enum mg_kernel kernel)
{
    const unsigned found = mg_node_coll_begin(group, launch, kernel);
    if (MG_RARELY(found & MG_PENDING))
        mg_node_coll_wait_long(group, launch);
    else
        mg_grid_leave_early(group, launch);
}

#endif
