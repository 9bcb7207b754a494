/* A hash index by channel and tag, for a match queue in which a search has been long. With it a
 * match costs the same in whatever order the messages come. It lasts until the queue is empty. */
#pragma once

#include "kernel/arch/arch.h"

/* No wildcard takes the library's own tags, which lie below it. */
MG_FN bool mg_matches(int32_t one, int32_t other)
{
    return one == other || (one < other ? one : other) == MG_ANY;
}

MG_FN bool mg_transfer_matches(const mg_transfer *entry, int32_t channel, int32_t tag)
{
    return mg_matches(entry->channel, channel) && mg_matches(entry->tag, tag);
}

MG_FN void mg_list_unlink(mg_device_state *dev, mg_list *list, uint32_t before, uint32_t index)
{
    const uint32_t next = dev->transfers[index].next;
    if (before)
        dev->transfers[before].next = next;
    else
        list->head = next;
    if (!next)
        list->tail = before;
}

MG_FN mg_list *mg_index_bucket(mg_device_state *dev, enum mg_match_queue which, int32_t channel,
                               int32_t tag)
{
    const uint64_t key = (uint64_t)(uint32_t)channel << 32 | (uint32_t)tag;
    return &dev->buckets[which][key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - MG_BUCKET_BITS)];
}

/* Adds the entries that have come since the last search. */
MG_FN void mg_index_extend(mg_device_state *dev, enum mg_match_queue which)
{
    uint32_t before = dev->head.last_indexed[which];
    for (uint32_t index = before ? dev->transfers[before].next : dev->head.match_queues[which].head;
         index; index = dev->transfers[index].next) {
        const mg_transfer *entry = &dev->transfers[index];
        const mg_hash_node node = {before, 0, dev->head.next_age++};
        mg_list *bucket = mg_index_bucket(dev, which, entry->channel, entry->tag);
        dev->hash_nodes[index] = node;
        if (bucket->head)
            dev->hash_nodes[bucket->tail].next = index;
        else
            bucket->head = index;
        bucket->tail = before = index;
    }
}

/* The oldest entry with exactly this channel and tag. */
MG_FN uint32_t mg_index_look_up(mg_device_state *dev, enum mg_match_queue which, int32_t channel,
                                int32_t tag)
{
    uint32_t index = mg_index_bucket(dev, which, channel, tag)->head;
    while (index && (dev->transfers[index].channel != channel || dev->transfers[index].tag != tag))
        index = dev->hash_nodes[index].next;
    return index;
}

MG_FN uint32_t mg_index_find(mg_device_state *dev, enum mg_match_queue which, int32_t channel,
                             int32_t tag)
{
    uint32_t oldest = 0;
    if (channel == MG_ANY || tag == MG_ANY) {
        oldest = dev->head.match_queues[which].head;
        while (oldest && !mg_transfer_matches(&dev->transfers[oldest], channel, tag))
            oldest = dev->transfers[oldest].next;
        return oldest;
    }
    for (uint32_t wild = 0; wild < (which == MG_POSTED_RECEIVES && tag > MG_ANY ? 4 : 1); wild++) {
        const uint32_t index = mg_index_look_up(dev, which, wild & 1 ? (int32_t)MG_ANY : channel,
                                                wild & 2 ? (int32_t)MG_ANY : tag);
        if (index && (!oldest || dev->hash_nodes[index].age < dev->hash_nodes[oldest].age))
            oldest = index;
    }
    return oldest;
}

MG_FN void mg_index_remove(mg_device_state *dev, enum mg_match_queue which, uint32_t index)
{
    const mg_transfer *entry = &dev->transfers[index];
    const mg_hash_node node = dev->hash_nodes[index];
    mg_list *bucket = mg_index_bucket(dev, which, entry->channel, entry->tag);
    uint32_t *link = &bucket->head, earlier = 0;
    while (*link != index) {
        earlier = *link;
        link = &dev->hash_nodes[earlier].next;
    }
    *link = node.next;
    if (!node.next)
        bucket->tail = earlier;
    if (entry->next)
        dev->hash_nodes[entry->next].before = node.before;
    mg_list_unlink(dev, &dev->head.match_queues[which], node.before, index);
}

MG_COLD uint32_t mg_index_match(mg_device_state *dev, enum mg_match_queue which, int32_t channel,
                                int32_t tag)
{
    mg_index_extend(dev, which);
    const uint32_t index = mg_index_find(dev, which, channel, tag);
    if (index)
        mg_index_remove(dev, which, index);
    dev->head.last_indexed[which] = dev->head.match_queues[which].tail;
    return index;
}
