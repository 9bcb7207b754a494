/* Graphs of ranks, for the tests of collectives that have a block for each edge. */
#ifndef TEST_TOPOLOGIES_H
#define TEST_TOPOLOGIES_H

#include "collective-buffers.h"

enum { MOST_EDGES = 64 };

/* This rank's edges in one direction. An edge has the same number at both ends. */
typedef struct edge_list {
    int count, peers[MOST_EDGES], numbers[MOST_EDGES];
} edge_list;

typedef struct graph {
    edge_list out, in;
} graph;

/* The edge from one rank to another has the number from * size + to. */
graph complete_graph(void);
/* These replace the queue by one with that topology. */
graph open_cartesian(int dimensions, int periodic[]);
/* Edges may repeat or be loops, and a rank may have none. */
graph open_directed(uint64_t seed);
/* Rank 0 is in the middle, and lists the others backwards. */
graph open_star(void);

#endif
