/* The lock on the state of direct calls. Kernels of the queue's stream run one at a time, so they
 * need it only against a background kernel (kernel/background.h). That enters only while a direct
 * call is open or a deferred start is due, and holds the lock for one pass at a time.
 *
 * Every block of a led launch takes it, and in another launch the leader does. The last block to
 * leave gives it back (kernel/grid.h). The eager and rendezvous kernels only check that all its
 * bits are clear. */
#pragma once

#include "kernel/p2p/channels.h"

MG_FN uint64_t mg_lock_bits(uint64_t word)
{
    return word % (1U << MG_LOCK_BITS);
}

MG_FN bool mg_lock_is_clear(const mg_device_state *dev)
{
    return !mg_lock_bits(mg_load_relaxed(&dev->head.lock));
}

/* The service thread tries again within this time. */
#define MG_LONGEST_YIELD_NS UINT64_C(20000000)

/* One thread takes it for the stream, and returns its word. */
MG_FN uint64_t mg_lock_acquire(mg_device_state_head *head)
{
    uint64_t held = mg_fetch_or_acquire(&head->lock, MG_LOCK_STREAM);
    for (uint32_t polls = 0; MG_RARELY(held & MG_LOCK_BACKGROUND); mg_relax(polls++))
        held = mg_load_acquire(&head->lock);
    return held;
}

/* A graph's launch may have overtaken a deferred start that it needs. So in a long wait, one thread
 * of a leader without direct calls lets a background kernel post the starts that it has been
 * refused for. */
MG_COLD void mg_lock_yield(mg_device_state *dev)
{
    mg_device_state_head *head = &dev->head;
    const uint64_t refused = mg_load_relaxed(&dev->refused_serial), began = mg_now();
    if (mg_load_relaxed(&head->lock) >> MG_LOCK_BITS >= refused)
        return;
    mg_fence_device();
    mg_and_relaxed(&head->lock, ~(uint64_t)MG_LOCK_STREAM);
    for (uint32_t polls = 0; mg_load_relaxed(&head->lock) >> MG_LOCK_BITS < refused &&
                             mg_now() - began < MG_LONGEST_YIELD_NS;)
        mg_relax(polls++);
    mg_lock_acquire(head);
}

/* Returns the lock's word. It changes next in the leader's mg_lock_update or mg_lock_yield. */
MG_FN uint64_t mg_lock_take(mg_thread_group group, const mg_launch *launch)
{
    mg_device_state_head *head = &launch->head.dev->head;
    const uint64_t held = mg_broadcast(group, mg_thread(group) ? 0 : mg_lock_acquire(head));
    /* The host hears of it now, since the kernel's end would wait for the store. */
    if (launch->head.serial > held >> MG_LOCK_BITS && mg_block_index(group) == 0 &&
        mg_thread(group) == mg_threads(group) - 1)
        mg_store_relaxed(&head->report->posted, launch->head.serial);
    return held;
}

/* A deferred start may be in several launches. The first that runs posts it. */
MG_FN bool mg_step_is_posted(const mg_launch *launch, const mg_step *step, uint64_t held)
{
    return step->post.behind && launch->head.serial + 1 - step->post.behind <= held >> MG_LOCK_BITS;
}

/* This thread's vote on whether a send is stuck, or a matched receive is incomplete. */
MG_FN bool mg_transfers_need_work(mg_thread_group group, mg_device_state *dev)
{
    const uint32_t channels = mg_group_channels(group, dev);
    bool found = dev->head.has_gets;
    for (uint32_t i = mg_thread(group); i < channels; i += mg_threads(group)) {
        const mg_channel *channel = mg_channel_at(dev, i);
        found |= (channel->large | channel->outbox.head | channel->arriving) != 0;
    }
    return found;
}

MG_FN bool mg_calls_are_open(mg_thread_group group, const mg_launch *launch, uint64_t held)
{
    mg_device_state *dev = launch->head.dev;
    if (!(held & MG_LOCK_OPEN) && !(launch->head.flags & MG_LAUNCH_OPENS))
        return false;
    mg_sync(group);
    return mg_any(group, mg_transfers_need_work(group, dev) |
                             (dev->head.match_queues[MG_POSTED_RECEIVES].head != 0));
}

/* One thread of the holder says how it leaves the state. */
MG_FN void mg_lock_update(mg_device_state *dev, uint64_t held, uint64_t posted, bool open)
{
    const uint64_t before = held & ~(uint64_t)(MG_LOCK_STREAM | MG_LOCK_BACKGROUND);
    const uint64_t after =
        mg_max(posted, held >> MG_LOCK_BITS) << MG_LOCK_BITS | (open ? MG_LOCK_OPEN : 0);
    if ((before ^ after) & MG_LOCK_OPEN)
        mg_store_relaxed(&dev->head.report->open, open ? mg_now() : 0);
    if (open)
        mg_fence_device();
    if (before != after)
        mg_fetch_add_acquire(&dev->head.lock, after - before);
}
