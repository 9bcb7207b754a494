/* Access to one 8-byte word of a message that may have a layout. A word that is aligned, or has two
 * aligned halves, is quick. Any other goes byte by byte. */
#pragma once

#include "kernel/prims/ll.h"

enum { MG_HALF_BYTES = MG_WORD_BYTES / 2 };

/* The last place that a thread looked up. */
typedef struct mg_layout_cursor {
    uint64_t offset;
    mg_contig contig;
    bool inlined; /* a constant: a look-up makes no call */
} mg_layout_cursor;

/* Where a word lies: whole at `low`, in two halves, or, if both are 0, in smaller pieces. */
typedef struct mg_word {
    uintptr_t low, high;
} mg_word;

MG_FN mg_layout_cursor mg_layout_cursor_new(bool inlined)
{
    const mg_layout_cursor cursor = {0, {0, 0}, inlined};
    return cursor;
}

MG_COLD_OR_INLINE mg_contig mg_locate_cold(mg_view view, uint64_t offset)
{
    return mg_locate(view, offset);
}

MG_FN mg_contig mg_seek(mg_layout_cursor *cursor, mg_view view, uint64_t offset)
{
    const uint64_t distance = offset - cursor->offset;
    if (distance < cursor->contig.run) {
        cursor->contig.address += distance;
        cursor->contig.run -= distance;
    } else {
        cursor->contig = cursor->inlined ? mg_locate(view, offset) : mg_locate_cold(view, offset);
    }
    cursor->offset = offset;
    return cursor->contig;
}

/* The word may lie partly or wholly beyond the range. */
MG_FN mg_word mg_word_find(mg_layout_cursor *cursor, mg_view_range range, uint64_t index)
{
    const uint64_t offset = range.offset + index * MG_WORD_BYTES;
    mg_word word = {0, 0};
    if (index >= range.bytes / MG_WORD_BYTES)
        return word;
    const mg_contig low = mg_seek(cursor, range.view, offset);
    if (low.run >= MG_WORD_BYTES && low.address % MG_WORD_BYTES == 0) {
        word.low = low.address;
    } else if (low.run >= MG_HALF_BYTES) {
        const mg_contig high = mg_seek(cursor, range.view, offset + MG_HALF_BYTES);
        if (high.run >= MG_HALF_BYTES && (low.address | high.address) % MG_HALF_BYTES == 0) {
            word.low = low.address;
            word.high = high.address;
        }
    }
    return word;
}

/* Stores the data, or else returns what it loads. */
MG_FN uint64_t mg_word_by_bytes(mg_view_range range, uint64_t index, bool stores, uint64_t data,
                                bool inlined)
{
    const uint64_t first = index * MG_WORD_BYTES;
    mg_layout_cursor cursor = mg_layout_cursor_new(inlined);
    MG_ROLLED
    for (uint32_t i = 0; i < MG_WORD_BYTES && first + i < range.bytes; i++) {
        char *byte = mg_pointer(mg_seek(&cursor, range.view, range.offset + first + i).address);
        if (stores)
            *byte = (char)(data >> 8 * i);
        else
            data |= (uint64_t)(unsigned char)*byte << 8 * i;
    }
    return data;
}

MG_FN uint64_t mg_word_load(mg_word word, mg_view_range range, uint64_t index, bool inlined)
{
    if (word.high)
        return mg_join(mg_load_user32(mg_pointer(word.low)), mg_load_user32(mg_pointer(word.high)));
    if (word.low)
        return mg_load_user(mg_pointer(word.low));
    return MG_RARELY(index * MG_WORD_BYTES < range.bytes)
               ? mg_word_by_bytes(range, index, false, 0, inlined)
               : 0;
}

MG_FN void mg_word_store(mg_word word, mg_view_range range, uint64_t index, uint64_t data,
                         bool inlined)
{
    if (word.high) {
        mg_store_user32(mg_pointer(word.low), (uint32_t)data);
        mg_store_user32(mg_pointer(word.high), (uint32_t)(data >> 32));
    } else if (word.low) {
        mg_store_user(mg_pointer(word.low), data);
    } else if (MG_RARELY(index * MG_WORD_BYTES < range.bytes)) {
        mg_word_by_bytes(range, index, true, data, inlined);
    }
}
