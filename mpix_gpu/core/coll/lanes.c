/* Cuts data into the lanes' slices, and passes those round a node. */
#include "core/coll/lanes.h"

/* A slice takes about as long on the wire as sharing it takes to begin. */
enum { LEAST_SLICE_BYTES = 128 << 10 };

mg_lanes mg_lanes_choose(const mg_collective *call, uint64_t bytes, uint64_t unit)
{
    const mg_node_map *node_map = &call->node_map;
    const int *local_index = call->context->peers.config.local_index;
    return (mg_lanes){call,
                      (int)mg_max(1, mg_min(bytes / LEAST_SLICE_BYTES, (uint64_t)node_map->fewest)),
                      mg_node_map_node(node_map, call->rank),
                      node_map->node_of ? local_index[call->rank] : 0, unit};
}

static mg_wanted slice_of(const mg_lanes *lanes, int lane, uint64_t bytes)
{
    const uint64_t share = mg_round_up(bytes / (uint64_t)lanes->count + 1, lanes->unit);
    const uint64_t offset = mg_min((uint64_t)lane * share, bytes);
    return (mg_wanted){offset, mg_min(share, bytes - offset)};
}

/* Only a whole span may have a layout. */
static mg_span part_of(mg_span span, uint64_t offset, uint64_t bytes)
{
    return bytes == span.bytes ? span : mg_span_part(span, offset, bytes);
}

mg_span mg_lanes_slice(const mg_lanes *lanes, mg_span data)
{
    const mg_wanted slice = slice_of(lanes, lanes->own, data.bytes);
    return part_of(data, slice.offset, slice.bytes);
}

static mg_wanted overlap(mg_wanted one, mg_wanted other)
{
    const uint64_t offset = mg_max(one.offset, other.offset);
    const uint64_t end = mg_min(one.offset + one.bytes, other.offset + other.bytes);
    return (mg_wanted){offset, end > offset ? end - offset : 0};
}

/* Without `wanted_by`, each rank wants all that it lacks. */
int mg_lanes_distribute(const mg_lanes *lanes, mg_span data, mg_wanted_by *wanted_by, mg_span out)
{
    const mg_collective *call = lanes->call;
    const int first = mg_node_map_start(&call->node_map, lanes->node);
    const int members = mg_node_map_count(&call->node_map, lanes->node);
    const mg_wanted all = {0, data.bytes}, own = wanted_by ? wanted_by(call, call->rank) : all;
    mg_round round = {.call = call};
    for (int member = 0; mg_lanes_carries(lanes) && member < members; member++) {
        const int rank = mg_node_map_rank(&call->node_map, first + member);
        const mg_wanted sent = overlap(slice_of(lanes, lanes->own, data.bytes),
                                       wanted_by ? wanted_by(call, rank) : all);
        if (wanted_by || member != lanes->own)
            mg_round_add(&round, MG_SEND, rank, part_of(data, sent.offset, sent.bytes));
    }
    for (int lane = 0; lane < lanes->count; lane++) {
        const mg_wanted received = overlap(slice_of(lanes, lane, data.bytes), own);
        if (wanted_by || lane != lanes->own)
            mg_round_add(&round, MG_RECV, mg_node_map_rank(&call->node_map, first + lane),
                         part_of(out, received.offset - own.offset, received.bytes));
    }
    return mg_round_run(&round);
}

int mg_lanes_share(const mg_lanes *lanes, mg_span data)
{
    return mg_lanes_distribute(lanes, data, NULL, data);
}
