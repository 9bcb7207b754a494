/* The neighbourhood collectives: one round, with a message for each edge of the topology. */
#include "core/coll/algorithms.h"
#include "core/coll/round.h"

enum { GETS_DATA = 1, GIVES_DATA = 2 };

static void mark_peers(const mg_collective *call, const mg_topology *topology, bool clears)
{
    for (int i = 0; i < topology->outdegree + topology->indegree; i++) {
        const bool sends = i < topology->outdegree;
        const int index = sends ? i : i - topology->outdegree;
        const int peer = (sends ? topology->destinations : topology->sources)[index];
        if (peer == MPI_PROC_NULL)
            continue;
        if (clears)
            topology->marks[peer] = 0;
        else if (mg_pieces_bytes(sends ? &call->in : &call->out, index))
            topology->marks[peer] |= sends ? GETS_DATA : GIVES_DATA;
    }
}

static void add_edge(mg_round *round, enum mg_role role, int peer, const mg_pieces *pieces,
                     int index)
{
    if (peer == MPI_PROC_NULL)
        return;
    round->is_mutual = round->call->colls->topology.marks[peer] == (GETS_DATA | GIVES_DATA);
    mg_round_add_piece(round, role, peer, pieces, index);
}

int mg_collective_with_neighbours(mg_collective *call)
{
    const mg_topology *topology = &call->colls->topology;
    mg_round round = {.call = call};
    const mg_span zero = {.start = (char *)&call->context->dev->head.zero,
                          .bytes = sizeof(uint64_t)};
    for (int i = 0; call->zeroes && i < topology->indegree; i++)
        if (topology->sources[i] == MPI_PROC_NULL) {
            mg_round_add(&round, MG_SEND, call->rank, zero);
            mg_round_add_piece(&round, MG_RECV, call->rank, &call->out, i);
        }
    mark_peers(call, topology, false);
    for (int i = 0; i < topology->outdegree; i++)
        add_edge(&round, MG_SEND, topology->destinations[i], &call->in,
                 call->pattern->spreads ? i : 0);
    for (int turn = 0; turn < topology->indegree; turn++) {
        const int i = mg_topology_source_in_turn(topology, turn);
        add_edge(&round, MG_RECV, topology->sources[i], &call->out, i);
    }
    mark_peers(call, topology, true);
    return mg_round_run(&round);
}
