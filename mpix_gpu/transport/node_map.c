/* Sorts the ranks into nodes. */
#include "transport/node_map.h"

#include <stdlib.h>
#include <string.h>

#include "util/error.h"

typedef struct key_array {
    const char *keys;
    size_t bytes, stride;
} key_array;

static int compare_keys(const key_array *array, int one, int other)
{
    return memcmp(array->keys + (size_t)one * array->stride,
                  array->keys + (size_t)other * array->stride, array->bytes);
}

static int by_key(const void *left, const void *right, void *array)
{
    const int one = *(const int *)left, other = *(const int *)right;
    const int order = compare_keys(array, one, other);
    return order ? order : one - other;
}

static int by_node(const void *left, const void *right, void *node_of)
{
    const int one = *(const int *)left, other = *(const int *)right;
    const int order = ((int *)node_of)[one] - ((int *)node_of)[other];
    return order ? order : one - other;
}

int mg_node_map_create(const void *keys, size_t key_bytes, size_t stride, int size,
                       mg_node_map *node_map)
{
    key_array array = {keys, key_bytes, stride};
    int *node_of = calloc(3 * (size_t)size + 1, sizeof(int));
    if (!node_of)
        return MG_NO_MEMORY();
    int *ranks = node_of + size;
    *node_map = (mg_node_map){0, node_of, ranks, ranks + size, size};
    for (int rank = 0; rank < size; rank++)
        ranks[rank] = rank;
    qsort_r(ranks, (size_t)size, sizeof *ranks, by_key, &array);
    /* At first a node goes by its first rank. */
    for (int i = 0; i < size; i++)
        node_of[ranks[i]] =
            i && !compare_keys(&array, ranks[i - 1], ranks[i]) ? node_of[ranks[i - 1]] : ranks[i];
    qsort_r(ranks, (size_t)size, sizeof *ranks, by_node, node_of);
    for (int place = 0; place < size; place++) {
        if (node_of[ranks[place]] == ranks[place])
            node_map->starts[node_map->nodes++] = place;
        node_of[ranks[place]] = node_map->nodes - 1;
    }
    node_map->starts[node_map->nodes] = size;
    for (const int *start = node_map->starts; start < node_map->starts + node_map->nodes; start++)
        node_map->fewest =
            start[1] - *start < node_map->fewest ? start[1] - *start : node_map->fewest;
    return MPI_SUCCESS;
}

void mg_node_map_destroy(mg_node_map *node_map)
{
    free(node_map->node_of);
    *node_map = (mg_node_map){0};
}
