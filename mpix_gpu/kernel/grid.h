/* The blocks of one operation, and how long they wait.
 *
 * Blocks that spin keep other kernels off the GPU, perhaps the very kernel that they wait for. So
 * only one block, the leader, waits without limit. The others linger for a while and then leave
 * their lanes to it, and no block depends on another being resident. The leader is block 0 of a led
 * operation; otherwise it is the first block that has waited long, and most operations need none.
 */
#ifndef MG_KERNEL_GRID_H
#define MG_KERNEL_GRID_H

#include "kernel/persistent/pair.h"

/* From here on a wait is long: it is worth a leader, and a look at host memory. */
#define MG_LONG_WAIT_NS 500000U

typedef struct mg_backoff {
    uint64_t since; /* thread 0's; 0 until the first look at the clock */
    uint32_t polls;
} mg_backoff;

enum mg_wait_result { MG_WAIT_CONTINUE, MG_WAIT_LEAD, MG_WAIT_LEAVE, MG_WAIT_FAIL };

/* Among the lanes of the leader's own seat and of those that it has adopted. */
MG_FN bool mg_step_is_pending(const mg_launch *launch, const mg_step *step, uint32_t own_block,
                              const uint64_t *left_blocks)
{
    if (step->route == MG_ROUTE_DIRECT)
        return mg_step_transfer(launch, step)->pending;
    for (uint32_t slice = 0; slice < step->slices; slice++) {
        const uint32_t block = (step->first_block + slice) % launch->head.blocks;
        if ((block == own_block || left_blocks[block / 64] >> block % 64 & 1) &&
            mg_state_stage(step->pair.mine[slice].state) != MG_STAGE_IDLE)
            return true;
    }
    return false;
}

/* A stream that waits for a bell takes no direct messages, and this step needs it to. */
MG_FN void mg_wake_peer_stream(const mg_launch *launch, const mg_step *step)
{
    if (step->route != MG_ROUTE_DIRECT ||
        (step->role == MG_RECV && !mg_step_transfer(launch, step)->length))
        return;
    uint64_t *wait_flags =
        mg_channel_at(launch->head.dev, (uint32_t)mg_step_channel(launch, step))->wait_flags_out;
    for (uint64_t i = 0, used = wait_flags ? mg_load_relaxed(&wait_flags[MG_WAIT_FLAGS]) : 0;
         i < used; i++)
        mg_store_relaxed(&wait_flags[i], MG_WAIT_FLAG_SET);
}

/* On a long wait for a step. `forsaken` is one whose peer has failed, or null. */
MG_FN enum mg_wait_result mg_wait_check(const mg_launch *launch, const mg_step *awaited,
                                        const mg_step *peer_failed, uint64_t waited)
{
    const mg_device_state_head *head = &launch->head.dev->head;
    const uint64_t aborts = mg_load_relaxed(&head->report->abort),
                   asked = mg_load_relaxed(&head->report->asked);
    if (aborts) {
        mg_fail(launch, NULL, MG_FAULT_NONE);
    } else if (peer_failed) {
        mg_fail(launch, peer_failed, MG_FAULT_PEER);
    } else if (asked == MG_ASK_WAIT_OR_TIME_OUT && waited > head->timeout_ns) {
        mg_fail(launch, awaited, MG_FAULT_TIMEOUT);
    } else if (asked) {
        mg_wait_record_write(&head->report->waiting, launch, awaited, waited);
        mg_store_release(&head->report->asked, 0);
    }
    return mg_load_relaxed(&head->failed) ? MG_WAIT_FAIL : MG_WAIT_CONTINUE;
}

MG_FN enum mg_wait_result mg_leader_check_wait(const mg_launch *launch, uint32_t block,
                                               const uint64_t *left_blocks, uint64_t waited)
{
    const mg_step *steps = mg_launch_steps(launch), *awaited = NULL, *peer_failed = NULL;
    for (const mg_step *step = steps; step < steps + launch->head.count; step++) {
        if (!mg_step_is_pending(launch, step, block, left_blocks))
            continue;
        awaited = awaited ? awaited : step;
        if (mg_peer_has_failed(launch, step))
            peer_failed = step;
        mg_wake_peer_stream(launch, step);
    }
    awaited = awaited ? awaited : steps;
    mg_net_find_channels(launch->head.dev);
    return mg_wait_check(launch, awaited, peer_failed, waited);
}

