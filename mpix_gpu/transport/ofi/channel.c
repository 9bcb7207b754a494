#include "transport/ofi/channel.h"

#include <stdlib.h>
#include <string.h>

#include "backend/wrap.h"
#include "mpix_gpu.h"
#include "transport/ofi/ctrl.h"
#include "transport/ofi/deferred.h"
#include "transport/ofi/peer.h"
#include "transport/ofi/progress.h"
#include "transport/ofi/send_queue.h"
#include "util/log.h"

enum {
    FIFO_BYTES = MG_FIFO_WORDS * sizeof(uint64_t),
    SLICE_BYTES = 2 * MG_NET_CHUNK_BYTES,
    CREDITS_AHEAD = 32,
};

static uint32_t count_slices(const mg_ofi *ofi)
{
    return (uint32_t)mg_min(ofi->config->rndv_slices, MG_NET_SLICES);
}

/* A ring and then a pipe. The piece holds what comes in, and then what goes out. */
static uint64_t side_bytes(const mg_ofi *ofi)
{
    return FIFO_BYTES + (uint64_t)count_slices(ofi) * SLICE_BYTES;
}

/* A pipe's chunks have lengths that only the stream knows, so the thread runs their entries. */
static void open_send_queues(mg_ofi *ofi, mg_net_channel *self, mg_channel *constants)
{
    const uint64_t out = side_bytes(ofi);
    self->fifo = (mg_send_queue){
        .kind = MG_SEND_QUEUE_FIFO, .released = &self->out->lines, .signals = constants->counted};
    mg_send_queue_set_source(&self->fifo, &self->piece, out);
    mg_send_queue_open(ofi, &self->fifo, &constants->fifo_doorbell);
    self->credits = (mg_send_queue){
        .kind = MG_SEND_QUEUE_CREDITS, .released = &self->out->credit, .may_piggyback = true};
    mg_send_queue_open(ofi, &self->credits, &constants->credit_doorbell);
    for (size_t slice = 0; slice < count_slices(ofi); slice++) {
        self->chunks[slice] = (mg_send_queue){.kind = MG_SEND_QUEUE_ROUNDS,
                                              .released = &self->out->filled[slice],
                                              .stride = MG_NET_CHUNK_BYTES,
                                              .parts = 1,
                                              .lengths = &self->out->lengths[2 * slice],
                                              .signals = true};
        mg_send_queue_set_source(&self->chunks[slice], &self->piece,
                                 out + FIFO_BYTES + slice * SLICE_BYTES);
        mg_send_queue_open(ofi, &self->chunks[slice], NULL);
        self->drains[slice] =
            (mg_send_queue){.kind = MG_SEND_QUEUE_CREDITS, .released = &self->out->drained[slice]};
        mg_send_queue_open(ofi, &self->drains[slice], NULL);
    }
}

static void destroy(mg_ofi *ofi, mg_net_channel *self)
{
    mg_send_queue_close(ofi, &self->fifo);
    mg_send_queue_close(ofi, &self->credits);
    for (int slice = 0; slice < MG_NET_SLICES; slice++) {
        mg_send_queue_close(ofi, &self->chunks[slice]);
        mg_send_queue_close(ofi, &self->drains[slice]);
    }
    mg_pool_give(&ofi->pool, &self->piece);
    free(self);
}

static int build(mg_ofi *ofi, mg_net_channel *self)
{
    mg_device_state *dev = ofi->owner.dev;
    const uint64_t number = ofi->channels_made;
    MG_TRY(mg_pool_take(&ofi->pool, 2 * side_bytes(ofi), &self->piece));
    char *in = self->piece.address, *out = in + side_bytes(ofi);
    self->index = (uint16_t)((uint64_t)ofi->config->local_count + number);
    self->in = &ofi->page->channel_signals[number][0];
    self->out = &ofi->page->channel_signals[number][1];
    /* Larger eager messages cannot be planned, and a host thread is slow to make their packets. */
    mg_channel constants = {.fifo_out = (uint64_t *)out,
                            .fifo_in = (uint64_t *)in,
                            .signals_out = mg_page_address(ofi, self->out),
                            .signals_in = mg_page_address(ofi, self->in),
                            .staging_out = out + FIFO_BYTES,
                            .staging_in = in + FIFO_BYTES,
                            .chunk_bytes = MG_NET_CHUNK_BYTES,
                            .eager_bytes =
                                ofi->defers || ofi->device->identity.kind == MPIX_GPU_STREAM_HOST
                                    ? MG_SMALL_BYTES
                                    : MG_EAGER_BYTES,
                            .rndv_shift = (uint8_t)__builtin_ctz(count_slices(ofi)),
                            .credit_shift = MG_CREDIT_SHIFT,
                            .internode = true,
                            .counted = ofi->net.counted};
    if (ofi->config->wraps) {
        MG_TRY(mg_wrap_channel(ofi->device, &constants));
        mg_wrap_channel_signals(&constants, self->in, self->out);
        memcpy(self->cts_numbers, self->out->cts_numbers, sizeof self->cts_numbers);
    }
    open_send_queues(ofi, self, &constants);
    return mg_device_write(ofi->device, mg_channel_at(dev, self->index), &constants,
                           offsetof(mg_channel, rndv_out));
}

