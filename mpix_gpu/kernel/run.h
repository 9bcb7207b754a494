/* The entry point of each kernel in abi/kernels.h, as every block of a launch runs it. */
#pragma once

#include "kernel/background.h"
#include "kernel/batch.h"
#include "kernel/coll/reduce_local.h"
#include "kernel/coll/tiny.h"
#include "kernel/counted.h"
#include "kernel/p2p/eager_fast.h"
#include "kernel/p2p/rndv_fast.h"
#include "kernel/pack.h"
#include "kernel/persistent/copy_engine.h"
#include "kernel/persistent/halo_merge.h"
#include "kernel/persistent/pair_fast.h"
#include "kernel/persistent/ready_check.h"
#include "kernel/progress.h"

/* Defines an entry point that is one statement. */
#define MG_ENTRY(name, ...)                                                                        \
    MG_FN void mg_run_##name(mg_thread_group group, const mg_launch *launch)                       \
    {                                                                                              \
        __VA_ARGS__;                                                                               \
    }

/* These two are how a block of a launch that is not led goes on after its fast path. */
MG_FN void mg_pairs_finish(mg_thread_group group, const mg_launch *launch, bool done)
{
    if (!MG_RARELY(!done))
        mg_grid_leave_early(group, launch);
    else
        mg_pairs_wait_long(group, launch);
}

MG_FN void mg_team_finish(mg_thread_group group, const mg_launch *launch, bool done,
                          enum mg_kernel kernel)
{
    if (!MG_RARELY(!done))
        mg_grid_leave_early(group, launch);
    else
        mg_team_wait_long(group, launch, mg_node_coll_is_small(kernel));
}

MG_FN bool mg_pairs_begin(mg_thread_group group, const mg_launch *launch, bool layouts)
{
    mg_tasks_init(group);
    mg_await_stream(launch);
    for (uint32_t polls = 0;
         mg_pairs_advance(group, launch, mg_block_index(group), polls == 0, layouts) & MG_PENDING;
         mg_relax(polls++))
        if (polls == MG_QUICK_POLLS)
            return false;
    if (launch->head.flags & MG_LAUNCH_WAIT_FLAGS)
        mg_pairs_set_wait_flags(group, launch);
    return true;
}

MG_ENTRY(ll_pairs, mg_pairs_finish(group, launch, mg_ll_pairs_fast(group, launch, false)))
MG_ENTRY(ll_pairs_layout, mg_pairs_finish(group, launch, mg_ll_pairs_fast(group, launch, true)))
MG_ENTRY(mapped_aligned, mg_pairs_finish(group, launch, mg_mapped_pairs_fast(group, launch, true)))
MG_ENTRY(mapped_pairs, mg_pairs_finish(group, launch, mg_mapped_pairs_fast(group, launch, false)))
MG_ENTRY(pairs, mg_pairs_finish(group, launch, mg_pairs_begin(group, launch, false)))
MG_ENTRY(pairs_layout, mg_pairs_finish(group, launch, mg_pairs_begin(group, launch, true)))

MG_FN bool mg_team_begin(mg_thread_group group, const mg_launch *launch, enum mg_kernel kernel)
{
    const uint32_t block = mg_block_index(group);
    const unsigned found = kernel == MG_KERNEL_ONESHOT
                               ? mg_oneshot_advance(group, launch, block, true, MG_QUICK_POLLS)
                           : kernel == MG_KERNEL_DIRECT_READ
                               ? mg_direct_read_advance(group, launch, block, true, MG_QUICK_POLLS)
                               : mg_bulk_advance(group, launch, block, true, MG_QUICK_POLLS,
                                                 kernel == MG_KERNEL_BULK_ALIGNED);
    return !(found & MG_PENDING);
}

MG_FN void mg_team_run(mg_thread_group group, const mg_launch *launch, enum mg_kernel kernel)
{
    const bool resumes = kernel != MG_KERNEL_ONESHOT && launch->head.flags & MG_LAUNCH_RESUMES;
    mg_await_stream(launch);
    if (!resumes || launch->head.dev->grid.suspended)
        mg_team_finish(group, launch, !resumes && mg_team_begin(group, launch, kernel), kernel);
}

MG_ENTRY(tiny, mg_team_finish(group, launch, mg_tiny(group, launch), MG_KERNEL_TINY))
MG_ENTRY(oneshot, mg_team_run(group, launch, MG_KERNEL_ONESHOT))
MG_ENTRY(bulk_aligned, mg_team_run(group, launch, MG_KERNEL_BULK_ALIGNED))
MG_ENTRY(bulk, mg_team_run(group, launch, MG_KERNEL_BULK))
MG_ENTRY(direct_read, mg_team_run(group, launch, MG_KERNEL_DIRECT_READ))

/* A led launch, of which a fast path has posted the steps before `first`. */
MG_FN void mg_general_from(mg_thread_group group, const mg_launch *launch, uint32_t first,
                           unsigned mode)
{
    const mg_launch_head *head = &launch->head;
    const bool leads = mg_block_index(group) == 0;
    if (mg_thread(group) == 0)
        mg_shared(group)->task_count = 0;
    const bool failed = mg_has_failed(launch);
    const uint64_t held = mg_lock_take(group, launch);
    if (mg_stops_for_failure(group, launch, failed))
        return;
    const bool complete = leads && mg_post_steps(group, launch, first, held) && head->blocks == 1 &&
                          head->posts == head->count && first < head->posts;
    if (complete || !(head->flags & MG_LAUNCH_WAITS)) {
        mg_leader_leave(group, launch, held);
        return;
    }
    if (head->flags & MG_LAUNCH_PAIRS)
        mg_pairs_advance_cold(group, launch, mg_block_index(group),
                              !(head->flags & MG_LAUNCH_RESUMES));
    if (leads)
        mg_lead(group, launch, mode, held);
    else
        mg_help(group, launch, MG_LED);
}

