#include "transport/ofi/pair.h"

#include <stdlib.h>

#include "backend/wrap.h"
#include "transport/ofi/deferred.h"
#include "transport/ofi/progress.h"
#include "transport/ofi/send_queue.h"

/* The rounds whose entries wait at the NIC for a graph's replays. */
enum { ROUNDS_AHEAD = 4 };

enum { MOST_STRIPES = 16, LEAST_STRIPE_BYTES = 256 << 10 };

struct mg_net_pair {
    mg_send_queue sq;
    mg_piece piece;
    mg_pair_signals *net_signals;
    mg_ofi_peer *peer;
};

/* Packets save the signal, and the round trip that it waits for, but double the bytes. Stripes let
 * the copies to and from host memory overlap the transfer. */
static void choose_route(const mg_ofi *ofi, mg_step *step)
{
    const mg_traits *traits = ofi->endpoint.nic->traits;
    step->route = traits->whole && step->bytes <= MG_SMALL_BYTES ? MG_ROUTE_LL : MG_ROUTE_STAGED;
    const uint64_t most = step->slices > 1 ? mg_min(step->slices, MOST_STRIPES) : MOST_STRIPES;
    const uint64_t stripes = mg_min(step->bytes / LEAST_STRIPE_BYTES, most);
    step->stripes = 1;
    step->stamped = ofi->defers;
    if (!traits->over_ip || traits->defers || stripes < 2 ||
        step->bytes / stripes > MG_PART_BYTES / 2)
        return;
    step->pair.slice_bytes = mg_bytes_per_slice(step->bytes, (uint32_t)stripes * step->slices);
    step->stripes =
        mg_slices_for(step->bytes, step->slices * step->pair.slice_bytes, MOST_STRIPES) & 0x3f;
}

static int take_memory(mg_ofi *ofi, const mg_step *step, mg_net_pair *self)
{
    uint64_t index;
    if (!mg_ranges_take(&ofi->pair_signals, 1, &index))
        return MPI_SUCCESS;
    self->net_signals = &ofi->page->pair_signals[index];
    *self->net_signals = ofi->config->wraps ? mg_wrap_pair_signals(step) : (mg_pair_signals){0};
    return mg_pool_take(&ofi->pool, 2 * mg_net_stride(step), &self->piece);
}

static void open_send_queue(mg_ofi *ofi, mg_step *step, mg_net_pair *self)
{
    mg_send_queue *sq = &self->sq;
    self->peer = ofi->peers[step->peer];
    sq->released = &self->net_signals->released;
    sq->kind = step->role == MG_RECV ? MG_SEND_QUEUE_CREDITS : MG_SEND_QUEUE_ROUNDS;
    sq->may_piggyback = step->role == MG_RECV;
    if (step->role != MG_RECV) {
        sq->bytes = mg_net_bytes(step);
        sq->stride = mg_net_stride(step);
        sq->parts = mg_net_parts(step);
        sq->releases_parts = step->stripes > 1;
        sq->part_bytes = sq->releases_parts ? step->slices * step->pair.slice_bytes : MG_PART_BYTES;
        sq->first_buffer = 1;
        sq->signals = step->route != MG_ROUTE_LL;
        mg_send_queue_set_source(sq, &self->piece, 0);
    }
    mg_send_queue_open(ofi, sq, &step->pair.doorbell);
}

int mg_net_pair_open(mg_net *net, mg_step *step, mg_net_address *name, mg_net_pair **pair)
{
    mg_ofi *ofi = (mg_ofi *)net;
    mg_net_pair *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    choose_route(ofi, step);
    pthread_mutex_lock(&ofi->setup_lock);
    const int status = take_memory(ofi, step, self);
    const bool opens = status == MPI_SUCCESS && self->net_signals;
    if (opens)
        open_send_queue(ofi, step, self);
    pthread_mutex_unlock(&ofi->setup_lock);
    if (!opens) {
        mg_net_pair_close(net, self);
        return status;
    }
    step->pair.net_signals = mg_page_address(ofi, self->net_signals);
    step->pair.remote = self->piece.address;
    *name = mg_send_queues_address(ofi, &self->piece, self->net_signals->signals);
    *pair = self;
    return MPI_SUCCESS;
}

void mg_net_pair_join(mg_net *net, mg_net_pair *pair, const mg_net_address *theirs)
{
    (void)net;
    mg_send_queue_join(&pair->sq, pair->peer, *theirs, 0, 0);
}

void mg_net_pair_plan(mg_net *net, mg_net_pair *pair, bool captured)
{
    mg_ofi *ofi = (mg_ofi *)net;
    const uint64_t parts = mg_send_queue_seqs(&pair->sq, 1);
    if (captured)
        mg_deferred_guess(ofi, &pair->sq, UINT64_MAX, ROUNDS_AHEAD * parts);
    else
        mg_deferred_expect(ofi, &pair->sq, parts);
    mg_progress_wake(ofi);
}

bool mg_net_pair_finish(mg_net *net, mg_net_pair *pair)
{
    mg_progress_wake((mg_ofi *)net);
    return mg_send_queue_finish((mg_ofi *)net, &pair->sq);
}

void mg_net_pair_close(mg_net *net, mg_net_pair *pair)
{
    mg_ofi *ofi = (mg_ofi *)net;
    pthread_mutex_lock(&ofi->setup_lock);
    mg_send_queue_close(ofi, &pair->sq);
    mg_pool_give(&ofi->pool, &pair->piece);
    if (pair->net_signals)
        mg_ranges_give(&ofi->pair_signals, (uint64_t)(pair->net_signals - ofi->page->pair_signals),
                       1);
    pthread_mutex_unlock(&ofi->setup_lock);
    free(pair);
}
