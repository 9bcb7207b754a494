/* Kept plans, by the array of requests that each is for. So a program that starts or waits for the
 * same persistent requests again and again plans only once. */
#pragma once

#include "core/plan/plan.h"

enum { MG_PLAN_CACHE_BITS = 6 };

typedef struct mg_plan_cache {
    struct mg_cached_plan *slots[1 << MG_PLAN_CACHE_BITS];
} mg_plan_cache;

/* A key is an array of at least one pointer. Returns null if there is no plan for it. */
mg_plan *mg_plan_cache_find(const mg_plan_cache *cache, const void *key, size_t bytes);
/* Returns a zeroed plan, which may take the place of another, or null if there is no memory. */
mg_plan *mg_plan_cache_add(mg_plan_cache *cache, const void *key, size_t bytes);
void mg_plan_cache_clear(mg_plan_cache *cache);
