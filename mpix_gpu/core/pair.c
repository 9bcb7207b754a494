#include "core/pair.h"

#include <inttypes.h>

#include "device/wrap.h"
#include "util/log.h"

enum { BOUNCE_ALIGN = 256, ONE_FAR_LANE_BYTES = 32 << 10 };

bool mg_pair_is_packed(const mg_terms *terms, uint64_t bytes)
{
    return bytes <= MG_PACKED_LANE_BYTES * mg_min(terms->lanes, MG_PACKED_LANES);
}

/* The lanes of a far pair meet behind a fence, which costs more than they save on a short copy. */
static uint64_t usual_lane_bytes(const mg_step *step, const mg_peers *peers, uint64_t bytes)
{
    if (step->far && peers->net->gated && bytes <= ONE_FAR_LANE_BYTES)
        return ONE_FAR_LANE_BYTES;
    return mg_pair_is_packed(&peers->terms, bytes) ? MG_PACKED_LANE_BYTES : MG_LANE_BYTES;
}

/* The lanes are the sender's to choose, since it needs them before the route is known. */
static void cut_lanes(mg_step *step, const mg_peers *peers, const mg_side *sender)
{
    const uint64_t usual = usual_lane_bytes(step, peers, sender->bytes);
    step->bytes = sender->bytes;
    step->lanes = (uint8_t)mg_lanes_for(
        step->bytes, sender->lane_bytes ? sender->lane_bytes : usual, peers->terms.lanes);
    step->pair.lane_bytes = mg_lane_bytes(step->bytes, step->lanes);
}

static uint64_t bounce_offset(const mg_step *step)
{
    return mg_round_up(step->lanes * sizeof(mg_lane), BOUNCE_ALIGN);
}

static int take_lanes(mg_pair *pair, mg_node *node, uint64_t bounce_bytes)
{
    MG_TRY(mg_pool_take(&node->pool, bounce_offset(&pair->step) + bounce_bytes, &pair->piece));
    return node->terms->wraps
               ? mg_wrap_lanes(node->device, (mg_lane *)pair->piece.address, pair->step.lanes)
               : MPI_SUCCESS;
}

static bool suits_engine(const mg_pair *pair, const mg_node *node)
{
    return pair->step.bytes >= node->terms->engine_bytes && pair->step.channel != node->rank;
}

static int take_memory(mg_pair *pair, mg_node *node, mg_ranges *bells, uint64_t bounce_bytes)
{
    MG_TRY(take_lanes(pair, node, bounce_bytes));
    pair->mine.piece = mg_piece_remote(&pair->piece);
    pair->mine.piece_address = pair->piece.address;
    /* When the bells run out, kernels do the waiting. */
    uint64_t bell;
    pair->mine.bell =
        (node->terms->bells || suits_engine(pair, node)) && mg_ranges_take(bells, 1, &bell)
            ? (int32_t)bell
            : -1;
    if (pair->mine.bell >= 0) {
        uint64_t *used = (uint64_t *)node->peers[node->rank].bells.host + MG_BELLS;
        __atomic_store_n(used, mg_max(*used, bell + 1), __ATOMIC_RELAXED);
    }
    return MPI_SUCCESS;
}

static int prepare_far(mg_pair *pair, mg_peers *peers)
{
    MG_TRY(take_lanes(pair, &peers->node, 0));
    pair->step.pair.mine = (mg_lane *)pair->piece.address;
    MG_TRY(peers->net->ops->open_pair(peers->net, &pair->step, &pair->mine.far, &pair->far));
    pair->mine.at_limit = !pair->far;
    if (!pair->far)
        return MG_FAIL(
            MPI_ERR_NO_MEM,
            "a queue can hold at most %d persistent requests whose peers are on other nodes",
            MG_TERMINALS);
    pair->mine.route = pair->step.route;
    return MPI_SUCCESS;
}

int mg_pair_prepare_send(mg_pair *pair, mg_peers *peers, mg_ranges *bells)
{
    cut_lanes(&pair->step, peers, &pair->mine);
    return pair->step.far ? prepare_far(pair, peers) : take_memory(pair, &peers->node, bells, 0);
}

static bool can_map(const mg_pair *pair, const mg_node *node)
{
    if (pair->step.channel == node->rank)
        return pair->mine.buffer_address && pair->theirs.buffer_address;
    return pair->mine.buffer.region.memory != MG_MEMORY_NONE &&
           pair->theirs.buffer.region.memory != MG_MEMORY_NONE;
}

bool mg_pair_map_buffer(mg_pair *pair, mg_node *node)
{
    mg_step *step = &pair->step;
    step->pair.remote = pair->theirs.buffer_address;
    if (step->channel == node->rank ||
        mg_node_map(node, step->channel, &pair->theirs.buffer, true, &pair->their_buffer,
                    &step->pair.remote) == MPI_SUCCESS)
        return true;
    mg_log(MG_LOG_INFO, "%s", mg_message());
    return false;
}

