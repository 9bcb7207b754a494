/* Packing and unpacking of a message that has a layout. Each thread takes several aligned words at
 * a time for as long as it finds such, then aligned halves, and then goes word by word. */
#pragma once

#include "kernel/prims/layout_word.h"

enum { MG_VIEW_DEPTH = 4, MG_ALL_PLACES = (1 << MG_VIEW_DEPTH) - 1 };

/* The packed side of a move: LL lines, or plain aligned words with room for a whole last one. */
typedef struct mg_packed {
    mg_cursor cursor;
    uint64_t words;
    bool ll;
} mg_packed;

MG_FN void mg_packed_put(mg_packed buffer, uint64_t index, uint64_t data)
{
    if (buffer.ll)
        mg_ll_put(buffer.cursor, (uint32_t)index, data);
    else
        mg_store_user((char *)(buffer.cursor.words + index), data);
}

/* The load is apart from the test and the data, so that several loads can be in flight. */
MG_FN mg_vec mg_packed_load(mg_packed buffer, uint64_t index)
{
    if (buffer.ll)
        return mg_load_vec(mg_ll_line(buffer.cursor, (uint32_t)index));
    const mg_vec plain = {mg_load_user((const char *)(buffer.cursor.words + index)), 0};
    return plain;
}

MG_FN bool mg_packed_has(mg_packed buffer, uint64_t index, mg_vec loaded)
{
    return !buffer.ll || mg_ll_has_flag(loaded, mg_ll_flag(buffer.cursor, (uint32_t)index));
}

MG_FN uint64_t mg_packed_data(mg_packed buffer, mg_vec loaded)
{
    return buffer.ll ? mg_ll_data(loaded) : loaded.low;
}

/* Some words or halves, on their way down a layout. */
typedef struct mg_places {
    uintptr_t at[MG_VIEW_DEPTH];
    uint32_t offsets[MG_VIEW_DEPTH], runs[MG_VIEW_DEPTH];
} mg_places;

/* Goes on into the first place's part of a ragged node. A place that lies in another part becomes a
 * copy of the first, and loses its bit in `kept`. */
MG_FN const mg_layout *mg_places_enter_part(const mg_layout *layout, mg_places *places,
                                            uint32_t *kept)
{
    const mg_part *part = mg_layout_part(layout, places->offsets[0]);
    const uint32_t start = (uint32_t)part->start,
                   bytes = (uint32_t)mg_min(part[1].start - start, INT32_MAX);
    MG_UNROLL
    for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++) {
        const bool leaves = places->offsets[i] - start >= bytes;
        *kept &= ~((uint32_t)leaves << i);
        places->at[i] = leaves ? places->at[0] : places->at[i] + (uint64_t)part->offset;
        places->offsets[i] = leaves ? places->offsets[0] : places->offsets[i] - start;
        places->runs[i] = bytes - places->offsets[i];
    }
    return mg_layout_item(layout, part->item);
}

/* mg_locate for all the places at once. In 32 bits it takes a sixth of the instructions. Returns a
 * bit for each place that it has found, which the first always is. */
MG_FN uint32_t mg_places_locate(mg_view view, mg_places *places)
{
    uint32_t kept = MG_ALL_PLACES;
    for (const mg_layout *layout = view.layout; layout;) {
        const uint32_t kind = layout->kind,
                       inverse = (uint32_t)(layout->item_bytes.reciprocal >> 32);
        const uint32_t bytes = (uint32_t)mg_min(layout->item_bytes.value, UINT32_MAX);
        const uint64_t stride = (uint64_t)layout->stride;
        if (MG_RARELY(kind == MG_LAYOUT_RAGGED)) {
            layout = mg_places_enter_part(layout, places, &kept);
            continue;
        }
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++) {
            uint32_t index = (uint32_t)((uint64_t)places->offsets[i] * inverse >> 32);
            index += places->offsets[i] - index * bytes >= bytes;
            places->offsets[i] -= index * bytes;
            places->runs[i] = bytes - places->offsets[i];
            places->at[i] = mg_item_address(layout, kind, stride, places->at[i], index);
        }
        layout = mg_layout_item(layout, layout->item);
    }
    return kept;
}

/* Finds every `threads`-th word from `first` on, which is in the range. The address of one beyond
 * it is 0. Returns whether each unit is whole and aligned. */
