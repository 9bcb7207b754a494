/* One operation, as each of its blocks runs it. */
#ifndef MG_KERNEL_RUN_H
#define MG_KERNEL_RUN_H

#include "kernel/coll/node_coll.h"
#include "kernel/coll/reduce_local.h"
#include "kernel/grid.h"
#include "kernel/p2p/eager_counted.h"
#include "kernel/p2p/eager_fast.h"
#include "kernel/persistent/copy_engine.h"
#include "kernel/persistent/halo_merge.h"
#include "kernel/persistent/pair_fast.h"
#include "kernel/persistent/ready_check.h"
#include "kernel/stats.h"

enum { MG_PASSES_PER_SURVEY = 32 };

/* The paths that are not urgent share one copy of the code. */
MG_COLD unsigned mg_pairs_advance_cold(mg_thread_group group, const mg_launch *launch,
                                       uint32_t block, bool first_pass)
{
    return mg_pairs_advance(group, launch, block, first_pass, true);
}

MG_FN bool mg_transfers_pending(mg_thread_group group, const mg_launch *launch)
{
    bool pending = false;
    for (uint32_t i = mg_thread(group); i < launch->head.count; i += mg_threads(group))
        if (!launch->head.plan && launch->steps[i].route == MG_ROUTE_DIRECT)
            pending |= mg_step_transfer(launch, &launch->steps[i])->pending != 0;
    return mg_any(group, pending);
}

MG_COLD unsigned mg_left_blocks_advance(mg_thread_group group, const mg_launch *launch,
                                        bool pipelines)
{
    unsigned found = 0;
    for (uint32_t block = 0; block < launch->head.blocks; block++) {
        if (!(mg_shared(group)->left_blocks[block / 64] >> block % 64 & 1))
            continue;
        if (launch->head.flags & MG_LAUNCH_PAIRS)
            found |= mg_pairs_advance_cold(group, launch, block, false);
        if (pipelines)
            found |= mg_rndv_advance(group, launch->head.dev, block, launch->head.blocks);
    }
    return found;
}

/* The leader waits for the whole operation, and meanwhile advances all of the queue's direct calls.
 * In a `led` operation the other blocks serve their share of the pipes. `timed` is a constant. */
MG_FN void mg_lead(mg_thread_group group, const mg_launch *launch, bool led, bool timed)
{
    mg_device_state *dev = launch->head.dev;
    const bool pairs = launch->head.flags & MG_LAUNCH_PAIRS, has_helpers = launch->head.blocks > 1;
    bool alone = !has_helpers, adopts = false, dismissed = !led;
    bool large =
        launch->head.posts && launch->steps[0].internode; /* an invited send has work at once */
    mg_backoff backoff = {0, 0};
    if (mg_thread(group) == 0)
        memset(mg_shared(group)->left_blocks, 0, sizeof mg_shared(group)->left_blocks);
    uint64_t timed_at = 0;

    for (uint32_t pass = 1;; pass++) {
        if (timed)
            timed_at = mg_traffic_time(group, launch, timed_at);
        unsigned found =
            pairs ? mg_pairs_advance_cold(group, launch, mg_block_index(group), false) : 0;
        const bool own_done = !mg_transfers_pending(group, launch) && !(found & MG_PENDING);
        if (own_done && !dismissed)
            mg_grid_dismiss(group, launch);
        dismissed |= own_done;
        if (own_done && !pairs)
            break;

        if (!alone && (own_done || pass % MG_PASSES_PER_SURVEY == 0)) {
            alone = mg_grid_adopt(group, launch);
            for (uint32_t i = 0; i < MG_MAX_BLOCKS / 64; i++)
                adopts |= mg_shared(group)->left_blocks[i] != 0;
        }
        if (adopts)
            found |= mg_left_blocks_advance(group, launch, led && large);
        if (own_done && alone && !(found & MG_PENDING))
            break;

        if (large)
            found |= mg_rndv_advance(group, dev, 0, led ? launch->head.blocks : 1);
        const unsigned fifos = mg_fifos_advance(group, dev);
        large = fifos & MG_PENDING;

        if (found & MG_MOVED)
            backoff.since = 0;
        if ((found | fifos) & MG_MOVED)
            backoff.polls %= MG_POLLS_PER_CLOCK_READ;
        if (mg_grid_idle(group, launch, &backoff, true) == MG_WAIT_FAIL)
            return;
    }
    mg_report_statuses(group, launch);
    mg_grid_leave(group, launch, false);
}

