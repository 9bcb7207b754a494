/* Which channels a kernel may use. The host connects inter-node channels while kernels run, so a
 * kernel reads a channel's constants only after it has seen the count that covers it. */
#pragma once

#include "kernel/arch/arch.h"

MG_FN uint32_t mg_count_channels(const mg_device_state *dev)
{
    return dev->head.local_channels + (uint32_t)mg_load_acquire(&dev->head.net_channels);
}

/* The same number for all threads of the group. */
MG_FN uint32_t mg_group_channels(mg_thread_group group, const mg_device_state *dev)
{
    if (!dev->head.has_net_channels)
        return dev->head.local_channels;
    return (uint32_t)mg_broadcast(group, mg_thread(group) == 0 ? mg_count_channels(dev) : 0);
}

/* One thread of the leader takes over the host's count. That reads host memory, so polls leave it
 * out. */
MG_FN void mg_net_find_channels(mg_device_state *dev)
{
    if (dev->head.has_net_channels)
        mg_store_release(&dev->head.net_channels, mg_load_acquire(&dev->head.net->channels));
}

/* The same, if the direct call that is being posted may need a new channel. */
MG_FN void mg_net_find_channel(mg_device_state *dev, const mg_step *step)
{
    if (MG_RARELY(step->peer == MG_ANY ||
                  (step->internode && step->channel >= mg_count_channels(dev))))
        mg_net_find_channels(dev);
}
