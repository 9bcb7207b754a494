/* The rolls of posted receives and unmatched messages. One thread of the leader uses them. */
#ifndef MG_PROTOCOL_MATCHING_H
#define MG_PROTOCOL_MATCHING_H

#include "device/protocol/index.h"

MG_FN void mg_list_append(mg_engine *engine, mg_list *list, uint32_t index)
{
    engine->transfers[index].next = 0;
    if (list->head)
        engine->transfers[list->tail].next = index;
    else
        list->head = index;
    list->tail = index;
}

MG_FN uint32_t mg_list_pop(mg_engine *engine, mg_list *list)
{
    uint32_t index = list->head;
    list->head = engine->transfers[index].next;
    return index;
}

MG_FN int32_t mg_step_source(const mg_step *step)
{
    return step->peer == MG_ANY ? (int32_t)MG_ANY : step->channel;
}

/* Removes and returns the oldest entry that matches, or 0. Only receives hold wildcards, so the one
 * comparison serves both rolls. */
MG_FN uint32_t mg_roll_match(mg_engine *engine, enum mg_roll roll, int32_t channel, int32_t tag)
{
    mg_list *list = &engine->head.rolls[roll];
    uint32_t before = 0, passed = engine->head.last_filed[roll] ? (uint32_t)MG_SHORT_SEARCH : 0;
    for (uint32_t index = list->head; index; index = engine->transfers[index].next) {
        if (MG_RARELY(passed++ == MG_SHORT_SEARCH))
            return mg_index_match(engine, roll, channel, tag);
        if (mg_transfer_fits(&engine->transfers[index], channel, tag)) {
            mg_list_unlink(engine, list, before, index);
            return index;
        }
        before = index;
    }
    return 0;
}

MG_FN bool mg_stock_is_empty(const mg_stock *stock, uint32_t size)
{
    return !stock->returned && stock->issued == size;
}

MG_FN uint32_t mg_stock_take(mg_stock *stock, const uint32_t *next)
{
    uint32_t number = stock->returned;
    if (!number)
        return ++stock->issued;
    stock->returned = next[number - 1];
    return number;
}

MG_FN void mg_stock_give(mg_stock *stock, uint32_t *next, uint32_t number)
{
    next[number - 1] = stock->returned;
    stock->returned = number;
}

MG_FN bool mg_store_is_full(const mg_engine *engine, uint64_t bytes)
{
    return mg_stock_is_empty(&engine->head.entries, MG_MAX_UNMATCHED) ||
           (bytes > MG_INLINE_BYTES &&
            mg_stock_is_empty(&engine->head.cells, MG_MAX_UNMATCHED_CELLS));
}

/* An entry for an unmatched message, with room for `bytes` of data; 0 if the store is full. */
MG_FN uint32_t mg_store_take(mg_engine *engine, uint64_t bytes)
{
    if (mg_store_is_full(engine, bytes))
        return 0;
    const uint32_t number = mg_stock_take(&engine->head.entries, engine->next_entry) - 1;
    mg_transfer *entry = &engine->transfers[MG_FIRST_UNMATCHED + number];
    entry->capacity = bytes;
    entry->buffer =
        bytes > MG_INLINE_BYTES
            ? engine->cell_data[mg_stock_take(&engine->head.cells, engine->next_cell) - 1]
            : engine->inline_data[number];
    return MG_FIRST_UNMATCHED + number;
}

MG_FN void mg_store_give(mg_engine *engine, uint32_t index)
{
    const mg_transfer *entry = &engine->transfers[index];
    if (entry->capacity > MG_INLINE_BYTES)
        mg_stock_give(&engine->head.cells, engine->next_cell,
                      (uint32_t)((entry->buffer - engine->cell_data[0]) / MG_EAGER_BYTES) + 1);
    mg_stock_give(&engine->head.entries, engine->next_entry, index - MG_FIRST_UNMATCHED + 1);
}

#endif
