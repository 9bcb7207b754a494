/* Moves data between a shape and packets or staging, a word of 8 bytes for each thread. A word that
 * is aligned, or has two aligned halves, is quick; any other goes byte by byte. */
#ifndef MG_PROTOCOL_VIEW_H
#define MG_PROTOCOL_VIEW_H

#include "device/protocol/packet.h"
#include "device/protocol/shape.h"

enum { MG_VIEW_DEPTH = 4, MG_HALF_BYTES = MG_PACKET_BYTES / 2 };

/* Some bytes of a message. */
typedef struct mg_stretch {
    mg_view view;
    uint64_t offset, bytes;
} mg_stretch;

/* The last place that a thread looked up. */
typedef struct mg_cursor {
    uint64_t offset;
    mg_spot spot;
    bool urgent; /* a constant: its code is inlined */
} mg_cursor;

/* Where a word lies: at `low` alone, in halves, or, with neither, anyhow. */
typedef struct mg_word {
    uintptr_t low, high;
} mg_word;

MG_FN mg_stretch mg_stretch_of(char *base, const mg_shape *shape, uint64_t offset, uint64_t bytes)
{
    const mg_stretch stretch = {{base, shape}, offset, bytes};
    return stretch;
}

MG_FN mg_cursor mg_cursor_of(mg_view view, bool urgent)
{
    const mg_cursor cursor = {0, {(uintptr_t)view.base, view.shape ? 0 : UINT64_MAX}, urgent};
    return cursor;
}

MG_COLD mg_spot mg_locate_cold(mg_view view, uint64_t offset)
{
    return mg_locate(view, offset);
}

MG_FN mg_spot mg_seek(mg_cursor *cursor, mg_view view, uint64_t offset)
{
    const uint64_t distance = offset - cursor->offset;
    if (distance < cursor->spot.run) {
        cursor->spot.address += distance;
        cursor->spot.run -= distance;
    } else {
        cursor->spot = cursor->urgent ? mg_locate(view, offset) : mg_locate_cold(view, offset);
    }
    cursor->offset = offset;
    return cursor->spot;
}

/* The word may lie partly or wholly beyond the stretch. */
MG_FN mg_word mg_word_find(mg_cursor *cursor, mg_stretch stretch, uint64_t index)
{
    const uint64_t offset = stretch.offset + index * MG_PACKET_BYTES;
    mg_word word = {0, 0};
    if (index >= stretch.bytes / MG_PACKET_BYTES)
        return word;
    const mg_spot low = mg_seek(cursor, stretch.view, offset);
    if (low.run >= MG_PACKET_BYTES && low.address % MG_PACKET_BYTES == 0) {
        word.low = low.address;
    } else if (low.run >= MG_HALF_BYTES) {
        const mg_spot high = mg_seek(cursor, stretch.view, offset + MG_HALF_BYTES);
        if (high.run >= MG_HALF_BYTES && (low.address | high.address) % MG_HALF_BYTES == 0) {
            word.low = low.address;
            word.high = high.address;
        }
    }
    return word;
}

/* Stores the data, or else returns what it loads. */
MG_FN uint64_t mg_word_by_bytes(mg_stretch stretch, uint64_t index, bool stores, uint64_t data,
                                bool urgent)
{
    const uint64_t first = index * MG_PACKET_BYTES;
    mg_cursor cursor = mg_cursor_of(stretch.view, urgent);
    MG_ROLLED
    for (uint32_t i = 0; i < MG_PACKET_BYTES && first + i < stretch.bytes; i++) {
        char *byte = mg_pointer(mg_seek(&cursor, stretch.view, stretch.offset + first + i).address);
        if (stores)
            *byte = (char)(data >> 8 * i);
        else
            data |= (uint64_t)(unsigned char)*byte << 8 * i;
    }
    return data;
}

MG_FN uint64_t mg_word_load(mg_word word, mg_stretch stretch, uint64_t index, bool urgent)
{
    if (word.high)
        return mg_join(mg_load_user32(mg_pointer(word.low)), mg_load_user32(mg_pointer(word.high)));
    if (word.low)
        return mg_load_user(mg_pointer(word.low));
    return MG_RARELY(index * MG_PACKET_BYTES < stretch.bytes)
               ? mg_word_by_bytes(stretch, index, false, 0, urgent)
               : 0;
}

