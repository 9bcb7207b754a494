/* A group moves data between a shape and packets or staging. Each thread takes several aligned
 * words at a time for as long as it finds such, then aligned halves, and then word by word. */
#ifndef MG_KERNEL_PRIMS_LAYOUT_COPY_H
#define MG_KERNEL_PRIMS_LAYOUT_COPY_H

#include "kernel/prims/layout_word.h"

enum { MG_VIEW_DEPTH = 4 };

/* The side of a move that is not the user's. Staging is plain words from the window's start on: it
 * is aligned, and has room for whole ones. There may be more words than the bytes need. */
typedef struct mg_conn_buffer {
    mg_ll_cursor cursor;
    uint64_t words;
    bool ll;
} mg_conn_buffer;

MG_FN void mg_conn_buffer_put(mg_conn_buffer buffer, uint64_t index, uint64_t data)
{
    if (buffer.ll)
        mg_ll_put(buffer.cursor, (uint32_t)index, data);
    else
        mg_store_user((char *)(buffer.cursor.words + index), data);
}

/* Apart from the next two, so that several loads can be on their way. */
MG_FN mg_vec mg_conn_buffer_load(mg_conn_buffer buffer, uint64_t index)
{
    if (buffer.ll)
        return mg_load_vec(mg_ll_line(buffer.cursor, (uint32_t)index));
    const mg_vec plain = {mg_load_user((const char *)(buffer.cursor.words + index)), 0};
    return plain;
}

MG_FN bool mg_conn_buffer_has(mg_conn_buffer buffer, uint64_t index, mg_vec loaded)
{
    return !buffer.ll || mg_ll_has_flag(loaded, mg_ll_flag(buffer.cursor, (uint32_t)index));
}

MG_FN uint64_t mg_conn_buffer_data(mg_conn_buffer buffer, mg_vec loaded)
{
    return buffer.ll ? mg_ll_data(loaded) : loaded.low;
}

/* Words or halves, and where they lie; at 0 if beyond the stretch. */
typedef struct mg_units {
    uintptr_t at[MG_VIEW_DEPTH];
    uint32_t offsets[MG_VIEW_DEPTH], runs[MG_VIEW_DEPTH];
} mg_units;

/* mg_locate for all of them at once, and in 32 bits, which takes a sixth of the instructions. */
MG_FN void mg_units_locate(mg_view view, mg_units *units)
{
    for (const mg_layout *layout = view.layout; layout;
         layout = mg_layout_item(layout, layout->item)) {
        const uint32_t kind = layout->kind,
                       inverse = (uint32_t)(layout->item_bytes.reciprocal >> 32);
        const uint32_t bytes = (uint32_t)mg_min(layout->item_bytes.value, UINT32_MAX);
        const uint64_t stride = (uint64_t)layout->stride;
        if (MG_RARELY(kind == MG_LAYOUT_RAGGED)) {
            MG_UNROLL
            for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++) {
                const mg_view rest = {mg_pointer(units->at[i]), layout};
                const mg_contig contig = mg_locate_cold(rest, units->offsets[i]);
                units->at[i] = contig.address;
                units->runs[i] = (uint32_t)mg_min(contig.run, MG_WORD_BYTES);
                units->offsets[i] = 0;
            }
            return;
        }
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++) {
            uint32_t index = (uint32_t)((uint64_t)units->offsets[i] * inverse >> 32);
            index += units->offsets[i] - index * bytes >= bytes;
            units->offsets[i] -= index * bytes;
            units->runs[i] = bytes - units->offsets[i];
            units->at[i] = mg_item_address(layout, kind, stride, units->at[i], index);
        }
    }
}

/* The units of every `threads`-th word from `first` on. Returns whether each is whole and aligned.
 */
MG_FN bool mg_units_find(mg_view_range range, uint32_t first, uint32_t threads, uint32_t unit,
                         mg_units *units)
{
    const uint32_t parts = MG_WORD_BYTES / unit, bytes = (uint32_t)range.bytes;
    uint32_t within[MG_VIEW_DEPTH];
    MG_UNROLL
    for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++) {
        within[i] = (first + i / parts * threads) * MG_WORD_BYTES + i % parts * unit;
        units->at[i] = (uintptr_t)range.view.base;
        units->offsets[i] = (uint32_t)range.offset + (within[i] < bytes ? within[i] : 0);
    }
    mg_units_locate(range.view, units);
    bool good = true;
    MG_UNROLL
    for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++) {
        units->at[i] = within[i] < bytes ? units->at[i] + units->offsets[i] : 0;
        good &= within[i] >= bytes ||
                (within[i] + unit <= bytes && units->runs[i] >= unit && units->at[i] % unit == 0);
    }
    return good;
}

/* A lone thread does better to follow each run to its end. */
MG_FN bool mg_units_suit(mg_thread_group group, mg_view_range range)
{
    return mg_threads(group) > 1 && range.bytes && range.offset + range.bytes <= INT32_MAX;
}

/* These two return the word at which they have stopped. */
MG_FN uint32_t mg_units_read(mg_thread_group group, mg_view_range from, mg_conn_buffer to,
                             uint32_t first, uint32_t unit)
{
    const uint32_t threads = mg_threads(group), parts = MG_WORD_BYTES / unit;
    for (mg_units units; first < to.words && mg_units_find(from, first, threads, unit, &units);
         first += MG_VIEW_DEPTH / parts * threads) {
        uint64_t data[MG_VIEW_DEPTH] = {0};
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++)
            if (units.at[i])
                data[i] = parts == 1 ? mg_load_user(mg_pointer(units.at[i]))
                                     : mg_load_user32(mg_pointer(units.at[i]));
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i += parts)
            if (units.at[i])
                mg_conn_buffer_put(to, first + i / parts * threads,
                                   parts == 1 ? data[i] : data[i] | data[i + parts - 1] << 32);
    }
    return first;
}

