/* The progress engine: what the leader and its helpers do in a long wait, for steps and for node
 * collectives alike. The leader advances all of the queue's direct calls meanwhile, because a peer
 * may need one of them before it can get to the call that this launch waits for. */
#pragma once

#include "kernel/abi/kernels.h"
#include "kernel/coll/node_coll.h"
#include "kernel/grid.h"
#include "kernel/p2p/eager.h"
#include "kernel/p2p/lock.h"
#include "kernel/persistent/pair.h"
#include "kernel/stats.h"

enum { MG_PASSES_PER_ADOPTION = 32 };
/* A batch needs an empty store. So for this many passes, the leader of one leaves the next batch's
 * messages in their FIFOs. */
enum { MG_PASSES_WITHOUT_STORE = 64 };
/* A receive fails after this long behind messages that the store cannot take. A wildcard's message
 * may yet come from another rank. */
#define MG_STORE_WAIT_NS UINT64_C(1000000000)
#define MG_WILDCARD_STORE_WAIT_NS (60 * MG_STORE_WAIT_NS)

/* Constants that say what kind of launch a block is in. */
enum mg_progress_mode {
    MG_FOR_TEAM = 1, /* a node collective, and not steps */
    MG_LED = 2,      /* the helpers move their slices of the rendezvous pipelines */
    MG_WITH_STATS = 4,
    MG_NEVER_BULK = 8, /* the node collective is known to be a small one */
};

typedef struct mg_progress {
    mg_waiter waiter;
    unsigned mode;
    /* Only for the leader. */
    bool alone, adopts, dismissed, suspends;
    bool in_rndv; /* some channel has a rendezvous under way */
    uint32_t passes;
    uint64_t timed_at;
} mg_progress;

/* The paths that are not urgent share one copy of each of these two. */
MG_COLD_OR_INLINE unsigned mg_pairs_advance_cold(mg_thread_group group, const mg_launch *launch,
                                                 uint32_t block, bool first_pass)
{
    return mg_pairs_advance(group, launch, block, first_pass, true);
}

MG_COLD_OR_INLINE unsigned mg_rndv_advance_cold(mg_thread_group group, mg_device_state *dev,
                                                uint32_t first, uint32_t stride)
{
    return mg_rndv_advance(group, dev, first, stride);
}

MG_FN bool mg_launch_has_slices(const mg_launch *launch, unsigned mode)
{
    return mode & MG_FOR_TEAM || launch->head.flags & MG_LAUNCH_PAIRS;
}

/* One pass over the slices that a block has of the launch's pairs or of its collective. */
MG_FN unsigned mg_block_advance(mg_thread_group group, const mg_launch *launch, uint32_t block,
                                unsigned mode)
{
    if (mode & MG_FOR_TEAM)
        return mg_node_coll_advance(group, launch, block, mode & MG_NEVER_BULK);
    return mg_launch_has_slices(launch, mode) ? mg_pairs_advance_cold(group, launch, block, false)
                                              : 0;
}

MG_FN unsigned mg_left_blocks_advance(mg_thread_group group, const mg_launch *launch, unsigned mode,
                                      bool in_rndv)
{
    unsigned found = 0;
    MG_ROLLED
    for (uint32_t block = 0; block < launch->head.blocks; block++) {
        if (!mg_has_block(mg_shared(group)->left_blocks, block))
            continue;
        found |= mg_block_advance(group, launch, block, mode);
        if (found & MG_MOVED && launch->head.flags & MG_LAUNCH_SUSPENDS)
            break;
        if (mode & MG_LED && in_rndv)
            found |= mg_rndv_advance_cold(group, launch->head.dev, block, launch->head.blocks);
    }
    return found;
}

MG_FN bool mg_transfers_pending(mg_thread_group group, const mg_launch *launch)
{
    bool pending = false;
    for (uint32_t i = mg_thread(group); i < launch->head.count; i += mg_threads(group)) {
        const mg_step *step = &launch->steps[i];
        if (!launch->head.plan && mg_step_awaits_transfer(step) &&
            mg_step_transfer(launch, step)->pending)
            pending |= step->role == MG_RECV || !step->post.mapped ||
                       !mg_take_fin(launch->head.dev, step->post.transfer);
    }
    return mg_any(group, pending);
}

/* For a leader that has found work for the helpers that have left. It waits for the others to leave
 * too, since they may be in the middle of their slices. */