MG_FN bool mg_places_find(mg_view_range range, uint32_t first, uint32_t threads, uint32_t unit,
                          uintptr_t at[MG_VIEW_DEPTH])
{
    const uint32_t parts = MG_WORD_BYTES / unit, bytes = (uint32_t)range.bytes;
    uint32_t within[MG_VIEW_DEPTH], sought = 0;
    uint32_t flaws = 0; /* as a bool, it would spill an AMD GPU's scalar registers */
    MG_UNROLL
    for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++) {
        within[i] = (first + i / parts * threads) * MG_WORD_BYTES + i % parts * unit;
        sought |= (uint32_t)(within[i] < bytes) << i;
        at[i] = 0;
    }
    /* Each pass takes the places in one part. The first that is sought stands in for the others. */
    uint32_t lead = within[0];
    do {
        mg_places places;
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++) {
            places.at[i] = (uintptr_t)range.view.base;
            places.offsets[i] = (uint32_t)range.offset + (sought >> i & 1 ? within[i] : lead);
        }
        const uint32_t found = mg_places_locate(range.view, &places) & sought;
        sought &= ~found;
        MG_UNROLL
        for (uint32_t i = MG_VIEW_DEPTH; i--;) {
            lead = sought >> i & 1 ? within[i] : lead;
            if (found >> i & 1) {
                at[i] = places.at[i] + places.offsets[i];
                flaws |=
                    (uint32_t)(at[i] % unit) | (within[i] + unit > bytes) | (places.runs[i] < unit);
            }
        }
    } while (MG_RARELY(sought));
    return !flaws;
}

/* A lone thread does better to follow each run to its end. */
MG_FN bool mg_places_suit(mg_thread_group group, mg_view_range range)
{
    return mg_threads(group) > 1 && range.bytes && range.offset + range.bytes <= INT32_MAX;
}

/* These two return the word at which they have stopped. */
MG_FN uint32_t mg_places_pack(mg_thread_group group, mg_view_range from, mg_packed to,
                              uint32_t first, uint32_t unit)
{
    const uint32_t threads = mg_threads(group), parts = MG_WORD_BYTES / unit;
    for (uintptr_t at[MG_VIEW_DEPTH];
         first < to.words && mg_places_find(from, first, threads, unit, at);
         first += MG_VIEW_DEPTH / parts * threads) {
        uint64_t data[MG_VIEW_DEPTH] = {0};
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++)
            if (at[i])
                data[i] = parts == 1 ? mg_load_user(mg_pointer(at[i]))
                                     : mg_load_user32(mg_pointer(at[i]));
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i += parts)
            if (at[i])
                mg_packed_put(to, first + i / parts * threads,
                              parts == 1 ? data[i] : data[i] | data[i + parts - 1] << 32);
    }
    return first;
}

MG_FN uint32_t mg_places_unpack(mg_thread_group group, mg_view_range to, mg_packed from,
                                uint32_t first, uint32_t unit, bool *missed)
{
    const uint32_t threads = mg_threads(group), parts = MG_WORD_BYTES / unit;
    for (uintptr_t at[MG_VIEW_DEPTH];
         first < from.words && mg_places_find(to, first, threads, unit, at);
         first += MG_VIEW_DEPTH / parts * threads) {
        mg_vec got[MG_VIEW_DEPTH] = {{0, 0}};
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i += parts)
            if (at[i])
                got[i] = mg_packed_load(from, first + i / parts * threads);
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++) {
            const mg_vec loaded = got[i - i % parts];
            const bool here = mg_packed_has(from, first + i / parts * threads, loaded);
            const uint64_t data = mg_packed_data(from, loaded);
            *missed |= at[i] && !here;
            if (at[i] && here && parts == 1)
                mg_store_user(mg_pointer(at[i]), data);
            else if (at[i] && here)
                mg_store_user32(mg_pointer(at[i]), (uint32_t)(data >> i % parts * 32));
        }
    }
    return first;
}

/* The view must have a layout. Only an empty range has more packed words than its bytes need. */
MG_COLD void mg_layout_pack(mg_thread_group group, mg_view_range from, mg_packed to)
{
    uint64_t index = mg_thread(group);
    if (mg_places_suit(group, from)) {
        index = mg_places_pack(group, from, to, (uint32_t)index, MG_WORD_BYTES);
        index = mg_places_pack(group, from, to, (uint32_t)index, MG_HALF_BYTES);
    }
    mg_layout_cursor cursor = mg_layout_cursor_new(false);
    for (; MG_RARELY(index < to.words); index += mg_threads(group))
        mg_packed_put(to, index,
                      mg_word_load(mg_word_find(&cursor, from, index), from, index, false));
}

/* Returns whether this thread missed an LL line; the call can then be repeated. */
MG_COLD bool mg_layout_unpack(mg_thread_group group, mg_view_range to, mg_packed from)
{
    uint64_t index = mg_thread(group);
    bool missed = false;
    if (mg_places_suit(group, to)) {
        index = mg_places_unpack(group, to, from, (uint32_t)index, MG_WORD_BYTES, &missed);
        index = mg_places_unpack(group, to, from, (uint32_t)index, MG_HALF_BYTES, &missed);
    }
    mg_layout_cursor cursor = mg_layout_cursor_new(false);
    for (; MG_RARELY(index < from.words); index += mg_threads(group)) {
        const mg_vec loaded = mg_packed_load(from, index);
        if (!mg_packed_has(from, index, loaded))
            return true;
        mg_word_store(mg_word_find(&cursor, to, index), to, index, mg_packed_data(from, loaded),
                      false);
    }
    return missed;
}
