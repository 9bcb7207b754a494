/* Which ranks share a node, for all of a queue's nodes. A rank's place is its position in the list
 * of all ranks by node, and within a node by rank. The nodes are in the order of their first ranks.
 */
#ifndef MG_TRANSPORT_TIERS_H
#define MG_TRANSPORT_TIERS_H

#include <stddef.h>

/* Without the arrays, each rank is a node. */
typedef struct mg_tiers {
    int nodes;
    int *node_of; /* by rank; it owns the memory of the others too */
    int *ranks;   /* by place */
    int *starts;  /* by node, and one for the end */
} mg_tiers;

/* Ranks whose keys have the same bytes share a node. The keys are `stride` bytes apart. */
int mg_tiers_create(const void *keys, size_t key_bytes, size_t stride, int size, mg_tiers *tiers);
void mg_tiers_destroy(mg_tiers *tiers);

static inline mg_tiers mg_tiers_flat(int size)
{
    return (mg_tiers){.nodes = size};
}

static inline int mg_tiers_node(const mg_tiers *tiers, int rank)
{
    return tiers->node_of ? tiers->node_of[rank] : rank;
}

static inline int mg_tiers_rank(const mg_tiers *tiers, int place)
{
    return tiers->node_of ? tiers->ranks[place] : place;
}

static inline int mg_tiers_start(const mg_tiers *tiers, int node)
{
    return tiers->node_of ? tiers->starts[node] : node;
}

static inline int mg_tiers_leader(const mg_tiers *tiers, int node)
{
    return mg_tiers_rank(tiers, mg_tiers_start(tiers, node));
}

#endif
