/* What the set-up of a pair has in common on all transports. */
#include "core/persistent/pair.h"

#include <inttypes.h>

#include "util/log.h"

enum { ONE_NET_SLICE_BYTES = 32 << 10 };

/* Joining the slices of an inter-node pair costs a fence, so a short plain copy has only one. */
static uint64_t usual_slice_bytes(const mg_peers *peers, const mg_step *step)
{
    if (peers->by_rank[step->peer]->counted && step->bytes <= ONE_NET_SLICE_BYTES)
        return ONE_NET_SLICE_BYTES;
    return mg_fits_ll(step->bytes, mg_peers_slices(peers, step->peer)) ? MG_LL_SLICE_BYTES
                                                                       : MG_SLICE_BYTES;
}

/* The sender chooses the slices, since it needs their memory before the route is known. */
static void cut_slices(const mg_peers *peers, mg_step *step, const mg_side *sender)
{
    step->bytes = sender->bytes;
    step->slices = (uint8_t)mg_slices_for(
        step->bytes, sender->slice_bytes ? sender->slice_bytes : usual_slice_bytes(peers, step),
        mg_peers_slices(peers, step->peer));
    step->pair.slice_bytes = mg_bytes_per_slice(step->bytes, step->slices);
}

static void log_staging(const mg_pair *pair)
{
    const mg_step *step = &pair->step;
    mg_log(MG_LOG_INFO,
           "the persistent message of %" PRIu64 " bytes from rank %d with tag %d goes through "
           "staging, since %s",
           step->bytes, step->peer, step->tag,
           step->internode ? "the peer is reached through the network"
           : pair->mine.buffer_address && pair->theirs.buffer_address
               ? "the ranks cannot map each other's buffers"
               : "it is not contiguous");
}

int mg_pair_open(mg_pair *pair, mg_peers *peers)
{
    mg_step *step = &pair->step;
    mg_transport *transport = peers->by_rank[step->peer];
    const mg_side *sender = pair->receives ? &pair->theirs : &pair->mine;
    step->tag = sender->tag;
    if (pair->wanted_peer == MG_ANY)
        MG_TRY(transport->ops->route(transport, step, false));
    cut_slices(peers, step, sender);
    const int status = transport->ops->open_pair(transport, step, &pair->mine,
                                                 pair->receives ? sender : NULL, &pair->end);
    if (pair->end)
        pair->end->transport = transport;
    MG_TRY(status);
    pair->mine.route = step->route;
    if (pair->receives && step->tag > MG_HALO_TAG &&
        (step->internode ? step->route != MG_ROUTE_ZERO_COPY : step->route == MG_ROUTE_STAGED))
        log_staging(pair);
    return MPI_SUCCESS;
}

int mg_pair_join(mg_pair *pair)
{
    static const char *const routes[] = {"direct", "LL", "staged", "mapped", "zero-copy"};
    mg_step *step = &pair->step;
    MG_TRY(pair->end->transport->ops->join_pair(pair->end, step, &pair->theirs));
    mg_log(MG_LOG_DEBUG, "paired with rank %d, tag %d: %" PRIu64 " bytes, %s%s, %d slices",
           step->peer, step->tag, step->bytes, routes[step->route],
           pair->end->by_copy_engine ? ", by copy engine" : "", step->slices);
    return MPI_SUCCESS;
}

void mg_pair_close(mg_pair *pair)
{
    if (pair->end)
        pair->end->transport->ops->close_pair(pair->end);
    pair->end = NULL;
}