MG_FN unsigned mg_leader_suspend(mg_thread_group group, mg_progress *self)
{
    const mg_launch *launch = self->waiter.launch;
    if (self->mode & MG_LED && !self->dismissed)
        mg_grid_dismiss(group, launch);
    self->dismissed = self->suspends = true;
    return mg_grid_adopt(group, launch) ? 0 : MG_PENDING | MG_MOVED;
}

MG_FN unsigned mg_leader_pass(mg_thread_group group, mg_waiter *waiter)
{
    mg_progress *self = (mg_progress *)waiter;
    const mg_launch *launch = waiter->launch;
    const bool team = self->mode & MG_FOR_TEAM, led = self->mode & MG_LED;
    if (MG_RARELY(self->suspends))
        return mg_leader_suspend(group, self);
    if (self->mode & MG_WITH_STATS)
        self->timed_at = mg_traffic_time(group, launch, self->timed_at);
    unsigned found = mg_block_advance(group, launch, mg_block_index(group), self->mode);
    const bool own_done = (team || !mg_transfers_pending(group, launch)) && !(found & MG_PENDING);
    if (led && own_done && !self->dismissed)
        mg_grid_dismiss(group, launch);
    self->dismissed |= own_done;
    if (own_done && !mg_launch_has_slices(launch, self->mode))
        return 0;

    self->passes++;
    if (!self->alone && (own_done || self->passes % MG_PASSES_PER_ADOPTION == 0)) {
        self->alone = mg_grid_adopt(group, launch);
        for (uint32_t i = 0; i < MG_MAX_BLOCKS / 64; i++)
            self->adopts |= mg_shared(group)->left_blocks[i] != 0;
    }
    mg_device_state *dev = launch->head.dev;
    const bool only_watches = self->adopts && launch->head.flags & MG_LAUNCH_SUSPENDS;
    if (only_watches) {
        if (own_done || found & MG_MOVED || (!team && (self->in_rndv || dev->head.has_gets)) ||
            mg_left_blocks_advance(group, launch, self->mode, false) & MG_MOVED)
            return mg_leader_suspend(group, self);
    } else if (self->adopts) {
        found |= mg_left_blocks_advance(group, launch, self->mode, self->in_rndv);
    }
    if (own_done && !(found & MG_PENDING)) {
        if (self->alone)
            return 0;
        /* The helpers' slices of a collective may go on moving for longer than the timeout. */
        if (team)
            waiter->since = 0;
    }

    const bool spares_store =
        launch->head.kernel == MG_KERNEL_BATCH && self->passes <= MG_PASSES_WITHOUT_STORE;
    unsigned large =
        self->in_rndv ? mg_rndv_advance(group, dev, 0, led ? launch->head.blocks : 1) : 0;
    const unsigned fifos =
        mg_fifos_advance(group, dev, spares_store ? MG_LEAVE_UNEXPECTED : MG_STORE_UNEXPECTED);
    self->in_rndv = fifos & MG_PENDING;
    large |= mg_gets_schedule(group, dev);
    if (dev->head.has_gets && (team || !only_watches))
        large |= mg_gets_advance(group, launch);
    return MG_PENDING | found | (team ? 0 : large) |
           ((large | fifos) & MG_MOVED ? (unsigned)MG_BUSY : 0);
}

/* A stream that waits for a wait flag takes no direct messages, and this step needs it to. */
MG_FN void mg_wake_peer_stream(const mg_launch *launch, const mg_step *step)
{
    if (step->role == MG_RECV && !mg_step_transfer(launch, step)->length)
        return;
    uint64_t *wait_flags =
        mg_channel_at(launch->head.dev, (uint32_t)mg_step_channel(launch, step))->wait_flags_out;
    for (uint64_t i = 0, used = wait_flags ? mg_load_relaxed(&wait_flags[MG_WAIT_FLAGS]) : 0;
         i < used; i++)
        mg_store_relaxed(&wait_flags[i], MG_WAIT_FLAG_SET);
}

MG_FN mg_wait_record mg_step_record(const mg_launch *launch, mg_awaited awaited)
{
    const mg_step *step = &mg_launch_steps(launch)[awaited.index];
    return step->route == MG_ROUTE_DIRECT ? mg_transfer_record(launch, step) : mg_pair_record(step);
}

