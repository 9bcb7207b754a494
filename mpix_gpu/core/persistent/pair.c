#include "core/persistent/pair.h"

#include <inttypes.h>

#include "backend/wrap.h"
#include "util/log.h"

enum { BOUNCE_ALIGN = 256, ONE_NET_SLICE_BYTES = 32 << 10 };

bool mg_pair_is_ll(const mg_config *config, uint64_t bytes)
{
    return bytes <= MG_LL_SLICE_BYTES * mg_min(config->slices, MG_LL_SLICES);
}

/* The lanes of a far pair meet behind a fence, which costs more than they save on a short copy. */
static uint64_t usual_slice_bytes(const mg_step *step, const mg_peers *peers, uint64_t bytes)
{
    if (step->internode && peers->net->counted && bytes <= ONE_NET_SLICE_BYTES)
        return ONE_NET_SLICE_BYTES;
    return mg_pair_is_ll(&peers->config, bytes) ? MG_LL_SLICE_BYTES : MG_SLICE_BYTES;
}

/* The lanes are the sender's to choose, since it needs them before the route is known. */
static void cut_slices(mg_step *step, const mg_peers *peers, const mg_side *sender)
{
    const uint64_t usual = usual_slice_bytes(step, peers, sender->bytes);
    step->bytes = sender->bytes;
    step->slices = (uint8_t)mg_slices_for(
        step->bytes, sender->slice_bytes ? sender->slice_bytes : usual, peers->config.slices);
    step->pair.slice_bytes = mg_bytes_per_slice(step->bytes, step->slices);
}

static uint64_t bounce_offset(const mg_step *step)
{
    return mg_round_up(step->slices * sizeof(mg_slice), BOUNCE_ALIGN);
}

static int take_slices(mg_pair *pair, mg_ipc *node, uint64_t bounce_bytes)
{
    MG_TRY(mg_pool_take(&node->pool, bounce_offset(&pair->step) + bounce_bytes, &pair->piece));
    return node->config->wraps
               ? mg_wrap_slices(node->device, (mg_slice *)pair->piece.address, pair->step.slices)
               : MPI_SUCCESS;
}

static bool suits_copy_engine(const mg_pair *pair, const mg_ipc *node)
{
    return pair->step.bytes >= node->config->copy_engine_bytes && pair->step.channel != node->rank;
}

static int take_memory(mg_pair *pair, mg_ipc *node, mg_ranges *wait_flags, uint64_t bounce_bytes)
{
    MG_TRY(take_slices(pair, node, bounce_bytes));
    pair->mine.piece = mg_piece_remote(&pair->piece);
    pair->mine.piece_address = pair->piece.address;
    /* When the bells run out, kernels do the waiting. */
    uint64_t wait_flag;
    pair->mine.wait_flag = (node->config->wait_flags || suits_copy_engine(pair, node)) &&
                                   mg_ranges_take(wait_flags, 1, &wait_flag)
                               ? (int32_t)wait_flag
                               : -1;
    if (pair->mine.wait_flag >= 0) {
        uint64_t *used = (uint64_t *)node->peers[node->rank].wait_flags.host + MG_WAIT_FLAGS;
        __atomic_store_n(used, mg_max(*used, wait_flag + 1), __ATOMIC_RELAXED);
    }
    return MPI_SUCCESS;
}

static int prepare_net(mg_pair *pair, mg_peers *peers)
{
    MG_TRY(take_slices(pair, &peers->node, 0));
    pair->step.pair.mine = (mg_slice *)pair->piece.address;
    MG_TRY(peers->net->ops->open_pair(peers->net, &pair->step, &pair->mine.net, &pair->net));
    pair->mine.at_limit = !pair->net;
    if (!pair->net)
        return MG_FAIL(
            MPI_ERR_NO_MEM,
            "a queue can hold at most %d persistent requests whose peers are on other nodes",
            MG_MAX_NET_PAIRS);
    pair->mine.route = pair->step.route;
    return MPI_SUCCESS;
}

int mg_pair_prepare_send(mg_pair *pair, mg_peers *peers, mg_ranges *wait_flags)
{
    cut_slices(&pair->step, peers, &pair->mine);
    return pair->step.internode ? prepare_net(pair, peers)
                                : take_memory(pair, &peers->node, wait_flags, 0);
}

static bool can_map(const mg_pair *pair, const mg_ipc *node)
{
    if (pair->step.channel == node->rank)
        return pair->mine.buffer_address && pair->theirs.buffer_address;
    return pair->mine.buffer.region.memory != MG_MEMORY_NONE &&
           pair->theirs.buffer.region.memory != MG_MEMORY_NONE;
}

