/* Flag-in-data transfers. Every 8-byte word holds 4 bytes of data and a 4-byte flag, so the reader
 * can tell from the word itself that it has arrived, and the writer needs no fence. Each use of a
 * word has another flag than the use before, and no word is skipped, so flags may wrap. */
#ifndef MG_PROTOCOL_PACKET_H
#define MG_PROTOCOL_PACKET_H

#include "device/protocol/shim.h"

enum { MG_PACKET_BYTES = 8, MG_PACKET_DEPTH = 8 };

/* Packed words in a ring. The flag goes up by one where the ring wraps. */
typedef struct mg_window {
    uint64_t *words;
    uint32_t first, mask, flag;
} mg_window;

MG_FN mg_window mg_window_flat(const void *words, uint32_t flag)
{
    mg_window window = {(uint64_t *)words, 0, UINT32_MAX, flag};
    return window;
}

MG_FN uint64_t *mg_window_at(mg_window window, uint32_t packet)
{
    return window.words + ((window.first + 2 * packet) & window.mask);
}

MG_FN uint32_t mg_window_flag(mg_window window, uint32_t packet)
{
    return window.flag + (window.first + 2 * packet > window.mask);
}

MG_FN void mg_packet_put(mg_window window, uint32_t index, uint64_t data)
{
    uint64_t flag = (uint64_t)mg_window_flag(window, index) << 32;
    mg_packet packet = {flag | (uint32_t)data, flag | data >> 32};
    mg_store_packet(mg_window_at(window, index), packet);
}

MG_FN bool mg_packet_has(mg_packet packet, uint32_t flag)
{
    return (uint32_t)(packet.low >> 32) == flag && (uint32_t)(packet.high >> 32) == flag;
}

MG_FN uint64_t mg_packet_data(mg_packet packet)
{
    return (uint32_t)packet.low | packet.high << 32;
}

MG_FN uint32_t mg_packets_for(uint32_t bytes)
{
    return (bytes + MG_PACKET_BYTES - 1) / MG_PACKET_BYTES;
}

/* The packets that can be moved with aligned 8-byte accesses. */
MG_FN uint32_t mg_whole_packets(const char *buffer, uint32_t bytes)
{
    return (uintptr_t)buffer % MG_PACKET_BYTES ? 0 : bytes / MG_PACKET_BYTES;
}

/* One thread's loads in flight. */
typedef struct mg_batch {
    uint64_t data[MG_PACKET_DEPTH];
} mg_batch;

MG_FN mg_batch mg_batch_load(mg_group group, const char *from, uint32_t whole, uint32_t base,
                             uint32_t depth)
{
    mg_batch batch = {{0}};
    MG_UNROLL
    for (uint32_t i = 0; i < depth; i++)
        if (base + i * mg_threads(group) < whole)
            batch.data[i] =
                mg_load_user(from + (size_t)(base + i * mg_threads(group)) * MG_PACKET_BYTES);
    return batch;
}

/* The first loads of mg_pack, apart, so that they can travel with the loads that find its window.
 */
MG_FN mg_batch mg_pack_begin(mg_group group, const char *from, uint32_t bytes, uint32_t depth)
{
    return mg_batch_load(group, from, mg_whole_packets(from, bytes), mg_thread(group), depth);
}

/* The group writes `packets` packets, which may be more than the bytes need. */
MG_FN void mg_pack(mg_group group, mg_window window, const char *from, uint32_t bytes,
                   uint32_t packets, uint32_t depth, mg_batch batch)
{
    const uint32_t threads = mg_threads(group), whole = mg_whole_packets(from, bytes);
    for (uint32_t base = mg_thread(group);;) {
        MG_UNROLL
        for (uint32_t i = 0; i < depth; i++)
            if (base + i * threads < whole)
                mg_packet_put(window, base + i * threads, batch.data[i]);
        base += depth * threads;
        if (!MG_RARELY(base < whole))
            break;
        batch = mg_batch_load(group, from, whole, base, depth);
    }
    for (uint32_t index = whole + mg_thread(group); MG_RARELY(index < packets); index += threads) {
        uint64_t data = 0;
        MG_UNROLL
        for (uint32_t i = 0; i < MG_PACKET_BYTES; i++)
            if (index * MG_PACKET_BYTES + i < bytes)
                data |= (uint64_t)(unsigned char)from[index * MG_PACKET_BYTES + i] << 8 * i;
        mg_packet_put(window, index, data);
    }
}

/* The group copies out the packets that have arrived. Returns whether this thread
 * missed any; the call can then simply be repeated. */
MG_FN bool mg_unpack(mg_group group, mg_window window, char *to, uint32_t bytes, uint32_t packets,
                     uint32_t depth)
{
    const uint32_t threads = mg_threads(group), whole = mg_whole_packets(to, bytes);
    bool missed = false;
    for (uint32_t base = mg_thread(group); base < whole; base += depth * threads) {
        mg_packet got[MG_PACKET_DEPTH] = {{0, 0}};
        MG_UNROLL
        for (uint32_t i = 0; i < depth; i++)
            if (base + i * threads < whole)
                got[i] = mg_load_packet(mg_window_at(window, base + i * threads));
        MG_UNROLL
        for (uint32_t i = 0; i < depth; i++) {
            const uint32_t index = base + i * threads;
            const bool here = mg_packet_has(got[i], mg_window_flag(window, index));
            if (index < whole && here)
                mg_store_user(to + (size_t)index * MG_PACKET_BYTES, mg_packet_data(got[i]));
            missed |= index < whole && !here;
        }
    }
    for (uint32_t index = whole + mg_thread(group); MG_RARELY(index < packets); index += threads) {
        mg_packet packet = mg_load_packet(mg_window_at(window, index));
        if (!mg_packet_has(packet, mg_window_flag(window, index)))
            return true;
        MG_UNROLL
        for (uint32_t i = 0; i < MG_PACKET_BYTES; i++)
            if (index * MG_PACKET_BYTES + i < bytes)
                to[index * MG_PACKET_BYTES + i] = (char)(mg_packet_data(packet) >> 8 * i);
    }
    return missed;
}

/* Notes are written and read by one thread. */
MG_FN void mg_note_put(mg_window window, uint64_t first, uint64_t second, uint64_t third)
{
    mg_packet_put(window, 0, first);
    mg_packet_put(window, 1, second);
    mg_packet_put(window, 2, third);
}

/* Returns whether all of the note has one flag, and gives that flag as the window would name it. */
MG_FN bool mg_note_read(mg_window window, mg_note *note, uint32_t *flag)
{
    mg_packet packets[3];
    MG_UNROLL
    for (uint32_t i = 0; i < 3; i++)
        packets[i] = mg_load_packet(mg_window_at(window, i));
    bool whole = true;
    window.flag = *flag = (uint32_t)(packets[0].low >> 32);
    MG_UNROLL
    for (uint32_t i = 0; i < 3; i++) {
        whole &= mg_packet_has(packets[i], mg_window_flag(window, i));
        note->word[i] = mg_packet_data(packets[i]);
    }
    return whole;
}

/* Returns whether the note with the window's flag has arrived. */
MG_FN bool mg_note_get(mg_window window, mg_note *note)
{
    uint32_t flag;
    return mg_note_read(window, note, &flag) && flag == window.flag;
}

MG_FN uint64_t mg_join(uint32_t low, uint32_t high)
{
    return low | (uint64_t)high << 32;
}

#endif