/* Whether a receive's message may lie behind one that the store cannot take. */
MG_FN bool mg_receive_is_cut_off(const mg_launch *launch, const mg_step *step)
{
    mg_device_state *dev = launch->head.dev;
    mg_ll_msg header;
    if (!dev->store.is_at_limit || step->role != MG_RECV || mg_step_transfer(launch, step)->length)
        return false;
    return step->peer == MG_ANY || (step->channel < mg_count_channels(dev) &&
                                    mg_fifo_peek(mg_channel_at(dev, step->channel), &header));
}

/* The leader waits for the direct calls that are pending, and for the slices of these blocks. */
MG_COLD enum mg_wait_result mg_steps_report(const mg_launch *launch, const uint64_t *blocks,
                                            uint64_t waited_ns)
{
    mg_awaited awaited = {0, 0, false, false};
    for (uint32_t i = 0; i < launch->head.count; i++) {
        const mg_step *step = &mg_launch_steps(launch)[i];
        const bool direct = step->route == MG_ROUTE_DIRECT;
        if (direct ? !mg_step_awaits_transfer(step) || !mg_step_transfer(launch, step)->pending
                   : !mg_pair_is_pending(launch, step, blocks))
            continue;
        mg_awaited_note(&awaited, i, mg_step_peer_has_failed(launch, step));
        if (direct)
            mg_wake_peer_stream(launch, step);
        if (direct &&
            waited_ns > (step->peer == MG_ANY ? MG_WILDCARD_STORE_WAIT_NS : MG_STORE_WAIT_NS) &&
            mg_receive_is_cut_off(launch, step)) {
            const mg_wait_record record = mg_transfer_record(launch, step);
            mg_fail(launch, &record, MG_FAULT_STORE_FULL);
        }
    }
    return mg_wait_report(launch, awaited, mg_step_record, waited_ns);
}

MG_FN enum mg_wait_result mg_leader_check(mg_thread_group group, const mg_waiter *waiter,
                                          uint64_t waited_ns)
{
    const mg_launch *launch = waiter->launch;
    const uint32_t own = mg_block_index(group);
    uint64_t *blocks = mg_shared(group)->own_blocks;
    for (uint32_t i = 0; i < MG_MAX_BLOCKS / 64; i++)
        blocks[i] = mg_shared(group)->left_blocks[i] | (uint64_t)(own / 64 == i) << own % 64;
    mg_net_find_channels(launch->head.dev);
    if (!(((const mg_progress *)waiter)->mode & MG_LED))
        mg_lock_yield(launch->head.dev);
    return ((const mg_progress *)waiter)->mode & MG_FOR_TEAM
               ? mg_node_coll_report(launch, blocks, waited_ns)
               : mg_steps_report(launch, blocks, waited_ns);
}

/* For a block that has the lock. Returns whether any of its threads has seen the queue fail. */
MG_FN bool mg_stops_for_failure(mg_thread_group group, const mg_launch *launch, bool failed)
{
    failed = mg_any(group, failed);
    if (MG_RARELY(failed) && mg_block_index(group) == 0)
        mg_gets_cancel(group, launch->head.dev);
    return failed;
}

/* `held` is from mg_lock_take. */
MG_FN void mg_leader_leave(mg_thread_group group, const mg_launch *launch, uint64_t held)
{
    const bool open = mg_calls_are_open(group, launch, held);
    if (mg_thread(group) == 0)
        mg_lock_update(launch->head.dev, held, launch->head.serial, open);
    mg_grid_leave(group, launch, false);
}

/* The leader waits for the whole launch. */
MG_FN void mg_lead(mg_thread_group group, const mg_launch *launch, unsigned mode, uint64_t held)
{
    /* A send that has found an early CTS has data to move at once. */
    const bool in_rndv = launch->head.posts && launch->steps[0].internode;
    mg_progress self = {{launch, 0}, mode, launch->head.blocks == 1, false, false, false, in_rndv,
                        0,           0};
    if (mg_thread(group) == 0)
        memset(mg_shared(group)->left_blocks, 0, sizeof mg_shared(group)->left_blocks);
    if (mg_wait(group, &self.waiter, mg_leader_pass, mg_leader_check) == MG_WAIT_FAIL) {
        mg_gets_cancel(group, launch->head.dev);
        return;
    }
    if (!(mode & MG_LED))
        held = mg_broadcast(group, mg_load_relaxed(&launch->head.dev->head.lock));
    if (self.suspends && mg_thread(group) == 0)
        launch->head.dev->grid.suspended = true;
    if (!self.suspends && !(mode & MG_FOR_TEAM))
        mg_report_statuses(group, launch);
    mg_leader_leave(group, launch, held);
}

