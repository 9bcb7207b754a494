/* Which ranks share a node, for all of a queue's nodes. A rank's place is its position in the list
 * of all ranks by node, and within a node by rank. The nodes are in the order of their first ranks.
 */
#pragma once

#include <stddef.h>

/* Without the arrays, each rank is a node. */
typedef struct mg_node_map {
    int nodes;
    int *node_of; /* by rank; it owns the memory of the others too */
    int *ranks;   /* by place */
    int *starts;  /* by node, and one for the end */
    int fewest;   /* ranks that any node has */
} mg_node_map;

/* Ranks whose keys have the same bytes share a node. The keys are `stride` bytes apart. */
int mg_node_map_create(const void *keys, size_t key_bytes, size_t stride, int size,
                       mg_node_map *node_map);
void mg_node_map_destroy(mg_node_map *node_map);

static inline mg_node_map mg_node_map_flat(int size)
{
    return (mg_node_map){.nodes = size, .fewest = 1};
}

static inline int mg_node_map_node(const mg_node_map *node_map, int rank)
{
    return node_map->node_of ? node_map->node_of[rank] : rank;
}

static inline int mg_node_map_rank(const mg_node_map *node_map, int place)
{
    return node_map->node_of ? node_map->ranks[place] : place;
}

static inline int mg_node_map_start(const mg_node_map *node_map, int node)
{
    return node_map->node_of ? node_map->starts[node] : node;
}

static inline int mg_node_map_count(const mg_node_map *node_map, int node)
{
    return mg_node_map_start(node_map, node + 1) - mg_node_map_start(node_map, node);
}

static inline int mg_node_map_leader(const mg_node_map *node_map, int node)
{
    return mg_node_map_rank(node_map, mg_node_map_start(node_map, node));
}
