/* A persistent neighbourhood collective. Its pairs have a kept plan, as a halo's do. */
#include <stdlib.h>

#include "core/coll/persistent.h"

typedef struct exchange {
    mg_operation operation;
    mg_p2p *p2p;
    mg_own_pairs pairs;
} exchange;

static int run(mg_operation *operation, unsigned actions)
{
    exchange *self = (exchange *)operation;
    return mg_requests_enqueue(self->p2p, self->pairs.count, self->pairs.requests, actions, NULL);
}

static int end(mg_operation *operation, bool queue_ends)
{
    const int status = mg_own_pairs_end(&((exchange *)operation)->pairs, queue_ends);
    free(operation);
    return status;
}

/* An empty block has a pair too, so that the match finds a neighbour that disagrees. */
static int add_edge(exchange *self, const mg_collective *call, enum mg_role role, int peer,
                    int index)
{
    mg_span span;
    if (peer == MPI_PROC_NULL)
        return MPI_SUCCESS;
    MG_TRY(mg_pieces_one(role == MG_RECV ? &call->out : &call->in, index, &span));
    return mg_own_pairs_add(&self->pairs, call, role, peer, span);
}

static int create_pairs(exchange *self, const mg_collective *call)
{
    const mg_topology *topology = &call->colls->topology;
    MG_TRY(mg_own_pairs_reserve(&self->pairs,
                                (size_t)topology->outdegree + (size_t)topology->indegree));
    for (int i = 0; i < topology->outdegree; i++)
        MG_TRY(add_edge(self, call, MG_SEND, topology->destinations[i],
                        call->pattern->spreads ? i : 0));
    for (int turn = 0; turn < topology->indegree; turn++) {
        const int i = mg_topology_source_in_turn(topology, turn);
        MG_TRY(add_edge(self, call, MG_RECV, topology->sources[i], i));
    }
    return mg_own_pairs_match(&self->pairs, call);
}

int mg_neighbours_init(const mg_collective *call, mg_operation **operation)
{
    exchange *self = malloc(sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    *self = (exchange){{call->pattern->name, run, .end = end}, .p2p = call->colls->p2p};
    const int status = create_pairs(self, call);
    if (status == MPI_SUCCESS)
        *operation = &self->operation;
    else
        end(&self->operation, false);
    return status;
}
