/* The LL (low latency) format, with the flag in the data. A line is two 8-byte words, each with 4
 * bytes of data and a 4-byte flag. The reader can tell from a word itself that it has arrived, so
 * the writer needs no fence. Each use of a word has another flag than the use before, and no word
 * is skipped, so flags may wrap. */
#pragma once

#include "kernel/prims/unaligned.h"

enum { MG_LL_DEPTH = 8 };

MG_FN mg_cursor mg_cursor_flat(const void *words, uint32_t flag)
{
    mg_cursor cursor = {(uint64_t *)words, 0, UINT32_MAX, flag};
    return cursor;
}

MG_FN uint64_t *mg_ll_line(mg_cursor cursor, uint32_t line)
{
    return cursor.words + ((cursor.first + 2 * line) & cursor.mask);
}

MG_FN uint32_t mg_ll_flag(mg_cursor cursor, uint32_t line)
{
    return cursor.flag + (cursor.first + 2 * line > cursor.mask);
}

MG_FN void mg_ll_put(mg_cursor cursor, uint32_t index, uint64_t data)
{
    uint64_t flag = (uint64_t)mg_ll_flag(cursor, index) << 32;
    mg_vec line = {flag | (uint32_t)data, flag | data >> 32};
    mg_store_vec(mg_ll_line(cursor, index), line);
}

MG_FN bool mg_ll_has_flag(mg_vec line, uint32_t flag)
{
    return (uint32_t)(line.low >> 32) == flag && (uint32_t)(line.high >> 32) == flag;
}

MG_FN uint64_t mg_ll_data(mg_vec line)
{
    return (uint32_t)line.low | line.high << 32;
}

/* Where a message may be shorter than the one before, it leaves old lines behind it. All lines of
 * both buffers are rewritten this often, so that none gets old enough for its flag to wrap. */
#define MG_SCRUB_ROUNDS (UINT32_C(1) << 30)

MG_FN bool mg_ll_is_scrub_round(uint64_t round)
{
    return ((uint32_t)round + 2) % MG_SCRUB_ROUNDS < 2;
}

/* Empty data takes one line, so that the reader still sees it arrive. */
MG_FN uint32_t mg_ll_lines_at_least_one(uint64_t bytes)
{
    return bytes ? ((uint32_t)bytes + MG_WORD_BYTES - 1) / MG_WORD_BYTES : 1;
}

/* The number of lines whose data can be moved with aligned 8-byte accesses. */
MG_FN uint32_t mg_aligned_words(const char *buffer, uint32_t bytes)
{
    return (uintptr_t)buffer % MG_WORD_BYTES ? 0 : bytes / MG_WORD_BYTES;
}

/* The loads that one thread has in flight. */
typedef struct mg_batch {
    uint64_t data[MG_LL_DEPTH];
} mg_batch;

MG_FN mg_batch mg_batch_load(mg_thread_group group, const char *from, uint32_t whole, uint32_t base,
                             uint32_t depth)
{
    mg_batch batch = {{0}};
    MG_UNROLL
    for (uint32_t i = 0; i < depth; i++)
        if (base + i * mg_threads(group) < whole)
            batch.data[i] =
                mg_load_user(from + (size_t)(base + i * mg_threads(group)) * MG_WORD_BYTES);
    return batch;
}

/* Each thread's first `depth` aligned words. */
MG_FN mg_batch mg_ll_prefetch(mg_thread_group group, const char *from, uint32_t bytes,
                              uint32_t depth)
{
    return mg_batch_load(group, from, mg_aligned_words(from, bytes), mg_thread(group), depth);
}

/* The group writes `lines` lines, which may be more than the bytes need. `batch` is from
 * mg_ll_prefetch. */
