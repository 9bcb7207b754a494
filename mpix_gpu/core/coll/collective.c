/* Chooses a collective's algorithm. */
#include "core/coll/collective.h"

#include "core/coll/algorithms.h"
#include "core/coll/net_round.h"

/* No node collective can compute these. */
static bool needs_host_arithmetic(const mg_collective *call)
{
    return call->user_defined || call->how.number.bytes > sizeof(uint64_t);
}

/* In all but small node collectives the members read each other's memory. A call across nodes may
 * pass all ranks' pieces round each node. */
static bool would_read_peers(const mg_collective *call)
{
    const mg_config *config = &call->context->peers.config;
    if (config->node_map.nodes == 1)
        return call->piece > MG_ONESHOT_BYTES || call->piece >= config->copy_engine_bytes;
    return call->kind == MG_CALL_ALLGATHERV ||
           call->piece *
                   (call->pattern->spreads || call->pattern->gathers ? (uint64_t)call->size : 1) >
               MG_ONESHOT_BYTES;
}

/* With each rank as a node, the call consists of messages. */
static mg_node_map choose_node_map(const mg_collective *call)
{
    const mg_config *config = &call->context->peers.config;
    return needs_host_arithmetic(call) || (config->pushes_only && would_read_peers(call))
               ? mg_node_map_flat(config->size)
               : config->node_map;
}

static mg_algorithm *choose(const mg_collective *call)
{
    const mg_config *config = &call->context->peers.config;
    const bool one_node = call->node_map.nodes == 1;
    if (call->pattern->of_neighbours)
        return mg_collective_with_neighbours;
    if (call->pattern->scans)
        return mg_collective_scan;
    if (call->pattern->reduces)
        return one_node && !needs_host_arithmetic(call) && !call->pattern->has_shares
                   ? mg_collective_in_team
                   : mg_collective_reduce;
    if (one_node && (call->kind == MG_CALL_ALLGATHER || call->kind == MG_CALL_ALLTOALL) &&
        call->piece >= config->copy_engine_bytes)
        return mg_collective_by_copy_engines;
    if (one_node)
        return call->pattern->varies ? mg_collective_pairwise : mg_collective_in_team;
    switch (call->kind) {
    case MG_CALL_BARRIER:
        return mg_collective_barrier;
    case MG_CALL_BCAST:
        return mg_collective_broadcast;
    case MG_CALL_GATHER:
    case MG_CALL_SCATTER:
        return mg_collective_tree;
    case MG_CALL_ALLGATHER:
    case MG_CALL_ALLGATHERV:
        return mg_collective_allgather;
    case MG_CALL_ALLTOALL:
        return call->size - 1 > config->max_peers ? mg_collective_relay : mg_collective_pairwise;
    default:
        /* Only the two ends know how long each piece is. */
        return mg_collective_pairwise;
    }
}

/* These algorithms keep partial results, even on one node. */
static bool would_round_twice(const mg_collective *call)
{
    const bool is_flattened = call->node_map.nodes > call->context->peers.config.node_map.nodes;
    return mg_is_half(call->how.number) && (call->pattern->scans || is_flattened);
}

/* Each rank compares its call with its two neighbours in a ring, and so all with all. */
static int check_order(const mg_collective *call)
{
    const mg_order_peer peers[] = {{(call->rank + 1) % call->size, true},
                                   {(call->rank + call->size - 1) % call->size, true}};
    return mg_order_enqueue(call->colls->order, (mg_call_signature){.tag = mg_collective_tag(call)},
                            call->size > 1 ? 2 : 0, peers);
}

int mg_collective_run(mg_colls *colls, mg_collective *call)
{
    mg_context *context = colls->p2p->context;
    const mg_config *config = &context->peers.config;
    MG_TRY(mg_collective_check(colls, call));
    MG_TRY(mg_collective_check_capture(call));
    call->node_map = choose_node_map(call);
    mg_algorithm *const chosen = choose(call);
    /* These find a bad buffer themselves before they enqueue anything. */
    const bool is_one_round = chosen == mg_collective_with_neighbours ||
                              (chosen == mg_collective_pairwise && !call->in_place);
    const bool is_one_stage =
        chosen == mg_collective_in_team || (is_one_round && call->node_map.nodes == 1);
    if (!is_one_stage || config->checks)
        MG_TRY(mg_collective_locate(call));
    if (config->checks)
        MG_TRY(mg_health_check_launches(context, check_order(call)));
    if (!call->piece && !call->pattern->varies && call->kind != MG_CALL_BARRIER)
        return MPI_SUCCESS;

    const uint64_t launches = context->counts.launches;
    const int status =
        would_round_twice(call) ? mg_collective_in_float(call, chosen) : chosen(call);
    mg_collective_give_workspaces(call);
    return launches == context->counts.launches && !config->checks
               ? status
               : mg_health_check_launches(context, status);
}

void mg_colls_destroy(mg_colls *colls)
{
    mg_net_rounds_destroy(colls);
    mg_topology_destroy(&colls->topology);
    mg_pool_destroy(&colls->workspace);
}
