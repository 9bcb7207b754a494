/* The background kernel advances direct calls while no kernel of the queue's stream does. It runs
 * in a side stream, in no order with the queue's later kernels, and waits for nobody: it ends when
 * nothing has moved for the launch's linger_us.
 *
 * Behind a large start it moves the message while the program's kernels run. As a last resort the
 * service thread launches it too (core/p2p/background.h), perhaps with deferred starts to post. */
#pragma once

#include "kernel/progress.h"

/* Returns the lock's word if the thread has got the lock, or else MG_LOCK_STREAM. */
MG_FN uint64_t mg_background_try_lock(const mg_launch *launch)
{
    uint64_t *lock = &launch->head.dev->head.lock;
    if (mg_load_relaxed(lock) & (MG_LOCK_STREAM | MG_LOCK_BACKGROUND))
        return MG_LOCK_STREAM;
    const uint64_t word = mg_fetch_or_acquire(lock, MG_LOCK_BACKGROUND);
    if (word & MG_LOCK_BACKGROUND)
        return MG_LOCK_STREAM;
    /* While a deferred start is due, the stream's next kernel with direct calls is the one that has
     * it, and that locks. */
    if (!(word & MG_LOCK_STREAM) &&
        (word & MG_LOCK_OPEN || word >> MG_LOCK_BITS < launch->head.serial))
        return word;
    mg_and_relaxed(lock, ~(uint64_t)MG_LOCK_BACKGROUND);
    return MG_LOCK_STREAM;
}

/* Returns MG_PENDING if it has had the lock, and MG_MOVED with it. */
MG_FN unsigned mg_background_pass(mg_thread_group group, const mg_launch *launch)
{
    const mg_launch_head *head = &launch->head;
    mg_device_state *dev = head->dev;
    const uint64_t held =
        mg_broadcast(group, mg_thread(group) ? 0 : mg_background_try_lock(launch));
    const uint64_t own =
        head->count ? head->serial + 1 - launch->steps[head->count - 1].post.behind : 0;
    if (held & MG_LOCK_STREAM) {
        if (own && mg_thread(group) == 0)
            mg_store_relaxed(&dev->refused_serial, own);
        return 0;
    }
    if (mg_thread(group) == 0)
        mg_net_find_channels(dev);
    mg_post_steps(group, launch, 0, held);
    const uint64_t posted = mg_max(own, held >> MG_LOCK_BITS);
    /* Receives that are still deferred may be waiting for any message. */
    const unsigned fifos = mg_fifos_advance(
        group, dev, posted < head->serial ? MG_STORE_AND_GROW : MG_LEAVE_UNEXPECTED);
    const unsigned pipelines = fifos & MG_PENDING ? mg_rndv_advance_cold(group, dev, 0, 1) : 0;
    const unsigned moved = (fifos | pipelines | mg_gets_schedule(group, dev)) & MG_MOVED;
    const bool open = mg_calls_are_open(group, launch, MG_LOCK_OPEN);
    if (mg_thread(group) == 0) {
        if (posted != held >> MG_LOCK_BITS)
            mg_store_relaxed(&dev->head.report->posted, posted);
        if (moved && open)
            mg_store_relaxed(&dev->head.report->open, mg_now());
        mg_lock_update(dev, held, posted, open);
        mg_fence_device();
        mg_and_relaxed(&dev->head.lock, ~(uint64_t)MG_LOCK_BACKGROUND);
    }
    return MG_PENDING | moved;
}

MG_FN void mg_run_background(mg_thread_group group, const mg_launch *launch)
{
    mg_tasks_init(group);
    mg_await_stream(launch);
    uint64_t moved_at = mg_now();
    for (uint32_t polls = 0; !mg_any(group, mg_has_failed(launch)); mg_relax(polls++)) {
        unsigned found = mg_block_index(group) == 0 ? mg_background_pass(group, launch) : 0;
        found |= mg_gets_advance(group, launch);
        const uint64_t now = mg_now();
        if (found & MG_MOVED) {
            moved_at = now;
            polls = 0;
        }
        const bool ends = mg_thread(group) == 0 && !(found & MG_MOVED) &&
                          (now - moved_at > mg_linger_ns(&launch->head) ||
                           (!found && mg_lock_is_clear(launch->head.dev)));
        if (mg_any(group, ends))
            return;
    }
}