MG_FN void mg_word_store(mg_word word, mg_stretch stretch, uint64_t index, uint64_t data,
                         bool urgent)
{
    if (word.high) {
        mg_store_user32(mg_pointer(word.low), (uint32_t)data);
        mg_store_user32(mg_pointer(word.high), (uint32_t)(data >> 32));
    } else if (word.low) {
        mg_store_user(mg_pointer(word.low), data);
    } else if (MG_RARELY(index * MG_PACKET_BYTES < stretch.bytes)) {
        mg_word_by_bytes(stretch, index, true, data, urgent);
    }
}

/* The group writes `words` words: as packets, or else plainly from the window's start on. Staging
 * is aligned, and has room for whole words. */
MG_COLD void mg_view_read(mg_group group, mg_stretch from, mg_window to, uint64_t words,
                          bool packed)
{
    const uint64_t threads = mg_threads(group);
    mg_cursor cursor = mg_cursor_of(from.view, false);
    for (uint64_t base = mg_thread(group); base < words; base += MG_VIEW_DEPTH * threads) {
        mg_word found[MG_VIEW_DEPTH];
        uint64_t data[MG_VIEW_DEPTH];
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++)
            found[i] = mg_word_find(&cursor, from, base + i * threads);
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++)
            data[i] = mg_word_load(found[i], from, base + i * threads, false);
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++) {
            const uint64_t index = base + i * threads;
            if (index < words && packed)
                mg_packet_put(to, (uint32_t)index, data[i]);
            else if (index < words)
                mg_store_user((char *)(to.words + index), data[i]);
        }
    }
}

/* The other way. Returns whether this thread missed a packet; the call can then be repeated. */
MG_COLD bool mg_view_write(mg_group group, mg_stretch to, mg_window from, uint64_t words,
                           bool packed)
{
    const uint64_t threads = mg_threads(group);
    mg_cursor cursor = mg_cursor_of(to.view, false);
    for (uint64_t base = mg_thread(group); base < words; base += MG_VIEW_DEPTH * threads) {
        mg_word found[MG_VIEW_DEPTH];
        mg_packet got[MG_VIEW_DEPTH] = {{0, 0}};
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++)
            found[i] = mg_word_find(&cursor, to, base + i * threads);
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++) {
            const uint64_t index = base + i * threads;
            if (index < words && packed)
                got[i] = mg_load_packet(mg_window_at(from, (uint32_t)index));
            else if (index < words)
                got[i].low = mg_load_user((const char *)(from.words + index));
        }
        MG_UNROLL
        for (uint32_t i = 0; i < MG_VIEW_DEPTH; i++) {
            const uint64_t index = base + i * threads;

            if (packed && index < words &&
                !mg_packet_has(got[i], mg_window_flag(from, (uint32_t)index)))
                return true;
            mg_word_store(found[i], to, index, packed ? mg_packet_data(got[i]) : got[i].low, false);
        }
    }
    return false;
}

MG_FN uint64_t mg_words_for(uint64_t bytes)
{
    return (bytes + MG_PACKET_BYTES - 1) / MG_PACKET_BYTES;
}

/* mg_pack and mg_unpack for a whole message, which may have a shape. */
MG_FN void mg_view_pack(mg_group group, mg_window window, mg_view from, uint32_t bytes,
                        uint32_t depth, mg_batch batch)
{
    if (MG_RARELY(from.shape))
        mg_view_read(group, mg_stretch_of(from.base, from.shape, 0, bytes), window,
                     mg_packets_for(bytes), true);
    else
        mg_pack(group, window, from.base, bytes, mg_packets_for(bytes), depth, batch);
}

MG_FN mg_batch mg_view_pack_begin(mg_group group, mg_view from, uint32_t bytes, uint32_t depth)
{
    return mg_pack_begin(group, from.base, from.shape ? 0 : bytes, depth);
}

MG_FN bool mg_view_unpack(mg_group group, mg_window window, mg_view to, uint32_t bytes,
                          uint32_t depth)
{
    if (MG_RARELY(to.shape))
        return mg_view_write(group, mg_stretch_of(to.base, to.shape, 0, bytes), window,
                             mg_packets_for(bytes), true);
    return mg_unpack(group, window, to.base, bytes, mg_packets_for(bytes), depth);
}

/* mg_copy from staging, likewise. */
MG_FN void mg_view_fill(mg_group group, mg_view to, const char *from, uint64_t bytes)
{
    if (MG_RARELY(to.shape))
        mg_view_write(group, mg_stretch_of(to.base, to.shape, 0, bytes), mg_window_flat(from, 0),
                      mg_words_for(bytes), false);
    else
        mg_copy(group, to.base, from, bytes);
}

#endif
