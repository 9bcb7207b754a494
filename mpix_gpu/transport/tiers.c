#include "transport/tiers.h"

#include <stdlib.h>
#include <string.h>

#include "util/error.h"

typedef struct keyring {
    const char *keys;
    size_t bytes, stride;
} keyring;

static int compare_keys(const keyring *ring, int one, int other)
{
    return memcmp(ring->keys + (size_t)one * ring->stride,
                  ring->keys + (size_t)other * ring->stride, ring->bytes);
}

static int by_key(const void *left, const void *right, void *ring)
{
    const int one = *(const int *)left, other = *(const int *)right;
    const int order = compare_keys(ring, one, other);
    return order ? order : one - other;
}

static int by_node(const void *left, const void *right, void *node_of)
{
    const int one = *(const int *)left, other = *(const int *)right;
    const int order = ((int *)node_of)[one] - ((int *)node_of)[other];
    return order ? order : one - other;
}

int mg_tiers_create(const void *keys, size_t key_bytes, size_t stride, int size, mg_tiers *tiers)
{
    keyring ring = {keys, key_bytes, stride};
    int *node_of = calloc(3 * (size_t)size + 1, sizeof(int));
    if (!node_of)
        return MG_NO_MEMORY();
    int *ranks = node_of + size;
    *tiers = (mg_tiers){0, node_of, ranks, ranks + size};
    for (int rank = 0; rank < size; rank++)
        ranks[rank] = rank;
    qsort_r(ranks, (size_t)size, sizeof *ranks, by_key, &ring);
    /* At first a node goes by its first rank. */
    for (int i = 0; i < size; i++)
        node_of[ranks[i]] =
            i && !compare_keys(&ring, ranks[i - 1], ranks[i]) ? node_of[ranks[i - 1]] : ranks[i];
    qsort_r(ranks, (size_t)size, sizeof *ranks, by_node, node_of);
    for (int place = 0; place < size; place++) {
        if (node_of[ranks[place]] == ranks[place])
            tiers->starts[tiers->nodes++] = place;
        node_of[ranks[place]] = tiers->nodes - 1;
    }
    tiers->starts[tiers->nodes] = size;
    return MPI_SUCCESS;
}

void mg_tiers_destroy(mg_tiers *tiers)
{
    free(tiers->node_of);
    *tiers = (mg_tiers){0};
}
