/* Gives one side of a persistent pair its route, its buffers, its signals and its send queue. */
#include "transport/ofi/pair.h"

#include <stdlib.h>

#include "mpix_gpu.h"
#include "transport/counters.h"

/* For the replays of a graph, this many rounds are kept queued at the NIC. */
enum { ROUNDS_AHEAD = 4 };

/* Where writes may overtake each other, a stripe waits for the delivery of the one before. */
enum { MAX_STRIPES = 16, MIN_STRIPE_BYTES = 256 << 10, MIN_UNORDERED_STRIPE_BYTES = 1 << 20 };

/* LL doubles the bytes. By bench/mpix-gpu-model, at MG_NET_LL_BYTES that costs as much as a signal
 * that waits for its data's delivery, or as the copies of a staged message whose signal does not.
 * An ordered zero-copy message has neither, and is the faster at any size. But its send must wait
 * for its receive, so this is left to LL up to where the model has LL 20% ahead of the paper. */
enum { ORDERED_ZERO_COPY_BYTES = 48 << 10 };

typedef struct net_pair {
    mg_pair_end end;
    mg_pool *slices;
    mg_send_queues *queues;
    mg_piece piece;
    mg_pair_signals *signals;
    mg_send_queue sq;
    /* With zero copy: the user's buffer, a sender's word for the CTS, and its step without. */
    mg_registration *buffer, *cts;
    mg_step buffered;
} net_pair;

/* Both sides choose alike. Stripes let the copies to and from host memory overlap with the
 * transfer. */
static void choose_buffered_route(const mg_ofi_memory *memory, const mg_side *sender, mg_step *step)
{
    const mg_traits *traits = memory->endpoint->nic->traits;
    const bool ll = traits->whole_words &&
                    step->bytes <= (sender->usage.shares_link ? MG_SMALL_BYTES : MG_NET_LL_BYTES);
    const uint64_t limit = step->slices > 1 ? mg_min(step->slices, MAX_STRIPES) : MAX_STRIPES;
    const uint64_t stripes = mg_min(
        step->bytes / (traits->over_ip ? MIN_STRIPE_BYTES : MIN_UNORDERED_STRIPE_BYTES), limit);
    step->route = ll ? MG_ROUTE_LL : MG_ROUTE_STAGED;
    step->flagged = memory->flagged && !ll;
    step->stripes = 1;
    if (memory->flagged || mg_net_is_collective(step) || stripes < 2 ||
        step->bytes / stripes > MG_PART_BYTES / 2)
        return;
    step->pair.slice_bytes = mg_bytes_per_slice(step->bytes, (uint32_t)stripes * step->slices);
    step->stripes =
        mg_slices_for(step->bytes, step->slices * step->pair.slice_bytes, MAX_STRIPES) & 0x1f;
}

/* The buffer must lie in the same kind of memory as the flag word, and end with a whole word of 4
 * bytes. A check of ready sends looks at the bounce buffers. */
static bool suits_zero_copy(const mg_send_queues *queues, const mg_step *step, const mg_side *mine)
{
    const mg_ofi_memory *memory = queues->memory;
    return memory->zero_copy && mine->buffer_address &&
           step->bytes > (memory->ordered ? ORDERED_ZERO_COPY_BYTES : MG_NET_LL_BYTES) &&
           ((uintptr_t)mine->buffer_address | step->bytes) % sizeof(uint32_t) == 0 &&
           (memory->device->identity.kind == MPIX_GPU_STREAM_HOST || mine->usage.is_registrable) &&
           !(mine->ready && queues->config->checks);
}

static void try_zero_copy(net_pair *self, mg_step *step)
{
    if (mg_ofi_memory_add_buffer(self->queues->memory, step->buffer, step->bytes,
                                 step->role == MG_RECV ? MG_FOR_RECEIVES : MG_FOR_SENDS,
                                 &self->buffer) != MPI_SUCCESS)
        return;
    self->buffered = *step;
    step->route = MG_ROUTE_ZERO_COPY;
    step->flagged = true;
    step->slices = 1;
    step->pair.slice_bytes = 0;
}

static mg_pair_signals first_signals(const mg_step *step, uint64_t round)
{
    const uint64_t parts = mg_net_parts(step);
    if (step->role != MG_RECV)
        return (mg_pair_signals){.released = round * step->stripes,
                                 .lengths = {mg_net_bytes(step), mg_net_bytes(step)},
                                 .signals = {round, round}};
    return (mg_pair_signals){.released = round,
                             .signals = {round / 2 * parts, (round + 1) / 2 * parts}};
}

