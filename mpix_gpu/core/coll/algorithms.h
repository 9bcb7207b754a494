/* The algorithms of collectives. collective.c chooses among them. */
#pragma once

#include "core/coll/call.h"

typedef int mg_algorithm(mg_collective *call);

/* On one node. The first is for pieces that do not vary. */
mg_algorithm mg_collective_in_team, mg_collective_by_copy_engines;
/* Every rank sends to every other: directly, or for an alltoall through few partners. */
mg_algorithm mg_collective_pairwise, mg_collective_relay;
/* Across nodes. The tree is for a gather or a scatter. */
mg_algorithm mg_collective_barrier, mg_collective_broadcast, mg_collective_tree,
    mg_collective_allgather, mg_collective_reduce;

/* On any number of nodes. */
mg_algorithm mg_collective_scan, mg_collective_with_neighbours;

/* Runs a reduction of half precision as one of floats. */
int mg_collective_in_float(mg_collective *call, mg_algorithm *algorithm);

/* Enqueues a job on vectors that the stream can reach. */
int mg_combination_enqueue(mg_context *context, const mg_combination *job);
/* Reduces two packed vectors in workspaces, the first from lower ranks. `out` is one of them. */
int mg_collective_combine(const mg_collective *call, const char *lower, const char *higher,
                          mg_span out);
/* The calling thread waits for the stream, and applies a user-defined operation. */
int mg_collective_apply(const mg_collective *call, const mg_combination *job);
