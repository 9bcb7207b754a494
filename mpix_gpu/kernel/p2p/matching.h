/* The queues of posted receives and unexpected messages. One thread of the leader uses them. */
#pragma once

#include "kernel/p2p/match_index.h"

MG_FN void mg_list_append(mg_device_state *dev, mg_list *list, uint32_t index)
{
    dev->transfers[index].next = 0;
    if (list->head)
        dev->transfers[list->tail].next = index;
    else
        list->head = index;
    list->tail = index;
}

MG_FN uint32_t mg_list_pop(mg_device_state *dev, mg_list *list)
{
    uint32_t index = list->head;
    list->head = dev->transfers[index].next;
    return index;
}

MG_FN int32_t mg_step_source(const mg_step *step)
{
    return step->peer == MG_ANY ? (int32_t)MG_ANY : step->channel;
}

/* Removes and returns the oldest entry that matches, or 0. Only receives hold wildcards, so the one
 * comparison serves both queues. */
MG_FN uint32_t mg_match_queue_take(mg_device_state *dev, enum mg_match_queue which, int32_t channel,
                                   int32_t tag)
{
    mg_list *list = &dev->head.match_queues[which];
    uint32_t before = 0, passed = dev->head.last_indexed[which] ? (uint32_t)MG_SHORT_SEARCH : 0;
    for (uint32_t index = list->head; index; index = dev->transfers[index].next) {
        if (MG_RARELY(passed++ == MG_SHORT_SEARCH))
            return mg_index_match(dev, which, channel, tag);
        if (mg_transfer_matches(&dev->transfers[index], channel, tag)) {
            mg_list_unlink(dev, list, before, index);
            return index;
        }
        before = index;
    }
    return 0;
}

/* True if the queue has at most MG_MAX_STEPS entries, and none can match this channel. */
MG_FN bool mg_match_queue_lacks(const mg_device_state *dev, enum mg_match_queue which,
                                int32_t channel)
{
    uint32_t index = dev->head.match_queues[which].head;
    for (uint32_t passed = 0; index && passed < MG_MAX_STEPS; passed++) {
        if (mg_matches(dev->transfers[index].channel, channel))
            return false;
        index = dev->transfers[index].next;
    }
    return !index;
}