static void describe_writes(net_pair *self, const mg_step *step)
{
    mg_send_queue *sq = &self->sq;
    sq->kind = MG_SEND_QUEUE_ROUNDS;
    sq->bytes = mg_net_bytes(step);
    sq->stride = sq->flag_stride = mg_net_stride(step);
    sq->parts = mg_net_parts(step);
    sq->releases_parts = step->stripes > 1;
    sq->part_bytes = sq->releases_parts ? step->slices * step->pair.slice_bytes : MG_PART_BYTES;
    sq->first_buffer = 1;
    sq->signals = step->route == MG_ROUTE_STAGED && !step->flagged;
    sq->flags = step->flagged ? self->signals->flags : NULL;
    if (step->route == MG_ROUTE_STAGED)
        sq->lengths = self->signals->lengths;
    if (step->route != MG_ROUTE_ZERO_COPY)
        return;
    sq->from = self->buffer->start;
    sq->descriptor = self->buffer->descriptor;
    sq->bytes = step->bytes;
    sq->stride = 0;
    sq->parts = (step->bytes + MG_PART_BYTES - 1) / MG_PART_BYTES;
    sq->flags = self->signals->zero_copy_flags;
    sq->cts = &self->signals->signals[0];
    sq->delivered = &self->signals->signals[1];
    sq->delivered_by_proxy = &self->signals->delivered;
}

/* Lets the receiver's CTS add to the trigger, and a failing stream find the flags. */
static int prepare_zero_copy_send(net_pair *self)
{
    mg_ofi_memory *memory = self->queues->memory;
    uint64_t *listed = &memory->page->stream_status.zero_copy_pairs;
    const uint64_t index = (uint64_t)(self->signals - memory->page->pair_signals);
    const mg_region word = {.host = (char *)self->sq.cts, .name.bytes = sizeof *self->sq.cts};
    __atomic_store_n(listed, mg_max(*listed, index + 1), __ATOMIC_RELEASE);
    return self->sq.chain ? mg_endpoint_register(memory->endpoint, &memory->device->identity, &word,
                                                 self->sq.chain->trigger, &self->cts)
                          : MPI_SUCCESS;
}

/* These two need the set-up lock. */
static int build(net_pair *self, mg_step *step, uint32_t group)
{
    mg_ofi_memory *memory = self->queues->memory;
    const bool sends = step->role != MG_RECV, zero_copy = step->route == MG_ROUTE_ZERO_COPY;
    *self->signals = first_signals(step, self->queues->config->first_round);
    MG_TRY(mg_pool_take(&memory->pool, 2 * mg_net_stride(step), &self->piece));
    step->pair.net_signals = mg_page_address(memory, self->signals);
    step->pair.remote = self->piece.address;
    if (!sends && step->mutual)
        return MPI_SUCCESS;
    self->sq = (mg_send_queue){.kind = MG_SEND_QUEUE_CREDITS,
                               .released = &self->signals->released,
                               .may_piggyback = !sends && !zero_copy,
                               .is_exact = zero_copy,
                               .group = group,
                               .is_collective = mg_net_is_collective(step),
                               .peer = self->sq.peer};
    if (sends)
        describe_writes(self, step);
    mg_send_queue_open(self->queues, &self->sq, sends && !zero_copy ? &self->piece : NULL, 0,
                       &step->pair.doorbell);
    return sends && zero_copy ? prepare_zero_copy_send(self) : MPI_SUCCESS;
}

static void dismantle(net_pair *self)
{
    mg_ofi_memory *memory = self->queues->memory;
    if (self->cts)
        mg_endpoint_deregister(memory->endpoint, self->cts);
    mg_send_queue_close(self->queues, &self->sq);
    if (self->buffer)
        mg_ofi_memory_remove_buffer(memory, self->buffer);
    self->cts = self->buffer = NULL;
    mg_pool_give(&memory->pool, &self->piece);
}

static mg_net_address export_address(const net_pair *self, const mg_step *step)
{
    mg_net_address address =
        mg_ofi_memory_export(self->queues->memory, &self->piece, self->signals->signals);
    if (step->role != MG_RECV) {
        address.word =
            self->cts ? self->cts->remote : address.page + address.signal * sizeof(uint64_t);
        address.word_key = self->cts ? self->cts->key : address.page_key;
        return address;
    }
    address.word = address.data + mg_net_stride(step) - sizeof(uint64_t);
    address.word_key = address.data_key;
    if (self->buffer) {
        address.data = self->buffer->remote;
        address.data_key = self->buffer->key;
    }
    return address;
}

