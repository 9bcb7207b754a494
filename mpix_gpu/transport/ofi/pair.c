/* Gives one side of a persistent pair its bounce buffers, its signals and its send queue. */
#include "transport/ofi/pair.h"

#include <stdlib.h>

#include "transport/counters.h"

/* For the replays of a graph, this many rounds are kept queued at the NIC. */
enum { ROUNDS_AHEAD = 4 };

enum { MAX_STRIPES = 16, MIN_STRIPE_BYTES = 256 << 10 };

typedef struct net_pair {
    mg_pair_end end;
    mg_pool *slices;
    mg_send_queues *queues;
    mg_piece piece;
    mg_pair_signals *signals;
    mg_send_queue sq;
} net_pair;

/* LL saves the signal and the round trip that the signal waits for, but doubles the bytes. Stripes
 * let the copies to and from host memory overlap with the transfer. */
static void choose_route(const mg_traits *traits, mg_step *step)
{
    step->route =
        traits->whole_words && step->bytes <= MG_SMALL_BYTES ? MG_ROUTE_LL : MG_ROUTE_STAGED;
    const uint64_t limit = step->slices > 1 ? mg_min(step->slices, MAX_STRIPES) : MAX_STRIPES;
    const uint64_t stripes = mg_min(step->bytes / MIN_STRIPE_BYTES, limit);
    step->stripes = 1;
    if (!traits->over_ip || traits->deferred_work || stripes < 2 ||
        step->bytes / stripes > MG_PART_BYTES / 2)
        return;
    step->pair.slice_bytes = mg_bytes_per_slice(step->bytes, (uint32_t)stripes * step->slices);
    step->stripes =
        mg_slices_for(step->bytes, step->slices * step->pair.slice_bytes, MAX_STRIPES) & 0x3f;
}

static mg_pair_signals first_signals(const mg_step *step, uint64_t round)
{
    const uint64_t parts = mg_net_parts(step);
    if (step->role != MG_RECV)
        return (mg_pair_signals){.released = round * step->stripes, .signals = {round}};
    return (mg_pair_signals){.released = round,
                             .signals = {round / 2 * parts, (round + 1) / 2 * parts}};
}

/* The caller holds the set-up lock. */
static int build(net_pair *self, mg_step *step, mg_side *mine)
{
    mg_ofi_memory *memory = self->queues->memory;
    mg_send_queue *sq = &self->sq;
    const bool sends = step->role != MG_RECV;
    uint64_t index;
    mine->at_limit = !mg_ranges_take(&memory->free_pair_signals, 1, &index);
    if (mine->at_limit)
        return MG_FAIL(
            MPI_ERR_NO_MEM,
            "a queue can hold at most %d persistent requests whose peers are on other nodes",
            MG_MAX_NET_PAIRS);
    self->signals = &memory->page->pair_signals[index];
    *self->signals = first_signals(step, self->queues->config->first_round);
    MG_TRY(mg_pool_take(&memory->pool, 2 * mg_net_stride(step), &self->piece));
    sq->released = &self->signals->released;
    sq->kind = sends ? MG_SEND_QUEUE_ROUNDS : MG_SEND_QUEUE_CREDITS;
    sq->may_piggyback = !sends;
    if (sends) {
        sq->bytes = mg_net_bytes(step);
        sq->stride = mg_net_stride(step);
        sq->parts = mg_net_parts(step);
        sq->releases_parts = step->stripes > 1;
        sq->part_bytes = sq->releases_parts ? step->slices * step->pair.slice_bytes : MG_PART_BYTES;
        sq->first_buffer = 1;
        sq->signals = step->route != MG_ROUTE_LL;
    }
    mg_send_queue_open(self->queues, sq, sends ? &self->piece : NULL, 0, &step->pair.doorbell);
    return MPI_SUCCESS;
}

int mg_net_pair_open(mg_send_queues *queues, mg_ofi_peer *peer, mg_pool *slices, mg_step *step,
                     mg_side *mine, mg_pair_end **end)
{
    mg_ofi_memory *memory = queues->memory;
    net_pair *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    *self = (net_pair){.slices = slices, .queues = queues, .sq.peer = peer};
    *end = &self->end;
    MG_TRY(mg_slices_take(queues->config, slices, step, 0, &self->end.slices));
    step->stamped = queues->dwq;
    choose_route(memory->endpoint->nic->traits, step);
    pthread_mutex_lock(&memory->setup_lock);
    const int status = build(self, step, mine);
    pthread_mutex_unlock(&memory->setup_lock);
    MG_TRY(status);
    step->pair.net_signals = mg_page_address(memory, self->signals);
    step->pair.remote = self->piece.address;
    mine->net = mg_ofi_memory_export(memory, &self->piece, self->signals->signals);
    return MPI_SUCCESS;
}

int mg_net_pair_join(mg_pair_end *end, mg_step *step, const mg_side *theirs)
{
    net_pair *self = (net_pair *)end;
    (void)step;
    mg_send_queue_connect(&self->sq, self->sq.peer, theirs->net, 0, 0);
    return MPI_SUCCESS;
}

void mg_net_pair_expect(mg_pair_end *end, bool captured)
{
    net_pair *self = (net_pair *)end;
    const uint64_t parts = mg_send_queue_seq(&self->sq, 1);
    if (captured)
        mg_deferred_speculate(&self->queues->deferred, &self->sq, UINT64_MAX, ROUNDS_AHEAD * parts);
    else
        mg_deferred_expect(&self->queues->deferred, &self->sq, parts);
    mg_ofi_wake(self->queues->status);
}

bool mg_net_pair_finish(mg_pair_end *end)
{
    net_pair *self = (net_pair *)end;
    mg_ofi_wake(self->queues->status);
    return mg_send_queue_finish(self->queues, &self->sq);
}

void mg_net_pair_close(mg_pair_end *end)
{
    net_pair *self = (net_pair *)end;
    mg_ofi_memory *memory = self->queues->memory;
    pthread_mutex_lock(&memory->setup_lock);
    mg_send_queue_close(self->queues, &self->sq);
    mg_pool_give(&memory->pool, &self->piece);
    if (self->signals)
        mg_ranges_give(&memory->free_pair_signals,
                       (uint64_t)(self->signals - memory->page->pair_signals), 1);
    pthread_mutex_unlock(&memory->setup_lock);
    mg_pool_give(self->slices, &end->slices);
    free(self);
}
