/* A direct-mapped cache. */
#include "core/plan/cache.h"

#include <stdlib.h>
#include <string.h>

typedef struct mg_cached_plan {
    mg_plan plan;
    size_t bytes;
    char key[];
} mg_cached_plan;

/* The two ends and the length tell most arrays apart, at a cost that does not grow with them. */
static size_t slot_of(const void *key, size_t bytes)
{
    uint64_t first, last;
    memcpy(&first, key, sizeof first);
    memcpy(&last, (const char *)key + bytes - sizeof last, sizeof last);
    return (first + 3 * last + bytes) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - MG_PLAN_CACHE_BITS);
}

static void evict(mg_cached_plan **slot)
{
    if (*slot)
        mg_plan_destroy(&(*slot)->plan);
    free(*slot);
    *slot = NULL;
}

mg_plan *mg_plan_cache_find(const mg_plan_cache *cache, const void *key, size_t bytes)
{
    mg_cached_plan *cached = cache->slots[slot_of(key, bytes)];
    return cached && cached->bytes == bytes && !memcmp(cached->key, key, bytes) ? &cached->plan
                                                                                : NULL;
}

mg_plan *mg_plan_cache_add(mg_plan_cache *cache, const void *key, size_t bytes)
{
    mg_cached_plan **slot = &cache->slots[slot_of(key, bytes)];
    evict(slot);
    if (!(*slot = calloc(1, sizeof **slot + bytes)))
        return NULL;
    (*slot)->bytes = bytes;
    memcpy((*slot)->key, key, bytes);
    return &(*slot)->plan;
}

void mg_plan_cache_clear(mg_plan_cache *cache)
{
    for (size_t i = 0; i < 1 << MG_PLAN_CACHE_BITS; i++)
        evict(&cache->slots[i]);
}
