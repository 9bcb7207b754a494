/* How the blocks of a launch come and go.
 *
 * Blocks that spin keep other kernels off the GPU, perhaps the very kernel that they wait for. So
 * only one block, the leader, waits without limit. The others, its helpers, linger for a while and
 * then leave their slices to it. No block depends on another being resident. In a led launch the
 * leader is block 0. In any other it is the first block whose wait gets long, and most need none.
 *
 * One block would be slow to move a large message, so such a wait is launched twice. The helpers of
 * the first launch leave as soon as the wait gets long. As soon as any slice or message can move,
 * the leader suspends the wait, and the second launch resumes it with all blocks. As a rule that
 * one ends at once. */
#pragma once

#include "kernel/arch/arch.h"

/* The leader adopts the slices that blocks have left. Returns whether it is the only block still
 * there. */
MG_FN bool mg_grid_adopt(mg_thread_group group, const mg_launch *launch)
{
    const mg_grid_state *grid = &launch->head.dev->grid;
    bool alone = false;
    mg_sync(group);
    if (mg_thread(group) == 0) {
        /* In this order: a block sets its bit before it counts as gone. */
        alone = mg_load_acquire32(&grid->gone) % MG_DISMISSED + 1 == launch->head.blocks;
        for (uint32_t i = 0; i < MG_MAX_BLOCKS / 64; i++)
            mg_shared(group)->left_blocks[i] = mg_load_acquire(&grid->left_blocks[i]);
    }
    return mg_any(group, alone);
}

/* For a block that has finished quickly in a launch that is not led. A leader would leave last. */
MG_FN void mg_grid_leave_early(mg_thread_group group, const mg_launch *launch)
{
    if (launch->head.blocks > 1 && launch->head.flags & MG_LAUNCH_WAITS && mg_thread(group) == 0)
        mg_increment_wrap_relaxed(&launch->head.dev->grid.gone, launch->head.blocks - 1U);
}

/* The leader of a led launch needs no more help. */
MG_FN void mg_grid_dismiss(mg_thread_group group, const mg_launch *launch)
{
    if (launch->head.blocks > 1 && mg_thread(group) == 0)
        mg_fetch_add_relaxed(&launch->head.dev->grid.gone, MG_DISMISSED);
}

/* The last block to leave gives back the lock, and resets the state for the next launch. */
MG_FN void mg_grid_leave(mg_thread_group group, const mg_launch *launch, bool leaves_work)
{
    mg_grid_state *grid = &launch->head.dev->grid;
    const uint32_t block = mg_block_index(group), last = launch->head.blocks - 1U;
    if (mg_thread(group) != 0)
        return;
    if (leaves_work)
        mg_or_acq_rel(&grid->left_blocks[block / 64], (uint64_t)1 << block % 64);
    if (last && mg_fetch_add_relaxed(&grid->gone, 1) % MG_DISMISSED != last)
        return;
    mg_and_relaxed(&launch->head.dev->head.lock, ~(uint64_t)MG_LOCK_STREAM);
    if (!last)
        return;
    if (launch->head.flags & MG_LAUNCH_RESUMES)
        grid->suspended = false;
    mg_store_relaxed(&grid->has_leader, 0);
    mg_increment_wrap_relaxed(&grid->gone, 0);
    for (uint32_t i = 0; i < MG_MAX_BLOCKS / 64; i++)
        mg_store_relaxed(&grid->left_blocks[i], 0);
}
