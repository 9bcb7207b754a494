/* An index by channel and tag for a roll in which a search has been long, so that a match costs the
 * same in whatever order the messages come. It lasts until the roll is empty. */
#ifndef MG_PROTOCOL_INDEX_H
#define MG_PROTOCOL_INDEX_H

#include "device/protocol/shim.h"

/* No wildcard takes the library's own tags, which lie below it. */
MG_FN bool mg_fits(int32_t one, int32_t other)
{
    return one == other || (one < other ? one : other) == MG_ANY;
}

MG_FN bool mg_transfer_fits(const mg_transfer *entry, int32_t channel, int32_t tag)
{
    return mg_fits(entry->channel, channel) && mg_fits(entry->tag, tag);
}

MG_FN void mg_list_unlink(mg_engine *engine, mg_list *list, uint32_t before, uint32_t index)
{
    const uint32_t next = engine->transfers[index].next;
    if (before)
        engine->transfers[before].next = next;
    else
        list->head = next;
    if (!next)
        list->tail = before;
}

MG_FN mg_list *mg_index_bucket(mg_engine *engine, enum mg_roll roll, int32_t channel, int32_t tag)
{
    const uint64_t key = (uint64_t)(uint32_t)channel << 32 | (uint32_t)tag;
    return &engine->buckets[roll][key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - MG_BUCKET_BITS)];
}

/* Files the entries that have come since the last search. */
MG_FN void mg_index_extend(mg_engine *engine, enum mg_roll roll)
{
    uint32_t before = engine->head.last_filed[roll];
    for (uint32_t index = before ? engine->transfers[before].next : engine->head.rolls[roll].head;
         index; index = engine->transfers[index].next) {
        const mg_transfer *entry = &engine->transfers[index];
        const mg_filing filing = {before, 0, engine->head.filings++};
        mg_list *bucket = mg_index_bucket(engine, roll, entry->channel, entry->tag);
        engine->filings[index] = filing;
        if (bucket->head)
            engine->filings[bucket->tail].next = index;
        else
            bucket->head = index;
        bucket->tail = before = index;
    }
}

/* The oldest with this very channel and tag. */
MG_FN uint32_t mg_index_look_up(mg_engine *engine, enum mg_roll roll, int32_t channel, int32_t tag)
{
    uint32_t index = mg_index_bucket(engine, roll, channel, tag)->head;
    while (index &&
           (engine->transfers[index].channel != channel || engine->transfers[index].tag != tag))
        index = engine->filings[index].next;
    return index;
}

MG_FN uint32_t mg_index_find(mg_engine *engine, enum mg_roll roll, int32_t channel, int32_t tag)
{
    uint32_t oldest = 0;
    if (channel == MG_ANY || tag == MG_ANY) {
        oldest = engine->head.rolls[roll].head;
        while (oldest && !mg_transfer_fits(&engine->transfers[oldest], channel, tag))
            oldest = engine->transfers[oldest].next;
        return oldest;
    }
    for (uint32_t wild = 0; wild < (roll == MG_POSTED_RECEIVES && tag > MG_ANY ? 4 : 1); wild++) {
        const uint32_t index = mg_index_look_up(engine, roll, wild & 1 ? (int32_t)MG_ANY : channel,
                                                wild & 2 ? (int32_t)MG_ANY : tag);
        if (index && (!oldest || engine->filings[index].age < engine->filings[oldest].age))
            oldest = index;
    }
    return oldest;
}

MG_FN void mg_index_remove(mg_engine *engine, enum mg_roll roll, uint32_t index)
{
    const mg_transfer *entry = &engine->transfers[index];
    const mg_filing filing = engine->filings[index];
    mg_list *bucket = mg_index_bucket(engine, roll, entry->channel, entry->tag);
    uint32_t *link = &bucket->head, earlier = 0;
    while (*link != index) {
        earlier = *link;
        link = &engine->filings[earlier].next;
    }
    *link = filing.next;
    if (!filing.next)
        bucket->tail = earlier;
    if (entry->next)
        engine->filings[entry->next].before = filing.before;
    mg_list_unlink(engine, &engine->head.rolls[roll], filing.before, index);
}

MG_COLD uint32_t mg_index_match(mg_engine *engine, enum mg_roll roll, int32_t channel, int32_t tag)
{
    mg_index_extend(engine, roll);
    const uint32_t index = mg_index_find(engine, roll, channel, tag);
    if (index)
        mg_index_remove(engine, roll, index);
    engine->head.last_filed[roll] = engine->head.rolls[roll].tail;
    return index;
}

#endif