/* Any other block. Returns whether it has become the leader. */
MG_FN bool mg_help(mg_thread_group group, const mg_launch *launch, bool led)
{
    mg_device_state *dev = launch->head.dev;
    const bool pairs = launch->head.flags & MG_LAUNCH_PAIRS;
    mg_backoff backoff = {0, 0};
    for (;;) {
        const bool needed =
            led && mg_thread(group) == 0 && mg_load_relaxed32(&dev->grid.gone) < MG_DISMISSED;
        unsigned found =
            pairs ? mg_pairs_advance_cold(group, launch, mg_block_index(group), false) : 0;
        if (led)
            found |= mg_rndv_advance(group, dev, mg_block_index(group), launch->head.blocks);
        if (!mg_any(group, needed) && !(found & MG_PENDING)) {
            /* A leader that still waits for other seats' pairs needs this seat's pipes. */
            mg_grid_leave(group, launch, led && pairs);
            return false;
        }
        if (found & MG_MOVED) {
            backoff.since = 0;
            backoff.polls = 0;
            continue;
        }
        const enum mg_wait_result result = mg_grid_idle(group, launch, &backoff, false);
        if (result == MG_WAIT_LEAVE)
            mg_grid_leave(group, launch, true);
        if (result != MG_WAIT_CONTINUE)
            return result == MG_WAIT_LEAD;
    }
}

/* For a block of an operation without a leader, when its peer has not answered quickly. */
MG_COLD void mg_wait_long(mg_thread_group group, const mg_launch *launch)
{
    mg_tasks_init(group);
    if (mg_any(group, mg_load_relaxed(&launch->head.dev->head.failed)))
        return;
    if (launch->head.blocks == 1 || mg_help(group, launch, false))
        mg_lead(group, launch, false, false);
}

MG_FN void mg_run_pair_fast(mg_thread_group group, const mg_launch *launch, enum mg_kernel kernel)
{
    if (MG_RARELY(!mg_pair_fast(group, launch, kernel)))
        mg_wait_long(group, launch);
    else
        mg_grid_leave_early(group, launch);
}

MG_FN void mg_run_pairs(mg_thread_group group, const mg_launch *launch, bool layouts)
{
    mg_tasks_init(group);
    mg_await_stream(launch);
    for (uint32_t polls = 0;
         mg_pairs_advance(group, launch, mg_block_index(group), polls == 0, layouts) & MG_PENDING;
         polls++) {
        if (polls == MG_QUICK_POLLS) {
            mg_wait_long(group, launch);
            return;
        }
        mg_relax(polls);
    }
    if (launch->head.flags & MG_LAUNCH_WAIT_FLAGS)
        mg_pairs_set_wait_flags(group, launch);
    mg_grid_leave_early(group, launch);
}

/* The steps before `first` have been posted the short way. */
MG_FN void mg_run_led_from(mg_thread_group group, const mg_launch *launch, uint32_t first,
                           bool timed)
{
    mg_device_state *dev = launch->head.dev;
    const bool leads = mg_block_index(group) == 0;
    if (mg_thread(group) == 0)
        mg_shared(group)->task_count = 0;
    if (mg_any(group, mg_load_relaxed(&dev->head.failed)))
        return;

    bool complete = launch->head.blocks == 1 && launch->head.posts == launch->head.count &&
                    first < launch->head.posts;
    for (uint32_t i = first; leads && i < launch->head.posts; i++) {
        if (launch->steps[i].role == MG_RECV) {
            mg_post_receive(group, dev, &launch->steps[i]);
            complete = false;
        } else {
            complete &= mg_post_send(group, dev, &launch->steps[i]);
        }
    }
    if (complete || !(launch->head.flags & MG_LAUNCH_WAITS))
        return;
    if (launch->head.flags & MG_LAUNCH_PAIRS)
        mg_pairs_advance_cold(group, launch, mg_block_index(group), true);
    if (leads)
        mg_lead(group, launch, true, timed);
    else
        mg_help(group, launch, true);
}

