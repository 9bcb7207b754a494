/* Loads and stores of up to 16 bytes of a user's buffer, at any alignment. */
#pragma once

#include "kernel/arch/arch.h"

enum { MG_WORD_BYTES = 8 };

/* These two move up to 8 bytes, as a little-endian number. Unrolled, the bytes' loads are in flight
 * together. */
MG_FN uint64_t mg_bytes_load(const char *from, uint32_t bytes)
{
    uint64_t bits = 0;
    MG_UNROLL
    for (uint32_t i = 0; i < MG_WORD_BYTES; i++)
        if (i < bytes)
            bits |= (uint64_t)(unsigned char)from[i] << 8 * i;
    return bits;
}

MG_FN void mg_bytes_store(char *to, uint32_t bytes, uint64_t bits)
{
    MG_UNROLL
    for (uint32_t i = 0; i < MG_WORD_BYTES; i++)
        if (i < bytes)
            to[i] = (char)(bits >> 8 * i);
}

/* The same, but in one access for an aligned number. */
MG_FN uint64_t mg_bits_load(const char *from, uint32_t bytes)
{
    if (bytes == sizeof(uint64_t) && (uintptr_t)from % sizeof(uint64_t) == 0)
        return mg_load_user(from);
    const bool half = bytes == sizeof(uint32_t) && (uintptr_t)from % sizeof(uint32_t) == 0;
    return half ? mg_load_user32(from) : mg_bytes_load(from, bytes);
}

MG_FN void mg_bits_store(char *to, uint32_t bytes, uint64_t bits)
{
    if (bytes == sizeof(uint64_t) && (uintptr_t)to % sizeof(uint64_t) == 0)
        mg_store_user(to, bits);
    else if (bytes == sizeof(uint32_t) && (uintptr_t)to % sizeof(uint32_t) == 0)
        mg_store_user32(to, (uint32_t)bits);
    else
        mg_bytes_store(to, bytes, bits);
}

MG_COLD mg_vec mg_unit_load_slowly(const char *from, uint32_t bytes)
{
    const uint32_t low = (uint32_t)mg_min(bytes, MG_WORD_BYTES);
    const mg_vec unit = {mg_bits_load(from, low), mg_bits_load(from + low, bytes - low)};
    return unit;
}

/* These two move a unit of 16 bytes, or the `left` bytes up to the buffer's end if that is less. */
MG_FN mg_vec mg_unit_load(const char *from, uint64_t left)
{
    if (MG_RARELY(left < MG_UNIT_BYTES || (uintptr_t)from % MG_UNIT_BYTES))
        return mg_unit_load_slowly(from, (uint32_t)mg_min(left, MG_UNIT_BYTES));
    return mg_load_vec((const uint64_t *)from);
}

MG_FN void mg_unit_store(char *to, uint64_t left, mg_vec unit)
{
    if (left < MG_UNIT_BYTES || (uintptr_t)to % MG_UNIT_BYTES) {
        const uint32_t bytes = (uint32_t)mg_min(left, MG_UNIT_BYTES);
        const uint32_t low = (uint32_t)mg_min(bytes, MG_WORD_BYTES);
        mg_bits_store(to, low, unit.low);
        if (MG_RARELY(bytes > low))
            mg_bits_store(to + low, bytes - low, unit.high);
    } else {
        mg_store_vec((uint64_t *)to, unit);
    }
}