/* Makes channels that have no peer yet, until there are so many in all. */
static int make(mg_ofi *ofi, uint32_t wanted)
{
    int status = MPI_SUCCESS;
    pthread_mutex_lock(&ofi->setup_lock);
    while (status == MPI_SUCCESS && ofi->channels_made < wanted) {
        mg_net_channel *self = calloc(1, sizeof *self);
        status = self ? build(ofi, self) : MG_NO_MEMORY();
        ofi->channels[ofi->channels_made] = self;
        if (status == MPI_SUCCESS)
            ofi->channels_made++;
        else if (self)
            destroy(ofi, self);
    }
    pthread_mutex_unlock(&ofi->setup_lock);
    return status;
}

void mg_channels_prepare_wildcard(mg_ofi *ofi)
{
    const uint64_t net_ranks = (uint64_t)(ofi->config->size - ofi->config->local_count);
    if (!ofi->has_wildcard &&
        make(ofi, (uint32_t)mg_min(net_ranks, ofi->net.channels)) != MPI_SUCCESS)
        mg_log(MG_LOG_WARN, "not every sender to a wildcard receive has a channel ready: %s",
               mg_message());
    ofi->has_wildcard = true;
}

/* Under the admission lock. If too few have been made, it says how many it `needs`. */
static int give(mg_ofi *ofi, mg_ofi_peer *peer, uint32_t *needs)
{
    const uint32_t number = ofi->channels_given;
    if (peer->channel)
        return MPI_SUCCESS;
    MG_TRY(mg_ofi_peer_admit(ofi, peer));
    if (number == ofi->net.channels)
        return MG_FAIL(MPI_ERR_NO_MEM,
                       "a queue can make direct calls with at most %u peers through the network",
                       ofi->net.channels);
    *needs = number + 1;
    if (number == ofi->channels_made)
        return MPI_SUCCESS;
    mg_net_channel *self = ofi->channels[number];
    self->in->rank = (uint64_t)peer->rank;
    self->in->number = (uint64_t)peer->number;
    __atomic_store_n(&ofi->page->news.channels, ++ofi->channels_given, __ATOMIC_RELEASE);
    peer->channel = self;
    const mg_ctrl_msg msg = {.kind = MG_CTRL_CHANNEL,
                             .name = mg_send_queues_address(ofi, &self->piece, self->in)};
    return mg_ctrl_send(ofi, peer, &msg);
}

static int open_side(mg_ofi *ofi, mg_ofi_peer *peer, bool may_make)
{
    for (uint32_t needs = 0;;) {
        pthread_mutex_lock(&ofi->admission_lock);
        const int status = give(ofi, peer, &needs);
        pthread_mutex_unlock(&ofi->admission_lock);
        if (status != MPI_SUCCESS || peer->channel || !may_make)
            return status;
        MG_TRY(make(ofi, needs));
    }
}

int mg_channel_open(mg_ofi *ofi, mg_ofi_peer *peer)
{
    return open_side(ofi, peer, true);
}

static void join(const mg_ofi *ofi, mg_ofi_peer *peer, const mg_net_address *theirs)
{
    mg_net_channel *self = peer->channel;
    mg_send_queue_join(&self->credits, peer, *theirs, 0, offsetof(mg_channel_signals, credit));
    for (size_t slice = 0; slice < count_slices(ofi); slice++) {
        mg_send_queue_join(&self->chunks[slice], peer, *theirs, FIFO_BYTES + slice * SLICE_BYTES,
                           offsetof(mg_channel_signals, filled) + 2 * slice * sizeof(uint64_t));
        mg_send_queue_join(&self->drains[slice], peer, *theirs, 0,
                           offsetof(mg_channel_signals, drained) + slice * sizeof(uint64_t));
    }
    mg_send_queue_join(&self->fifo, peer, *theirs, 0, offsetof(mg_channel_signals, lines));
}