MG_FN unsigned mg_helper_pass(mg_thread_group group, mg_waiter *waiter)
{
    const mg_launch *launch = waiter->launch;
    const unsigned mode = ((mg_progress *)waiter)->mode;
    if (!(mode & MG_LED))
        return mg_block_advance(group, launch, mg_block_index(group), mode);
    mg_device_state *dev = launch->head.dev;
    const bool needed = mg_thread(group) == 0 && mg_load_relaxed32(&dev->grid.gone) < MG_DISMISSED;
    unsigned found = mg_block_advance(group, launch, mg_block_index(group), mode);
    found |= mg_rndv_advance(group, dev, mg_block_index(group), launch->head.blocks);
    found |= mg_gets_advance(group, launch);
    return mg_any(group, needed) ? found | MG_PENDING : found;
}

MG_FN enum mg_wait_result mg_helper_check(mg_thread_group group, const mg_waiter *waiter,
                                          uint64_t waited_ns)
{
    const mg_launch_head *head = &waiter->launch->head;
    (void)group;
    if (!(head->flags & MG_LAUNCH_LED) && !mg_exchange_relaxed(&head->dev->grid.has_leader, 1))
        return MG_WAIT_LEAD;
    return waited_ns > mg_linger_ns(head) || head->flags & MG_LAUNCH_SUSPENDS ? MG_WAIT_LEAVE
                                                                              : MG_WAIT_CONTINUE;
}

/* Any other block waits for its own slices. Returns whether it has become the leader. */
MG_FN bool mg_help(mg_thread_group group, const mg_launch *launch, unsigned mode)
{
    mg_progress self = {{launch, 0}, mode, false, false, false, false, false, 0, 0};
    const enum mg_wait_result result =
        mg_wait(group, &self.waiter, mg_helper_pass, mg_helper_check);
    /* The leader may still need this block's slices of the pipelines, and so may a background
     * kernel. */
    if (result == MG_WAIT_DONE || result == MG_WAIT_LEAVE)
        mg_grid_leave(
            group, launch,
            result == MG_WAIT_LEAVE ||
                (mode & MG_LED && (launch->head.flags & (MG_LAUNCH_PAIRS | MG_LAUNCH_OPENS) ||
                                   mg_load_relaxed(&launch->head.dev->head.lock) & MG_LOCK_OPEN)));
    return result == MG_WAIT_LEAD;
}

/* For a block of a launch that is not led, when its quick polls have been in vain. */
MG_FN void mg_wait_long(mg_thread_group group, const mg_launch *launch, unsigned mode)
{
    mg_tasks_init(group);
    if (!mg_any(group, mg_has_failed(launch)) &&
        (launch->head.blocks == 1 || mg_help(group, launch, mode)))
        mg_lead(group, launch, mode, mg_lock_take(group, launch));
}

MG_COLD_OR_INLINE void mg_pairs_wait_long(mg_thread_group group, const mg_launch *launch)
{
    mg_wait_long(group, launch, 0);
}

/* A kernel that has its own copy of this leaves out the bulk collectives, and their calls. */
MG_COLD_OR_INLINE void mg_team_wait_long(mg_thread_group group, const mg_launch *launch,
                                         bool is_small)
{
    mg_wait_long(group, launch, MG_FOR_TEAM | (MG_INLINES_COLD && is_small ? MG_NEVER_BULK : 0));
}

/* The leader posts the launch's direct calls from this one on. Returns whether all are complete. */
MG_FN bool mg_post_steps(mg_thread_group group, const mg_launch *launch, uint32_t first,
                         uint64_t held)
{
    bool complete = true;
    for (const mg_step *step = launch->steps + first; step < launch->steps + launch->head.posts;
         step++) {
        if (mg_step_is_posted(launch, step, held)) {
            complete = false;
        } else if (step->role == MG_RECV) {
            mg_post_receive(group, launch->head.dev, step);
            complete = false;
        } else {
            complete &= mg_post_send(group, launch->head.dev, step);
        }
    }
    return complete;
}
