/* One collective call on this rank: its arguments, and what they mean. */
#pragma once

#include "core/coll/pieces.h"
#include "core/coll/topology.h"
#include "core/context/order_check.h"
#include "core/p2p/request.h"
#include "kernel/abi/coll_kinds.h"

enum { MG_MOST_WORKSPACES = 2 };

/* A queue's state for collectives. */
typedef struct mg_colls {
    mg_p2p *p2p;
    mg_order *order;
    mg_matcher *matcher; /* of its pairs, which for a side queue is its main queue's */
    mg_team team;        /* the part of the argument that is the same in all node collectives */
    mg_pool workspace;   /* of device memory */
    mg_map net_pairs;    /* net_round.c's, by peer and direction */
    uint64_t net_rounds;
    mg_topology topology;
} mg_colls;

typedef struct mg_collective {
    /* As the program gave them. */
    enum mg_collective_kind kind;
    mg_pieces in, out;
    mg_pieces shares; /* a reduce-scatter's counts, from which the other two get theirs */
    int root;
    MPI_Op op;
    bool zeroes; /* a word from MPI_PROC_NULL is zero, and not left alone */

    mg_colls *colls;
    mg_context *context;
    const mg_pattern *pattern;
    int rank, size;
    bool sends, receives; /* this rank */
    bool in_place;
    uint64_t piece; /* the bytes that one rank has for another, or 0 if they vary */
    mg_arithmetic how;
    uint64_t element_bytes;
    bool user_defined; /* the operation */
    uint32_t signature;
    mg_node_map node_map;
    mg_piece workspaces[MG_MOST_WORKSPACES];
} mg_collective;

/* Fills in the rest of the call, up to its signature. */
int mg_collective_check(mg_colls *colls, mg_collective *call);
/* For a call that is about to run, or to start. */
int mg_collective_check_capture(const mg_collective *call);
/* The number of pieces of one side of a call that has been checked, or 0 if this rank has no use
 * for the program's arguments there. */
int mg_collective_count_given(const mg_collective *checked, const mg_pieces *given, bool in);
/* Checks that the stream can reach every piece, for a call that has more than one launch. */
int mg_collective_locate(const mg_collective *call);
/* All that this rank sends, or receives, in a call whose pieces do not vary. */
int mg_collective_span(const mg_collective *call, bool in, mg_span *span);

/* Takes memory until the second is called. The host can reach it if the operation is user-defined.
 */
int mg_collective_workspace(mg_collective *call, uint64_t bytes, mg_span *span);
void mg_collective_give_workspaces(mg_collective *call);

/* The part of the reduced vector that a rank gets. */
typedef struct mg_wanted {
    uint64_t offset, bytes;
} mg_wanted;
mg_wanted mg_collective_wanted_by(const mg_collective *call, int rank);

static inline int32_t mg_collective_tag(const mg_collective *call)
{
    return MG_COLLECTIVE_TAG - (int32_t)call->signature;
}

/* Part of a span without a layout. */
static inline mg_span mg_span_part(mg_span span, uint64_t offset, uint64_t bytes)
{
    return (mg_span){.start = mg_pointer((uintptr_t)span.start + offset), .bytes = bytes};
}