MG_FN uint32_t mg_units_write(mg_thread_group group, mg_view_range to, mg_conn_buffer from,
                              uint32_t first, uint32_t unit, bool *missed)
{
    const uint32_t threads = mg_threads(group), parts = MG_WORD_BYTES / unit;
    for (mg_units units; first < from.words && mg_units_find(to, first, threads, unit, &units);
         first += MG_VIEW_DEPTH / parts * threads) {
        mg_vec got[MG_VIEW_DEPTH] = {{0, 0}};
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i += parts)
            if (units.at[i])
                got[i] = mg_conn_buffer_load(from, first + i / parts * threads);
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++) {
            const mg_vec loaded = got[i - i % parts];
            const bool here = mg_conn_buffer_has(from, first + i / parts * threads, loaded);
            const uint64_t data = mg_conn_buffer_data(from, loaded);
            *missed |= units.at[i] && !here;
            if (units.at[i] && here && parts == 1)
                mg_store_user(mg_pointer(units.at[i]), data);
            else if (units.at[i] && here)
                mg_store_user32(mg_pointer(units.at[i]), (uint32_t)(data >> i % parts * 32));
        }
    }
    return first;
}

/* The view must have a shape. Only an empty stretch has more words than its bytes need. */
MG_COLD void mg_view_read(mg_thread_group group, mg_view_range from, mg_conn_buffer to)
{
    uint64_t index = mg_thread(group);
    if (mg_units_suit(group, from)) {
        index = mg_units_read(group, from, to, (uint32_t)index, MG_WORD_BYTES);
        index = mg_units_read(group, from, to, (uint32_t)index, MG_HALF_BYTES);
    }
    mg_layout_cursor cursor = mg_layout_cursor_new(false);
    for (; MG_RARELY(index < to.words); index += mg_threads(group))
        mg_conn_buffer_put(to, index,
                           mg_word_load(mg_word_find(&cursor, from, index), from, index, false));
}

/* The other way. Returns whether this thread missed a packet; the call can then be repeated. */
MG_COLD bool mg_view_write(mg_thread_group group, mg_view_range to, mg_conn_buffer from)
{
    uint64_t index = mg_thread(group);
    bool missed = false;
    if (mg_units_suit(group, to)) {
        index = mg_units_write(group, to, from, (uint32_t)index, MG_WORD_BYTES, &missed);
        index = mg_units_write(group, to, from, (uint32_t)index, MG_HALF_BYTES, &missed);
    }
    mg_layout_cursor cursor = mg_layout_cursor_new(false);
    for (; MG_RARELY(index < from.words); index += mg_threads(group)) {
        const mg_vec loaded = mg_conn_buffer_load(from, index);
        if (!mg_conn_buffer_has(from, index, loaded))
            return true;
        mg_word_store(mg_word_find(&cursor, to, index), to, index,
                      mg_conn_buffer_data(from, loaded), false);
    }
    return missed;
}

MG_FN mg_conn_buffer mg_conn_buffer_of(mg_ll_cursor cursor, uint64_t words, bool ll)
{
    const mg_conn_buffer buffer = {cursor, words, ll};
    return buffer;
}

MG_FN uint64_t mg_words_for(uint64_t bytes)
{
    return (bytes + MG_WORD_BYTES - 1) / MG_WORD_BYTES;
}

/* mg_ll_write and mg_ll_read for a whole message, which may have a shape. */
MG_FN void mg_view_ll_write(mg_thread_group group, mg_ll_cursor cursor, mg_view from,
                            uint32_t bytes, uint32_t depth, mg_batch batch)
{
    if (MG_RARELY(from.layout))
        mg_view_read(group, mg_view_range_of(from.base, from.layout, 0, bytes),
                     mg_conn_buffer_of(cursor, mg_ll_lines_for(bytes), true));
    else
        mg_ll_write(group, cursor, from.base, bytes, mg_ll_lines_for(bytes), depth, batch);
}

MG_FN mg_batch mg_view_ll_prefetch(mg_thread_group group, mg_view from, uint32_t bytes,
                                   uint32_t depth)
{
    return mg_ll_prefetch(group, from.base, from.layout ? 0 : bytes, depth);
}

MG_FN bool mg_view_ll_read(mg_thread_group group, mg_ll_cursor cursor, mg_view to, uint32_t bytes,
                           uint32_t depth)
{
    if (MG_RARELY(to.layout))
        return mg_view_write(group, mg_view_range_of(to.base, to.layout, 0, bytes),
                             mg_conn_buffer_of(cursor, mg_ll_lines_for(bytes), true));
    return mg_ll_read(group, cursor, to.base, bytes, mg_ll_lines_for(bytes), depth);
}

/* mg_copy from staging, likewise. */
MG_FN void mg_view_fill(mg_thread_group group, mg_view to, const char *from, uint64_t bytes)
{
    if (MG_RARELY(to.layout))
        mg_view_write(group, mg_view_range_of(to.base, to.layout, 0, bytes),
                      mg_conn_buffer_of(mg_ll_cursor_flat(from, 0), mg_words_for(bytes), false));
    else
        mg_copy(group, to.base, from, bytes);
}

#endif