MG_FN void mg_run_led(mg_thread_group group, const mg_launch *launch, bool timed)
{
    mg_await_stream(launch);
    /* In a queue that has failed nothing is posted, so there is no transfer to look at. */
    const bool counts = timed && mg_block_index(group) == 0 &&
                        !mg_any(group, mg_load_relaxed(&launch->head.dev->head.failed));
    mg_run_led_from(group, launch, 0, timed);
    if (counts)
        mg_traffic_count(group, launch);
}

MG_COLD void mg_run_led_cold(mg_thread_group group, const mg_launch *launch, uint32_t first)
{
    mg_run_led_from(group, launch, first, false);
}

/* The short kernel has a thread for each packet and no shape, which makes for much less code. */
MG_FN void mg_run_short(mg_thread_group group, const mg_launch *launch, enum mg_kernel kernel)
{
    const bool counted = kernel == MG_KERNEL_EAGER_COUNTED;
    const uint32_t depth = kernel == MG_KERNEL_EAGER_SMALL ? 1 : (uint32_t)MG_LL_DEPTH;
    const bool sends = launch->steps[0].role != MG_RECV, receives = launch->head.count > sends;
    const mg_step *send = &launch->steps[0], *receive = &launch->steps[sends];
    mg_await_stream(launch);
    uint32_t done = 0;
    if (sends)
        done += counted ? mg_counted_send(group, launch, send)
                        : mg_eager_fast_send(group, launch, send, depth, false) == MG_COMPLETE;
    if (receives && done == sends)
        done += counted
                    ? mg_counted_receive(group, launch, receive)
                    : mg_eager_fast_receive(group, launch, receive, depth, false) == MG_COMPLETE;
    if (MG_RARELY(done < launch->head.count))
        mg_run_led_cold(group, launch, done);
}

/* There is a block for each lane that the message can have, so one that has finished its own is not
 * needed again. */
MG_FN void mg_run_long(mg_thread_group group, const mg_launch *launch)
{
    const mg_step *step = &launch->steps[0];
    const bool leads = mg_block_index(group) == 0;
    mg_tasks_init(group);
    mg_await_stream(launch);
    const enum mg_outcome outcome =
        !leads                  ? MG_IN_RNDV
        : step->role == MG_RECV ? mg_eager_fast_receive(group, launch, step, MG_LL_DEPTH / 2, true)
                                : mg_eager_fast_send(group, launch, step, 1, true);
    if (MG_RARELY(
            outcome == MG_DECLINED ||
            (outcome == MG_IN_RNDV && !(mg_eager_fast_slice(group, launch, step) &&
                                        (!leads || mg_eager_fast_finish(group, launch, step)))))) {
        mg_run_led_cold(group, launch, outcome != MG_DECLINED);
        return;
    }
    if (leads)
        mg_grid_dismiss(group, launch);
    mg_grid_leave(group, launch, false);
}

MG_FN void mg_run(mg_thread_group group, const mg_launch *launch, enum mg_kernel kernel)
{
    if (kernel == MG_KERNEL_LL_PAIRS || kernel == MG_KERNEL_LL_PAIRS_LAYOUT ||
        kernel == MG_KERNEL_MAPPED_PAIRS)
        mg_run_pair_fast(group, launch, kernel);
    else if (kernel == MG_KERNEL_EAGER_SMALL || kernel == MG_KERNEL_EAGER ||
             kernel == MG_KERNEL_EAGER_COUNTED)
        mg_run_short(group, launch, kernel);
    else if (kernel == MG_KERNEL_RNDV)
        mg_run_long(group, launch);
    else if (kernel == MG_KERNEL_PAIRS || kernel == MG_KERNEL_PAIRS_LAYOUT)
        mg_run_pairs(group, launch, kernel == MG_KERNEL_PAIRS_LAYOUT);
    else if (kernel == MG_KERNEL_HALO_MERGE)
        mg_run_merge(group, launch);
    else if (kernel == MG_KERNEL_READY_CHECK)
        mg_run_check(group, launch);
    else if (kernel >= MG_KERNEL_ONESHOT && kernel <= MG_KERNEL_DIRECT_READ)
        mg_run_node_coll(group, launch, kernel);
    else if (kernel == MG_KERNEL_REDUCE_LOCAL)
        mg_run_combine(group, launch);
    else if (kernel == MG_KERNEL_COPY_ENGINE)
        mg_run_copy_engine(group, launch);
    else
        mg_run_led(group, launch, kernel == MG_KERNEL_GENERAL_STATS);
}

#endif