MG_COLD_OR_INLINE void mg_general_cold(mg_thread_group group, const mg_launch *launch,
                                       uint32_t first)
{
    mg_general_from(group, launch, first, MG_LED);
}

MG_FN void mg_run_general(mg_thread_group group, const mg_launch *launch)
{
    const bool resumes = launch->head.flags & MG_LAUNCH_RESUMES;
    mg_await_stream(launch);
    if (!resumes || launch->head.dev->grid.suspended)
        mg_general_from(group, launch, resumes ? launch->head.posts : 0, MG_LED);
}

MG_FN void mg_general_with(mg_thread_group group, const mg_launch *launch, bool stats)
{
    /* A queue that has failed posts nothing, so there would be no transfer to count. */
    const bool counts =
        stats && mg_block_index(group) == 0 && !mg_any(group, mg_has_failed(launch));
    mg_general_from(group, launch, 0, MG_LED | (stats ? MG_WITH_STATS : 0));
    if (counts)
        mg_traffic_count(group, launch);
}

MG_FN void mg_run_general_stats(mg_thread_group group, const mg_launch *launch)
{
    mg_await_stream(launch);
    mg_general_with(group, launch, true);
}

MG_FN void mg_run_counted(mg_thread_group group, const mg_launch *argument)
{
    const mg_launch *launch = mg_counted_resolve(group, argument);
    if (launch && launch->head.kernel == MG_KERNEL_BATCH)
        mg_run_batch(group, launch);
    else if (launch)
        mg_general_with(group, launch, launch->head.kernel == MG_KERNEL_GENERAL_STATS);
}

/* A step at a constant place is read without loads, which makes a receive 0.1 us faster. */
MG_FN void mg_eager_steps(mg_thread_group group, const mg_launch *launch, enum mg_kernel kernel)
{
    const mg_step *steps = launch->steps;
    const bool sends = steps[0].role != MG_RECV;
    mg_await_stream(launch);
    uint32_t done =
        (sends ? mg_eager_fast_send(group, launch, &steps[0], kernel)
               : mg_eager_fast_receive(group, launch, &steps[0], kernel)) == MG_COMPLETE;
    if (done && launch->head.count == 2)
        done += mg_eager_fast_receive(group, launch, &steps[1], kernel) == MG_COMPLETE;
    if (MG_RARELY(done < launch->head.count))
        mg_general_cold(group, launch, done);
}

MG_ENTRY(eager_small, mg_eager_steps(group, launch, MG_KERNEL_EAGER_SMALL))
MG_ENTRY(eager, mg_eager_steps(group, launch, MG_KERNEL_EAGER))
MG_ENTRY(eager_counted, mg_eager_steps(group, launch, MG_KERNEL_EAGER_COUNTED))

MG_FN void mg_run_rndv(mg_thread_group group, const mg_launch *launch)
{
    const mg_step *step = &launch->steps[0];
    const bool leads = mg_block_index(group) == 0;
    mg_tasks_init(group);
    mg_await_stream(launch);
    const enum mg_outcome outcome = !leads ? MG_IN_RNDV
                                    : step->role == MG_RECV
                                        ? mg_eager_fast_receive(group, launch, step, MG_KERNEL_RNDV)
                                        : mg_eager_fast_send(group, launch, step, MG_KERNEL_RNDV);
    const bool is_mapped = step->role != MG_RECV && step->post.mapped;
    const bool done = outcome != MG_IN_RNDV ? outcome == MG_COMPLETE
                      : is_mapped           ? mg_rndv_fast_await_fin(group, launch, step)
                                            : mg_rndv_fast_move(group, launch, step) &&
                                        (!leads || mg_rndv_fast_finish(group, launch, step));
    if (MG_RARELY(!done)) {
        mg_general_cold(group, launch, outcome != MG_DECLINED);
        return;
    }
    if (leads)
        mg_grid_dismiss(group, launch);
    mg_grid_leave(group, launch, false);
}

MG_FN void mg_run_halo_merge(mg_thread_group group, const mg_launch *launch)
{
    const mg_merge merge = *launch->head.merges;
    mg_await_stream(launch);
    if (!mg_has_failed(launch))
        mg_merge_numbers(&launch->head, merge, launch->fields,
                         (uint64_t)mg_block_index(group) * mg_threads(group) + mg_thread(group),
                         (uint64_t)launch->head.blocks * mg_threads(group));
}

MG_FN void mg_run_ready_check(mg_thread_group group, const mg_launch *launch)
{
    mg_await_stream(launch);
    if (mg_thread(group) != 0 || mg_has_failed(launch))
        return;
    for (uint32_t i = 0; i < launch->head.count; i++)
        mg_check_start(launch, &launch->steps[i]);
}

/* Adds 1 through its step's doorbell, which the transport tries before it relies on any. */
MG_ENTRY(doorbell, if (mg_thread(group) == 0) mg_store_release(launch->steps[0].pair.doorbell, 1))