static int set_up(net_pair *self, mg_step *step, mg_side *mine, const mg_side *sender)
{
    mg_ofi_memory *memory = self->queues->memory;
    uint64_t index;
    mine->at_limit = !mg_ranges_take(&memory->free_pair_signals, 1, &index);
    if (mine->at_limit)
        return MG_FAIL(
            MPI_ERR_NO_MEM,
            "a queue can hold at most %d persistent requests whose peers are on other nodes",
            MG_MAX_NET_PAIRS);
    self->signals = &memory->page->pair_signals[index];
    step->mutual = mine->usage.mutual;
    choose_buffered_route(memory, sender ? sender : mine, step);
    if ((!sender || sender->route == MG_ROUTE_ZERO_COPY) &&
        suits_zero_copy(self->queues, step, mine))
        try_zero_copy(self, step);
    MG_TRY(build(self, step, mine->usage.group));
    mine->net = export_address(self, step);
    return MPI_SUCCESS;
}

int mg_net_pair_open(mg_send_queues *queues, mg_ofi_peer *peer, mg_pool *slices, mg_step *step,
                     mg_side *mine, const mg_side *sender, mg_pair_end **end)
{
    net_pair *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    *self = (net_pair){.slices = slices, .queues = queues, .sq.peer = peer};
    *end = &self->end;
    MG_TRY(mg_slices_take(queues->config, slices, step, 0, &self->end.slices));
    pthread_mutex_lock(&queues->memory->setup_lock);
    const int status = set_up(self, step, mine, sender);
    pthread_mutex_unlock(&queues->memory->setup_lock);
    return status;
}

/* For a sender that has offered zero copy in vain. Its signals stay where they are. */
static int fall_back(net_pair *self, mg_step *step)
{
    pthread_mutex_lock(&self->queues->memory->setup_lock);
    dismantle(self);
    *step = self->buffered;
    const int status = build(self, step, 0);
    pthread_mutex_unlock(&self->queues->memory->setup_lock);
    return status;
}

int mg_net_pair_join(mg_pair_end *end, mg_step *step, const mg_side *theirs)
{
    net_pair *self = (net_pair *)end;
    mg_net_address target = theirs->net;
    if (self->buffer && theirs->route != MG_ROUTE_ZERO_COPY)
        MG_TRY(fall_back(self, step));
    /* Without atomics a signal names its word by the index, and no counter is involved. */
    if (self->buffer && step->role == MG_RECV &&
        self->queues->memory->endpoint->nic->traits->deferred_work)
        target = (mg_net_address){.page = target.word, .page_key = target.word_key};
    mg_send_queue_connect(&self->sq, self->sq.peer, target, 0, 0);
    mg_ofi_wake(self->queues->status);
    return MPI_SUCCESS;
}

void mg_net_pair_expect(mg_pair_end *end, const mg_step *step, bool captured)
{
    net_pair *self = (net_pair *)end;
    const uint64_t parts = mg_send_queue_seq(&self->sq, 1);
    if (captured)
        mg_deferred_speculate(&self->queues->deferred, &self->sq, UINT64_MAX, ROUNDS_AHEAD * parts);
    else
        mg_deferred_expect(&self->queues->deferred, &self->sq, parts, mg_net_bytes(step));
    mg_ofi_wake(self->queues->status);
}

bool mg_net_pair_finish(mg_pair_end *end)
{
    net_pair *self = (net_pair *)end;
    mg_ofi_wake(self->queues->status);
    return !self->sq.released || mg_send_queue_finish(self->queues, &self->sq);
}

void mg_net_pair_close(mg_pair_end *end)
{
    net_pair *self = (net_pair *)end;
    mg_ofi_memory *memory = self->queues->memory;
    pthread_mutex_lock(&memory->setup_lock);
    dismantle(self);
    if (self->signals)
        mg_ranges_give(&memory->free_pair_signals,
                       (uint64_t)(self->signals - memory->page->pair_signals), 1);
    pthread_mutex_unlock(&memory->setup_lock);
    mg_pool_give(self->slices, &end->slices);
    free(self);
}