MG_FN void mg_ll_write(mg_thread_group group, mg_cursor cursor, const char *from, uint32_t bytes,
                       uint32_t lines, uint32_t depth, mg_batch batch)
{
    const uint32_t threads = mg_threads(group), whole = mg_aligned_words(from, bytes);
    for (uint32_t base = mg_thread(group);;) {
        MG_UNROLL
        for (uint32_t i = 0; i < depth; i++)
            if (base + i * threads < whole)
                mg_ll_put(cursor, base + i * threads, batch.data[i]);
        base += depth * threads;
        if (!MG_RARELY(base < whole))
            break;
        batch = mg_batch_load(group, from, whole, base, depth);
    }
    for (uint32_t index = whole + mg_thread(group); MG_RARELY(index < lines); index += threads) {
        const uint32_t at = index * MG_WORD_BYTES;
        mg_ll_put(cursor, index, at < bytes ? mg_bytes_load(from + at, bytes - at) : 0);
    }
}

/* The group copies out the lines that have arrived. Returns whether this thread missed any; the
 * call can then be repeated. */
MG_FN bool mg_ll_read(mg_thread_group group, mg_cursor cursor, char *to, uint32_t bytes,
                      uint32_t lines, uint32_t depth)
{
    const uint32_t threads = mg_threads(group), whole = mg_aligned_words(to, bytes);
    bool missed = false;
    for (uint32_t base = mg_thread(group); base < whole; base += depth * threads) {
        mg_vec got[MG_LL_DEPTH] = {{0, 0}};
        MG_UNROLL
        for (uint32_t i = 0; i < depth; i++)
            if (base + i * threads < whole)
                got[i] = mg_load_vec(mg_ll_line(cursor, base + i * threads));
        MG_UNROLL
        for (uint32_t i = 0; i < depth; i++) {
            const uint32_t index = base + i * threads;
            const bool here = mg_ll_has_flag(got[i], mg_ll_flag(cursor, index));
            if (index < whole && here)
                mg_store_user(to + (size_t)index * MG_WORD_BYTES, mg_ll_data(got[i]));
            missed |= index < whole && !here;
        }
    }
    for (uint32_t index = whole + mg_thread(group); MG_RARELY(index < lines); index += threads) {
        mg_vec line = mg_load_vec(mg_ll_line(cursor, index));
        if (!mg_ll_has_flag(line, mg_ll_flag(cursor, index)))
            return true;
        const uint32_t at = index * MG_WORD_BYTES;
        if (at < bytes)
            mg_bits_store(to + at, (uint32_t)mg_min(bytes - at, MG_WORD_BYTES), mg_ll_data(line));
    }
    return missed;
}

/* One thread writes an LL message, and one thread reads it. */
MG_FN void mg_ll_msg_put(mg_cursor cursor, uint64_t first, uint64_t second, uint64_t third)
{
    mg_ll_put(cursor, 0, first);
    mg_ll_put(cursor, 1, second);
    mg_ll_put(cursor, 2, third);
}

/* Returns whether the whole message is of one use of the buffer, and gives the flag of that use. */
MG_FN bool mg_ll_msg_read(mg_cursor cursor, mg_ll_msg *msg, uint32_t *flag)
{
    mg_vec lines[3];
    MG_UNROLL
    for (uint32_t i = 0; i < 3; i++)
        lines[i] = mg_load_vec(mg_ll_line(cursor, i));
    bool whole = true;
    cursor.flag = *flag = (uint32_t)(lines[0].low >> 32);
    MG_UNROLL
    for (uint32_t i = 0; i < 3; i++) {
        whole &= mg_ll_has_flag(lines[i], mg_ll_flag(cursor, i));
        msg->word[i] = mg_ll_data(lines[i]);
    }
    return whole;
}

/* Returns whether the message with the cursor's flag has arrived. */
MG_FN bool mg_ll_msg_get(mg_cursor cursor, mg_ll_msg *msg)
{
    uint32_t flag;
    return mg_ll_msg_read(cursor, msg, &flag) && flag == cursor.flag;
}

MG_FN uint64_t mg_join(uint32_t low, uint32_t high)
{
    return low | (uint64_t)high << 32;
}
