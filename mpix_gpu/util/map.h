/* A hash table from non-zero 64-bit keys to 64-bit values. A zeroed mg_map is an empty table. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef union mg_value {
    void *pointer;
    uint64_t number;
} mg_value;

typedef struct mg_map {
    struct mg_map_slot {
        uint64_t key;
        mg_value value;
    } * slots;
    size_t size, count;
} mg_map;

/* Returns null if the key is absent. */
mg_value *mg_map_find(const mg_map *map, uint64_t key);
/* The key must be absent. */
int mg_map_add(mg_map *map, uint64_t key, mg_value value);
void mg_map_remove(mg_map *map, uint64_t key);
/* Iterates over the values. Start `cursor` at 0. It returns null at the end. */
mg_value *mg_map_next(const mg_map *map, size_t *cursor);
void mg_map_destroy(mg_map *map);

/* FNV-1a. */
static inline uint64_t mg_hash_text(const char *text)
{
    uint64_t hash = UINT64_C(14695981039346656037);
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * UINT64_C(1099511628211);
    return hash;
}

/* Adds a word to a hash, whose high bits are the best mixed. */
static inline uint64_t mg_hash_word(uint64_t hash, uint64_t word)
{
    return (hash ^ hash >> 32 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}
