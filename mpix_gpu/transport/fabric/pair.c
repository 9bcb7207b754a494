#include "transport/fabric/pair.h"

#include <stdlib.h>

#include "device/wrap.h"
#include "transport/fabric/deferred.h"
#include "transport/fabric/feeds.h"
#include "transport/fabric/progress.h"

/* The rounds whose entries wait at the NIC for a graph's replays. */
enum { ROUNDS_AHEAD = 4 };

enum { MOST_STRIPES = 16, LEAST_STRIPE_BYTES = 256 << 10 };

struct mg_far_pair {
    mg_feed feed;
    mg_piece piece;
    mg_terminal *terminal;
    mg_contact *contact;
};

/* Packets save the signal, and the round trip that it waits for, but double the bytes. Stripes let
 * the copies to and from host memory overlap the transfer. */
static void choose_route(const mg_fabric *fabric, mg_step *step)
{
    const mg_traits *traits = fabric->endpoint.nic->traits;
    step->route =
        traits->whole && step->bytes <= MG_SMALL_BYTES ? MG_ROUTE_PACKED : MG_ROUTE_STAGED;
    const uint64_t most = step->lanes > 1 ? mg_min(step->lanes, MOST_STRIPES) : MOST_STRIPES;
    const uint64_t stripes = mg_min(step->bytes / LEAST_STRIPE_BYTES, most);
    step->stripes = 1;
    step->stamped = fabric->defers;
    if (!traits->over_ip || traits->defers || stripes < 2 ||
        step->bytes / stripes > MG_PART_BYTES / 2)
        return;
    step->pair.lane_bytes = mg_lane_bytes(step->bytes, (uint32_t)stripes * step->lanes);
    step->stripes =
        mg_lanes_for(step->bytes, step->lanes * step->pair.lane_bytes, MOST_STRIPES) & 0x3f;
}

static int take_memory(mg_fabric *fabric, const mg_step *step, mg_far_pair *self)
{
    uint64_t index;
    if (!mg_ranges_take(&fabric->terminals, 1, &index))
        return MPI_SUCCESS;
    self->terminal = &fabric->board->terminals[index];
    *self->terminal = fabric->terms->wraps ? mg_wrap_terminal(step) : (mg_terminal){0};
    return mg_pool_take(&fabric->pool, 2 * mg_far_stride(step), &self->piece);
}

static void open_feed(mg_fabric *fabric, mg_step *step, mg_far_pair *self)
{
    mg_feed *feed = &self->feed;
    self->contact = fabric->contacts[step->peer];
    feed->rung = &self->terminal->rung;
    feed->kind = step->role == MG_RECV ? MG_FEED_CREDITS : MG_FEED_ROUNDS;
    feed->rides = step->role == MG_RECV;
    if (step->role != MG_RECV) {
        feed->bytes = mg_far_bytes(step);
        feed->stride = mg_far_stride(step);
        feed->parts = mg_far_parts(step);
        feed->rings_parts = step->stripes > 1;
        feed->part_bytes = feed->rings_parts ? step->lanes * step->pair.lane_bytes : MG_PART_BYTES;
        feed->first_buffer = 1;
        feed->signals = step->route != MG_ROUTE_PACKED;
        mg_feed_draw_from(feed, &self->piece, 0);
    }
    mg_feed_open(fabric, feed, &step->pair.doorbell);
}

int mg_far_pair_open(mg_net *net, mg_step *step, mg_far_name *name, mg_far_pair **pair)
{
    mg_fabric *fabric = (mg_fabric *)net;
    mg_far_pair *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    choose_route(fabric, step);
    pthread_mutex_lock(&fabric->setup_lock);
    const int status = take_memory(fabric, step, self);
    const bool opens = status == MPI_SUCCESS && self->terminal;
    if (opens)
        open_feed(fabric, step, self);
    pthread_mutex_unlock(&fabric->setup_lock);
    if (!opens) {
        mg_far_pair_close(net, self);
        return status;
    }
    step->pair.terminal = mg_board_address(fabric, self->terminal);
    step->pair.remote = self->piece.address;
    *name = mg_feeds_name(fabric, &self->piece, self->terminal->signals);
    *pair = self;
    return MPI_SUCCESS;
}

void mg_far_pair_join(mg_net *net, mg_far_pair *pair, const mg_far_name *theirs)
{
    (void)net;
    mg_feed_join(&pair->feed, pair->contact, *theirs, 0, 0);
}

void mg_far_pair_plan(mg_net *net, mg_far_pair *pair, bool captured)
{
    mg_fabric *fabric = (mg_fabric *)net;
    const uint64_t parts = mg_feed_tickets(&pair->feed, 1);
    if (captured)
        mg_deferred_guess(fabric, &pair->feed, UINT64_MAX, ROUNDS_AHEAD * parts);
    else
        mg_deferred_expect(fabric, &pair->feed, parts);
    mg_progress_rouse(fabric);
}

bool mg_far_pair_finish(mg_net *net, mg_far_pair *pair)
{
    mg_progress_rouse((mg_fabric *)net);
    return mg_feed_finish((mg_fabric *)net, &pair->feed);
}

void mg_far_pair_close(mg_net *net, mg_far_pair *pair)
{
    mg_fabric *fabric = (mg_fabric *)net;
    pthread_mutex_lock(&fabric->setup_lock);
    mg_feed_close(fabric, &pair->feed);
    mg_pool_give(&fabric->pool, &pair->piece);
    if (pair->terminal)
        mg_ranges_give(&fabric->terminals, (uint64_t)(pair->terminal - fabric->board->terminals),
                       1);
    pthread_mutex_unlock(&fabric->setup_lock);
    free(pair);
}
