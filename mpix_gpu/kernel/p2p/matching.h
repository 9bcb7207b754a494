/* The queues of posted receives and unexpected messages, and the store that holds the data of those
 * messages. One thread of the leader uses them. */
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

MG_FN bool mg_free_list_is_empty(const mg_free_list *list, uint32_t size)
{
    return !list->returned && list->issued == size;
}

MG_FN uint32_t mg_free_list_take(mg_free_list *list, const uint32_t *next)
{
    uint32_t number = list->returned;
    if (!number)
        return ++list->issued;
    list->returned = next[number - 1];
    return number;
}

MG_FN void mg_free_list_give(mg_free_list *list, uint32_t *next, uint32_t number)
{
    next[number - 1] = list->returned;
    list->returned = number;
}

MG_FN bool mg_store_is_full(const mg_device_state *dev, uint64_t bytes)
{
    return mg_free_list_is_empty(&dev->head.entries, MG_MAX_UNEXPECTED) ||
           (bytes > MG_INLINE_BYTES &&
            mg_free_list_is_empty(&dev->head.cells, MG_MAX_UNEXPECTED_CELLS));
}

/* An entry for an unexpected message, with room for `bytes` of data; 0 if the store is full. */
MG_FN uint32_t mg_store_take(mg_device_state *dev, uint64_t bytes)
{
    if (mg_store_is_full(dev, bytes))
        return 0;
    const uint32_t number = mg_free_list_take(&dev->head.entries, dev->next_entry) - 1;
    mg_transfer *entry = &dev->transfers[MG_FIRST_UNEXPECTED + number];
    entry->capacity = bytes;
    entry->buffer = bytes > MG_INLINE_BYTES
                        ? dev->cell_data[mg_free_list_take(&dev->head.cells, dev->next_cell) - 1]
                        : dev->inline_data[number];
    return MG_FIRST_UNEXPECTED + number;
}

MG_FN void mg_store_give(mg_device_state *dev, uint32_t index)
{
    const mg_transfer *entry = &dev->transfers[index];
    if (entry->capacity > MG_INLINE_BYTES)
        mg_free_list_give(&dev->head.cells, dev->next_cell,
                          (uint32_t)((entry->buffer - dev->cell_data[0]) / MG_EAGER_BYTES) + 1);
    mg_free_list_give(&dev->head.entries, dev->next_entry, index - MG_FIRST_UNEXPECTED + 1);
}