bool mg_channel_answer(mg_ofi *ofi, mg_ofi_peer *peer, const mg_net_address *theirs, bool may_make)
{
    int status = open_side(ofi, peer, may_make);
    if (peer->channel) {
        join(ofi, peer, theirs);
    } else if (status == MPI_SUCCESS) {
        return false;
    } else {
        peer->full = true;
        status = mg_ctrl_send(ofi, peer, &(mg_ctrl_msg){.kind = MG_CTRL_FULL});
    }
    if (status != MPI_SUCCESS)
        mg_ofi_fail(ofi, status);
    mg_progress_wake(ofi);
    return true;
}

int mg_channel_refusal(const mg_ofi_peer *peer)
{
    return MG_FAIL(MPI_ERR_NO_MEM,
                   "there can be no direct calls with rank %d: one of the two has reached its "
                   "max_peers, or is out of memory",
                   peer->rank);
}

int mg_channels_check(mg_ofi *ofi)
{
    int status = MPI_SUCCESS;
    for (mg_ofi_peer *each = ofi->first_peer; each; each = each->next) {
        mg_net_channel *self = each->channel;
        if (!self || !each->full || !self->used)
            continue;
        /* The send has completed here, and a wildcard over there would wait for ever. */
        if (self->has_sent && !self->complained)
            self->complained =
                mg_ctrl_send(ofi, each, &(mg_ctrl_msg){.kind = MG_CTRL_STRANDED}) == MPI_SUCCESS;
        status = mg_channel_refusal(each);
    }
    return status;
}

void mg_channels_destroy(mg_ofi *ofi)
{
    for (uint32_t i = 0; i < ofi->channels_made; i++)
        destroy(ofi, ofi->channels[i]);
    free((void *)ofi->channels);
}

static uint32_t words_of(const mg_net_channel *self, uint64_t bytes)
{
    return mg_fifo_words(self->fifo.signals, bytes <= MG_SMALL_BYTES ? bytes : 0);
}

/* Only the sender knows how much comes, so the credits are a guess. */
static void plan_receive(mg_ofi *ofi, mg_net_channel *self, const mg_step *step)
{
    const uint64_t given = mg_send_queue_released(&self->credits) << MG_CREDIT_SHIFT;
    self->awaited =
        mg_max(self->awaited, given) + words_of(self, mg_min(step->bytes, MG_SMALL_BYTES));
    mg_deferred_guess(ofi, &self->credits, (self->awaited >> MG_CREDIT_SHIFT) + 1, CREDITS_AHEAD);
}

void mg_channels_plan(mg_ofi *ofi, const mg_step *step, bool captured)
{
    if (step->peer == MG_ANY) {
        for (mg_ofi_peer *each = ofi->first_peer; each; each = each->next)
            if (each->channel)
                plan_receive(ofi, each->channel, step);
        return;
    }
    mg_net_channel *self = ofi->peers[step->peer]->channel;
    if (step->role == MG_RECV)
        plan_receive(ofi, self, step);
    else if (self->replayed || captured)
        self->replayed = true;
    else
        mg_deferred_expect(ofi, &self->fifo, words_of(self, step->bytes) / 2);
}

/* The stream may write the next note meanwhile. The peer ignores a mixed one, and the next follows.
 */
static bool forward_cts(mg_ofi *ofi, mg_ofi_peer *peer, enum mg_cts_kind kind)
{
    mg_net_channel *self = peer->channel;
    const uint64_t number = __atomic_load_n(&self->out->cts_numbers[kind], __ATOMIC_ACQUIRE);
    if (number == self->cts_numbers[kind])
        return false;
    mg_ctrl_msg msg = {.kind = MG_CTRL_CTS, .cts.kind = kind};
    for (int i = 0; i < MG_LL_MSG_WORDS; i++)
        msg.cts.words[i] = __atomic_load_n(&self->out->cts[kind][i], __ATOMIC_RELAXED);
    const int status = mg_ctrl_send(ofi, peer, &msg);
    if (status != MPI_SUCCESS)
        mg_ofi_fail(ofi, status);
    self->cts_numbers[kind] = number;
    return true;
}

bool mg_channels_forward_cts(mg_ofi *ofi)
{
    bool moved = false;
    for (mg_ofi_peer *each = ofi->first_peer; each; each = each->next)
        for (enum mg_cts_kind kind = 0; each->channel && kind < MG_CTS_KINDS; kind++)
            moved |= forward_cts(ofi, each, kind);
    return moved;
}

void mg_channel_take_cts(mg_net_channel *channel, const mg_ctrl_msg *msg)
{
    if (!channel || msg->cts.kind >= MG_CTS_KINDS)
        return;
    for (int i = 0; i < MG_LL_MSG_WORDS; i++)
        __atomic_store_n(&channel->in->cts[msg->cts.kind][i], msg->cts.words[i], __ATOMIC_RELEASE);
}
