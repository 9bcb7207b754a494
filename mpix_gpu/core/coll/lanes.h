/* Lanes spread a large collective over the NICs of each node. Lane n is the n-th rank of every
 * node. It carries the n-th slice of the data between the nodes, and then shares that within its
 * own. With one lane, the nodes' leaders carry all. */
#pragma once

#include "core/coll/round.h"

typedef struct mg_lanes {
    const mg_collective *call;
    int count;
    int node, own; /* this rank's; `own` is not below `count` if it is in no lane */
    uint64_t unit; /* slices begin at multiples of this */
} mg_lanes;

/* All ranks choose alike, by the bytes that a node sends at once. */
mg_lanes mg_lanes_choose(const mg_collective *call, uint64_t bytes, uint64_t unit);

static inline bool mg_lanes_carries(const mg_lanes *lanes)
{
    return lanes->own < lanes->count;
}

/* The rank of this rank's lane on that node. */
static inline int mg_lanes_peer(const mg_lanes *lanes, int node)
{
    const mg_node_map *node_map = &lanes->call->node_map;
    return mg_node_map_rank(node_map, mg_node_map_start(node_map, node) + lanes->own);
}

/* This rank's slice. With several lanes, the data must have no layout. */
mg_span mg_lanes_slice(const mg_lanes *lanes, mg_span data);

typedef mg_wanted mg_wanted_by(const mg_collective *call, int rank);

/* Gives each rank of the node what it wants of the lanes' slices of `data`, in `out`. */
int mg_lanes_distribute(const mg_lanes *lanes, mg_span data, mg_wanted_by *wanted_by, mg_span out);
/* Gives each rank of the node the slices that it lacks, in place. */
int mg_lanes_share(const mg_lanes *lanes, mg_span data);
