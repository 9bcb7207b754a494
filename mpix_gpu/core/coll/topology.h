/* This rank's neighbours in the topology of the queue's communicator, in MPI's order. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"

/* All zero until it is read. A neighbour may be listed several times, or be MPI_PROC_NULL. */
typedef struct mg_topology {
    bool exists, is_cartesian;
    int indegree, outdegree;
    int *sources, *destinations; /* the first owns the memory of both */
    uint8_t *marks;              /* by rank, for an algorithm to use; zero between calls */
} mg_topology;

/* Reads it at the first call. A communicator that has none gives degrees of 0. */
int mg_topology_read(MPI_Comm comm, mg_topology *topology);
void mg_topology_destroy(mg_topology *topology);

/* The index of the source whose message is received in this turn. The messages between two ranks
 * match in their order. In a periodic dimension of one or two ranks, both neighbours are the same
 * rank, and what it sends downwards comes from above. */
static inline int mg_topology_source_in_turn(const mg_topology *topology, int turn)
{
    return topology->is_cartesian ? turn ^ 1 : turn;
}