static void log_staging(const mg_pair *pair, const char *cause)
{
    const mg_step *step = &pair->step;
    if (step->tag > MG_HALO_TAG)
        mg_log(MG_LOG_INFO,
               "the persistent message of %" PRIu64 " bytes from rank %d with tag %d goes through "
               "staging, since %s",
               step->bytes, step->peer, step->tag, cause);
}

int mg_pair_prepare_receive(mg_pair *pair, mg_peers *peers, mg_ranges *bells, bool may_map)
{
    mg_node *node = &peers->node;
    mg_step *step = &pair->step;
    step->tag = pair->theirs.tag;
    MG_TRY(mg_peers_route(peers, step, false));
    cut_lanes(step, peers, &pair->theirs);
    if (step->far) {
        log_staging(pair, "the peer is reached through the network");
        return prepare_far(pair, peers);
    }
    step->route = mg_pair_is_packed(&peers->terms, step->bytes) ? MG_ROUTE_PACKED
                  : may_map && can_map(pair, node) && mg_pair_map_buffer(pair, node)
                      ? MG_ROUTE_MAPPED
                      : MG_ROUTE_STAGED;
    pair->mine.route = step->route;
    if (step->route == MG_ROUTE_STAGED)
        log_staging(pair, pair->mine.buffer_address && pair->theirs.buffer_address
                              ? "the ranks cannot map each other's buffers"
                              : "it is not contiguous");
    return take_memory(pair, node, bells,
                       step->route == MG_ROUTE_MAPPED
                           ? suits_engine(pair, node) * sizeof(mg_lane) * step->lanes
                           : 2 * mg_bounce_bytes(step->route, step->lanes, step->pair.lane_bytes));
}

static int connect_near(mg_pair *pair, mg_node *node)
{
    mg_step *step = &pair->step;
    char *theirs = pair->theirs.piece_address;
    if (step->channel != node->rank)
        MG_TRY(mg_node_map(node, step->channel, &pair->theirs.piece, false, &pair->their_piece,
                           &theirs));
    if (step->route == MG_ROUTE_MAPPED)
        step->pair.lane_bytes = mg_min(step->pair.lane_bytes, MG_STRIPE_BYTES);
    step->pair.mine = (mg_lane *)pair->piece.address;
    step->pair.theirs = (mg_lane *)theirs;
    if (step->route != MG_ROUTE_MAPPED)
        step->pair.remote =
            (step->role == MG_RECV ? pair->piece.address : theirs) + bounce_offset(step);
    step->pair.my_bell = step->pair.their_bell = NULL;
    const bool has_bells = pair->mine.bell >= 0 && pair->theirs.bell >= 0;
    const bool by_engine = has_bells && step->route == MG_ROUTE_MAPPED && suits_engine(pair, node);
    pair->by_engine = by_engine && pair->receives && node->device->ops->open_beside;
    /* Its own copy would meet the engine's. */
    if (by_engine && !pair->receives)
        step->role = MG_SEND;
    if (has_bells && (by_engine || node->terms->bells)) {
        step->pair.my_bell = (uint64_t *)node->peers[node->rank].bells.address + pair->mine.bell;
        step->pair.their_bell =
            (uint64_t *)node->peers[step->channel].bells.address + pair->theirs.bell;
    }
    return MPI_SUCCESS;
}

int mg_pair_connect(mg_pair *pair, mg_peers *peers)
{
    const mg_step *step = &pair->step;
    if (pair->far)
        peers->net->ops->join_pair(peers->net, pair->far, &pair->theirs.far);
    else
        MG_TRY(connect_near(pair, &peers->node));
    mg_log(MG_LOG_DEBUG, "paired with rank %d, tag %d: %" PRIu64 " bytes, %s, %d lanes", step->peer,
           step->tag, step->bytes,
           step->route == MG_ROUTE_PACKED   ? "packed"
           : step->route == MG_ROUTE_STAGED ? "staged"
           : pair->by_engine                ? "mapped, by copy engine"
                                            : "mapped",
           step->lanes);
    return MPI_SUCCESS;
}

void mg_pair_strip(mg_pair *pair, mg_peers *peers, mg_ranges *bells)
{
    mg_node *node = &peers->node;
    if (pair->far)
        peers->net->ops->close_pair(peers->net, pair->far);
    pair->far = NULL;
    mg_mapping_release(&node->mappings, &pair->their_buffer);
    mg_mapping_release(&node->mappings, &pair->their_piece);
    mg_pool_give(&node->pool, &pair->piece);
    if (pair->mine.bell >= 0)
        mg_ranges_give(bells, (uint64_t)pair->mine.bell, 1);
    pair->mine.bell = -1;
}
