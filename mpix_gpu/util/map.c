#include "util/map.h"

#include <stdlib.h>

#include "util/error.h"

static size_t home_of(const mg_map *map, uint64_t key)
{
    return (size_t)((key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15) >> 32) & (map->size - 1);
}

/* Returns the key's slot, or the empty slot where the key would go. */
static struct mg_map_slot *probe(const mg_map *map, uint64_t key)
{
    size_t at = home_of(map, key);
    while (map->slots[at].key && map->slots[at].key != key)
        at = (at + 1) & (map->size - 1);
    return &map->slots[at];
}

mg_value *mg_map_find(const mg_map *map, uint64_t key)
{
    struct mg_map_slot *slot = map->size ? probe(map, key) : NULL;
    return slot && slot->key ? &slot->value : NULL;
}

int mg_map_add(mg_map *map, uint64_t key, mg_value value)
{
    if (2 * map->count >= map->size) {
        mg_map grown = {NULL, map->size ? 2 * map->size : 16, map->count};
        grown.slots = calloc(grown.size, sizeof *grown.slots);
        if (!grown.slots)
            return MG_NO_MEMORY();
        for (size_t i = 0; i < map->size; i++)
            if (map->slots[i].key)
                *probe(&grown, map->slots[i].key) = map->slots[i];
        free(map->slots);
        *map = grown;
    }
    *probe(map, key) = (struct mg_map_slot){key, value};
    map->count++;
    return MPI_SUCCESS;
}

void mg_map_remove(mg_map *map, uint64_t key)
{
    if (!mg_map_find(map, key))
        return;
    const size_t mask = map->size - 1;
    size_t hole = (size_t)(probe(map, key) - map->slots);
    /* Move back each later entry whose probe sequence the hole would break. */
    for (size_t at = (hole + 1) & mask; map->slots[at].key; at = (at + 1) & mask)
        if (((at - home_of(map, map->slots[at].key)) & mask) >= ((at - hole) & mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    map->slots[hole].key = 0;
    map->count--;
}

mg_value *mg_map_next(const mg_map *map, size_t *cursor)
{
    while (*cursor < map->size)
        if (map->slots[(*cursor)++].key)
            return &map->slots[*cursor - 1].value;
    return NULL;
}

void mg_map_destroy(mg_map *map)
{
    free(map->slots);
    *map = (mg_map){0};
}