bool mg_pair_map_buffer(mg_pair *pair, mg_ipc *node)
{
    mg_step *step = &pair->step;
    step->pair.remote = pair->theirs.buffer_address;
    if (step->channel == node->rank ||
        mg_ipc_map(node, step->channel, &pair->theirs.buffer, true, &pair->their_buffer,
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

int mg_pair_prepare_receive(mg_pair *pair, mg_peers *peers, mg_ranges *wait_flags, bool may_map)
{
    mg_ipc *node = &peers->node;
    mg_step *step = &pair->step;
    step->tag = pair->theirs.tag;
    MG_TRY(mg_peers_route(peers, step, false));
    cut_slices(step, peers, &pair->theirs);
    if (step->internode) {
        log_staging(pair, "the peer is reached through the network");
        return prepare_net(pair, peers);
    }
    step->route = mg_pair_is_ll(&peers->config, step->bytes) ? MG_ROUTE_LL
                  : may_map && can_map(pair, node) && mg_pair_map_buffer(pair, node)
                      ? MG_ROUTE_MAPPED
                      : MG_ROUTE_STAGED;
    pair->mine.route = step->route;
    if (step->route == MG_ROUTE_STAGED)
        log_staging(pair, pair->mine.buffer_address && pair->theirs.buffer_address
                              ? "the ranks cannot map each other's buffers"
                              : "it is not contiguous");
    return take_memory(
        pair, node, wait_flags,
        step->route == MG_ROUTE_MAPPED
            ? suits_copy_engine(pair, node) * sizeof(mg_slice) * step->slices
            : 2 * mg_bounce_bytes(step->route, step->slices, step->pair.slice_bytes));
}

static int connect_local(mg_pair *pair, mg_ipc *node)
{
    mg_step *step = &pair->step;
    char *theirs = pair->theirs.piece_address;
    if (step->channel != node->rank)
        MG_TRY(mg_ipc_map(node, step->channel, &pair->theirs.piece, false, &pair->their_piece,
                          &theirs));
    if (step->route == MG_ROUTE_MAPPED)
        step->pair.slice_bytes = mg_min(step->pair.slice_bytes, MG_STRIPE_BYTES);
    step->pair.mine = (mg_slice *)pair->piece.address;
    step->pair.theirs = (mg_slice *)theirs;
    if (step->route != MG_ROUTE_MAPPED)
        step->pair.remote =
            (step->role == MG_RECV ? pair->piece.address : theirs) + bounce_offset(step);
    step->pair.my_wait_flag = step->pair.their_wait_flag = NULL;
    const bool has_wait_flags = pair->mine.wait_flag >= 0 && pair->theirs.wait_flag >= 0;
    const bool by_copy_engine =
        has_wait_flags && step->route == MG_ROUTE_MAPPED && suits_copy_engine(pair, node);
    pair->by_copy_engine = by_copy_engine && pair->receives && node->device->ops->open_beside;
    /* Its own copy would meet the engine's. */
    if (by_copy_engine && !pair->receives)
        step->role = MG_SEND;
    if (has_wait_flags && (by_copy_engine || node->config->wait_flags)) {
        step->pair.my_wait_flag =
            (uint64_t *)node->peers[node->rank].wait_flags.address + pair->mine.wait_flag;
        step->pair.their_wait_flag =
            (uint64_t *)node->peers[step->channel].wait_flags.address + pair->theirs.wait_flag;
    }
    return MPI_SUCCESS;
}

int mg_pair_connect(mg_pair *pair, mg_peers *peers)
{
    const mg_step *step = &pair->step;
    if (pair->net)
        peers->net->ops->join_pair(peers->net, pair->net, &pair->theirs.net);
    else
        MG_TRY(connect_local(pair, &peers->node));
    mg_log(MG_LOG_DEBUG, "paired with rank %d, tag %d: %" PRIu64 " bytes, %s, %d lanes", step->peer,
           step->tag, step->bytes,
           step->route == MG_ROUTE_LL       ? "packed"
           : step->route == MG_ROUTE_STAGED ? "staged"
           : pair->by_copy_engine           ? "mapped, by copy engine"
                                            : "mapped",
           step->slices);
    return MPI_SUCCESS;
}

void mg_pair_strip(mg_pair *pair, mg_peers *peers, mg_ranges *wait_flags)
{
    mg_ipc *node = &peers->node;
    if (pair->net)
        peers->net->ops->close_pair(peers->net, pair->net);
    pair->net = NULL;
    mg_mapping_release(&node->mappings, &pair->their_buffer);
    mg_mapping_release(&node->mappings, &pair->their_piece);
    mg_pool_give(&node->pool, &pair->piece);
    if (pair->mine.wait_flag >= 0)
        mg_ranges_give(wait_flags, (uint64_t)pair->mine.wait_flag, 1);
    pair->mine.wait_flag = -1;
}