MG_COLD enum mg_wait_result mg_grid_check_wait(const mg_launch *launch, uint32_t block,
                                               const uint64_t *left_blocks, bool leads,
                                               uint64_t waited)
{
    mg_device_state *dev = launch->head.dev;
    if (mg_load_relaxed(&dev->head.failed))
        return MG_WAIT_FAIL;
    if (waited < MG_LONG_WAIT_NS)
        return MG_WAIT_CONTINUE;
    if (leads)
        return mg_leader_check_wait(launch, block, left_blocks, waited);
    if (!(launch->head.flags & MG_LAUNCH_LED) && !mg_exchange_relaxed(&dev->grid.has_leader, 1))
        return MG_WAIT_LEAD;
    return waited > launch->head.linger_ns ? MG_WAIT_LEAVE : MG_WAIT_CONTINUE;
}

/* After a fruitless poll: whether it is time for a look at the clock. */
MG_FN bool mg_backoff_is_due(mg_backoff *backoff)
{
    mg_relax(backoff->polls++);
    return backoff->polls % MG_POLLS_PER_CLOCK_READ == 0;
}

MG_FN uint64_t mg_backoff_waited(mg_backoff *backoff)
{
    const uint64_t now = mg_now();
    if (!backoff->since || now < backoff->since)
        backoff->since = now;
    return now - backoff->since;
}

/* Called after each pass in which none of the block's lanes moved. */
MG_FN enum mg_wait_result mg_grid_idle(mg_thread_group group, const mg_launch *launch,
                                       mg_backoff *backoff, bool leads)
{
    if (!mg_backoff_is_due(backoff))
        return MG_WAIT_CONTINUE;
    enum mg_wait_result result = MG_WAIT_CONTINUE;
    if (mg_thread(group) == 0)
        result = mg_grid_check_wait(launch, mg_block_index(group), mg_shared(group)->left_blocks,
                                    leads, mg_backoff_waited(backoff));
    return (enum mg_wait_result)mg_broadcast(group, result);
}

/* The leader adopts the seats that were left. Returns whether it is the only block still there. */
MG_FN bool mg_grid_adopt(mg_thread_group group, const mg_launch *launch)
{
    const mg_grid_state *grid = &launch->head.dev->grid;
    bool alone = false;
    mg_sync(group);
    if (mg_thread(group) == 0) {
        /* In this order: a block marks its seat before it counts as gone. */
        alone = mg_load_acquire32(&grid->gone) % MG_DISMISSED + 1 == launch->head.blocks;
        for (uint32_t i = 0; i < MG_MAX_BLOCKS / 64; i++)
            mg_shared(group)->left_blocks[i] = mg_load_acquire(&grid->left_blocks[i]);
    }
    return mg_any(group, alone);
}

/* For a block that has finished in an operation whose leader, if it has one, leaves last. */
MG_FN void mg_grid_leave_early(mg_thread_group group, const mg_launch *launch)
{
    if (launch->head.blocks > 1 && launch->head.flags & MG_LAUNCH_WAITS && mg_thread(group) == 0)
        mg_increment_wrap_relaxed(&launch->head.dev->grid.gone, launch->head.blocks - 1U);
}

/* The leader of a led operation needs no more help. */
MG_FN void mg_grid_dismiss(mg_thread_group group, const mg_launch *launch)
{
    if (launch->head.blocks > 1 && mg_thread(group) == 0)
        mg_fetch_add_relaxed(&launch->head.dev->grid.gone, MG_DISMISSED);
}

/* The last block to leave tidies up for the next operation. */
MG_FN void mg_grid_leave(mg_thread_group group, const mg_launch *launch, bool leaves_work)
{
    mg_grid_state *grid = &launch->head.dev->grid;
    const uint32_t block = mg_block_index(group), last = launch->head.blocks - 1U;
    if (last == 0 || mg_thread(group) != 0)
        return;
    if (leaves_work)
        mg_or_acq_rel(&grid->left_blocks[block / 64], (uint64_t)1 << block % 64);
    if (mg_fetch_add_relaxed(&grid->gone, 1) % MG_DISMISSED != last)
        return;
    mg_store_relaxed(&grid->has_leader, 0);
    mg_increment_wrap_relaxed(&grid->gone, 0);
    for (uint32_t i = 0; i < MG_MAX_BLOCKS / 64; i++)
        mg_store_relaxed(&grid->left_blocks[i], 0);
}

#endif
