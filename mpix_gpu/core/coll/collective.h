/* One collective call, from its arguments to the launches that carry it out. Nothing is set up
 * between the ranks: within a node a team's kernel does it, and elsewhere direct messages under
 * tags that programs cannot use. So the host never waits for a peer, and any call can be captured.
 */
#ifndef MG_CORE_COLL_COLLECTIVE_H
#define MG_CORE_COLL_COLLECTIVE_H

#include "core/coll/kinds.h"
#include "core/coll/pieces.h"
#include "core/p2p/request.h"

enum { MG_MOST_WORKSPACES = 2 };

typedef struct mg_collective {
    /* As the program gave them. */
    enum mg_collective_kind kind;
    mg_pieces in, out;
    int root;
    MPI_Op op;

    mg_queue *queue;
    const mg_pattern *pattern;
    int rank, size;
    bool sends, receives; /* this rank */
    bool in_place;
    uint64_t piece; /* the bytes that one rank has for another, unless they vary */
    mg_arithmetic how;
    uint64_t element_bytes;
    bool user_defined; /* the operation */
    uint32_t signature;
    mg_node_map node_map;
    mg_piece workspaces[MG_MOST_WORKSPACES];
} mg_collective;

/* An error in the arguments changes nothing. One after the first launch fails the queue. */
int mg_collective_run(mg_queue *queue, mg_collective *call);

/* arguments.c: fills in the rest of the call, up to its signature. */
int mg_collective_check(mg_collective *call);
/* Whether the stream can take every piece, for a call that will not find out at its first launch.
 */
int mg_collective_locate(const mg_collective *call);
/* All that this rank sends, or receives, in a call whose pieces do not vary. */
int mg_collective_span(const mg_collective *call, bool in, mg_span *span);

/* Memory of the stream's, until the call returns. */
int mg_collective_workspace(mg_collective *call, uint64_t bytes, mg_span *span);

/* The ways to carry it out. The first is for a call of one node, whose pieces do not vary. */
int mg_collective_in_team(mg_collective *call);
int mg_collective_by_copy_engines(mg_collective *call);
int mg_collective_pairwise(mg_collective *call);
int mg_collective_relay(mg_collective *call); /* an alltoall, with few partners */
int mg_collective_barrier(mg_collective *call);
int mg_collective_broadcast(mg_collective *call);
int mg_collective_tree(mg_collective *call); /* a gather or a scatter */
int mg_collective_allgather(mg_collective *call);
int mg_collective_reduce(mg_collective *call); /* any of the reductions */

/* user_op.c: the calling thread waits for the stream, and applies a user-defined operation. */
int mg_collective_apply(const mg_collective *call, const mg_combination *job);

static inline int32_t mg_collective_tag(const mg_collective *call)
{
    return MG_COLLECTIVE_TAG - (int32_t)call->signature;
}

/* Of a span without a layout. */
static inline mg_span mg_span_part(mg_span span, uint64_t offset, uint64_t bytes)
{
    return (mg_span){.start = mg_pointer((uintptr_t)span.start + offset), .bytes = bytes};
}

#endif
