/* Builds and connects channels, and forwards their clear-to-send messages. */
#include "transport/ofi/channel.h"

#include <stdlib.h>
#include <string.h>

#include "mpix_gpu.h"
#include "transport/counters.h"
#include "util/log.h"

enum {
    FIFO_BYTES = MG_FIFO_WORDS * sizeof(uint64_t),
    SLICE_BYTES = 2 * MG_NET_CHUNK_BYTES,
    CREDITS_AHEAD = 32,
};

/* Returns the offset of a pipeline's slice from the FIFO before it. */
static uint64_t slice_offset(uint64_t slice)
{
    return FIFO_BYTES + slice * SLICE_BYTES;
}

/* Only the stream knows the length of a chunk, so the pipeline's send queues are never deferred. */
static void open_send_queues(mg_channels *self, mg_net_channel *channel, mg_channel *constants)
{
    mg_send_queues *queues = self->send_queues;
    const mg_channel_signals *signals = channel->out;
    const uint64_t out = slice_offset(self->slices);
    channel->fifo = (mg_send_queue){
        .kind = MG_SEND_QUEUE_FIFO, .released = &signals->lines, .signals = constants->counted};
    mg_send_queue_open(queues, &channel->fifo, &channel->piece, out, &constants->fifo_doorbell);
    channel->credits = (mg_send_queue){
        .kind = MG_SEND_QUEUE_CREDITS, .released = &signals->credit, .may_piggyback = true};
    mg_send_queue_open(queues, &channel->credits, NULL, 0, &constants->credit_doorbell);
    if (self->memory->zero_copy)
        mg_zero_copy_open(&channel->zero_copy, queues);
    for (size_t i = 0; i < self->slices; i++) {
        channel->chunks[i] = (mg_send_queue){.kind = MG_SEND_QUEUE_ROUNDS,
                                             .released = &signals->filled[i],
                                             .stride = MG_NET_CHUNK_BYTES,
                                             .parts = 1,
                                             .lengths = &signals->lengths[2 * i],
                                             .signals = true};
        mg_send_queue_open(queues, &channel->chunks[i], &channel->piece, out + slice_offset(i),
                           NULL);
        channel->chunk_credits[i] =
            (mg_send_queue){.kind = MG_SEND_QUEUE_CREDITS, .released = &signals->drained[i]};
        mg_send_queue_open(queues, &channel->chunk_credits[i], NULL, 0, NULL);
    }
}

/* The FIFO comes last, because its `connected` stands for the whole channel. */
static void connect_send_queues(const mg_channels *self, mg_ofi_peer *peer, mg_net_address theirs)
{
    mg_net_channel *channel = peer->channel;
    mg_send_queue_connect(&channel->zero_copy.sq, peer, theirs, 0, 0);
    mg_send_queue_connect(&channel->credits, peer, theirs, 0, offsetof(mg_channel_signals, credit));
    for (size_t i = 0; i < self->slices; i++) {
        mg_send_queue_connect(&channel->chunks[i], peer, theirs, slice_offset(i),
                              offsetof(mg_channel_signals, filled) + 2 * i * sizeof(uint64_t));
        mg_send_queue_connect(&channel->chunk_credits[i], peer, theirs, 0,
                              offsetof(mg_channel_signals, drained) + i * sizeof(uint64_t));
    }
    mg_send_queue_connect(&channel->fifo, peer, theirs, 0, offsetof(mg_channel_signals, lines));
}

static void destroy(mg_channels *self, mg_net_channel *channel)
{
    mg_send_queue_close(self->send_queues, &channel->fifo);
    mg_send_queue_close(self->send_queues, &channel->credits);
    mg_send_queue_close(self->send_queues, &channel->zero_copy.sq);
    for (int i = 0; i < MG_NET_SLICES; i++) {
        mg_send_queue_close(self->send_queues, &channel->chunks[i]);
        mg_send_queue_close(self->send_queues, &channel->chunk_credits[i]);
    }
    mg_pool_give(&self->memory->pool, &channel->piece);
    free(channel);
}

void mg_channels_destroy(mg_channels *self)
{
    for (uint32_t i = 0; i < self->built; i++)
        destroy(self, self->all[i]);
    free((void *)self->all);
}

static int build(mg_channels *self, mg_net_channel *channel)
{
    mg_ofi_memory *memory = self->memory;
    const uint64_t number = self->built, one_way_bytes = slice_offset(self->slices);
    MG_TRY(mg_pool_take(&memory->pool, 2 * one_way_bytes, &channel->piece));
    char *in = channel->piece.address, *out = in + one_way_bytes;
    channel->index = (uint16_t)((uint64_t)self->config->local_count + number);
    channel->in = &memory->page->channel_signals[number][0];
    channel->out = &memory->page->channel_signals[number][1];
    /* Larger eager messages cannot be deferred, and a host thread is slow to make LL lines. */
    const bool small =
        self->send_queues->dwq || memory->device->identity.kind == MPIX_GPU_STREAM_HOST;
    mg_channel constants = {.fifo_out = (uint64_t *)out,
                            .fifo_in = (uint64_t *)in,
                            .signals_out = mg_page_address(memory, channel->out),
                            .signals_in = mg_page_address(memory, channel->in),
                            .staging_out = out + FIFO_BYTES,
                            .staging_in = in + FIFO_BYTES,
                            .chunk_bytes = MG_NET_CHUNK_BYTES,
                            .eager_bytes = small ? MG_SMALL_BYTES : MG_EAGER_BYTES,
                            .rndv_shift = (uint8_t)__builtin_ctz(self->slices),
                            .credit_shift = MG_CREDIT_SHIFT,
                            .internode = true,
                            .counted = !memory->endpoint->nic->traits->whole_words};
    MG_TRY(mg_channel_start(self->config, memory->device, &constants));
    channel->in->credit = channel->out->credit = constants.taken >> MG_CREDIT_SHIFT;
    channel->in->lines = channel->out->lines = constants.sent / 2;
    for (int kind = 0; kind < MG_CTS_KINDS; kind++)
        channel->sent_cts[kind] = channel->out->cts_numbers[kind] = constants.cts_sent;
    open_send_queues(self, channel, &constants);
    return mg_device_write(memory->device, mg_channel_at(self->dev, channel->index), &constants,
                           offsetof(mg_channel, rndv_out));
}

/* Builds channels, without peers, until there are `total`. */
static int build_up_to(mg_channels *self, uint32_t total)
{
    int status = MPI_SUCCESS;
    pthread_mutex_lock(&self->memory->setup_lock);
    while (status == MPI_SUCCESS && self->built < total) {
        mg_net_channel *channel = calloc(1, sizeof *channel);
        status = channel ? build(self, channel) : MG_NO_MEMORY();
        self->all[self->built] = channel;
        if (status == MPI_SUCCESS)
            self->built++;
        else if (channel)
            destroy(self, channel);
    }
    pthread_mutex_unlock(&self->memory->setup_lock);
    return status;
}

void mg_channels_prepare_wildcard(mg_channels *self)
{
    const uint64_t net_ranks = (uint64_t)(self->config->size - self->config->local_count);
    if (!self->has_wildcard &&
        build_up_to(self, (uint32_t)mg_min(net_ranks, self->capacity)) != MPI_SUCCESS)
        mg_log(MG_LOG_WARN, "not every sender to a wildcard receive has a channel ready: %s",
               mg_message());
    self->has_wildcard = true;
}

/* The caller holds the lock. If no channel is free, it succeeds and says how many are `needed`. */
static int assign(mg_channels *self, mg_ofi_peer *peer, uint32_t *needed)
{
    if (peer->channel)
        return MPI_SUCCESS;
    MG_TRY(mg_ofi_peer_admit(self->peers, peer, true));
    if (self->assigned == self->capacity)
        return MG_FAIL(MPI_ERR_NO_MEM,
                       "a queue can make direct calls with at most %u peers through the network",
                       self->capacity);
    *needed = self->assigned + 1;
    if (self->assigned == self->built)
        return MPI_SUCCESS;
    mg_net_channel *channel = self->all[self->assigned++];
    channel->in->rank = (uint64_t)peer->rank;
    channel->in->number = (uint64_t)peer->number;
    __atomic_store_n(&self->memory->page->stream_status.channels, self->assigned, __ATOMIC_RELEASE);
    peer->channel = channel;
    const mg_ctrl_msg msg = {.kind = MG_CTRL_CHANNEL,
                             .address =
                                 mg_ofi_memory_export(self->memory, &channel->piece, channel->in)};
    return mg_ctrl_send(self->ctrl, peer->rank, &msg);
}

static int assign_or_build(mg_channels *self, mg_ofi_peer *peer, bool may_build)
{
    for (uint32_t needed = 0;;) {
        pthread_mutex_lock(&self->lock);
        const int status = assign(self, peer, &needed);
        pthread_mutex_unlock(&self->lock);
        if (status != MPI_SUCCESS || peer->channel || !may_build)
            return status;
        MG_TRY(build_up_to(self, needed));
    }
}

int mg_channel_open(mg_channels *self, mg_ofi_peer *peer)
{
    if (peer->channel_refused)
        return mg_channel_refusal(peer);
    return peer->channel ? MPI_SUCCESS : assign_or_build(self, peer, true);
}

bool mg_channel_accept(mg_channels *self, mg_ofi_peer *peer, const mg_net_address *theirs,
                       bool may_build)
{
    int status = assign_or_build(self, peer, may_build);
    if (peer->channel) {
        connect_send_queues(self, peer, *theirs);
    } else if (status == MPI_SUCCESS) {
        return false;
    } else {
        peer->channel_refused = true;
        status = mg_ctrl_send(self->ctrl, peer->rank, &(mg_ctrl_msg){.kind = MG_CTRL_REFUSED});
    }
    mg_ofi_fail_on_error(self->status, status);
    mg_ofi_wake(self->status);
    return true;
}

int mg_channel_refusal(const mg_ofi_peer *peer)
{
    return MG_FAIL(MPI_ERR_NO_MEM,
                   "there can be no direct calls with rank %d: one of the two has reached its "
                   "max_peers, or is out of memory",
                   peer->rank);
}

int mg_channels_check(mg_channels *self)
{
    static const mg_ctrl_msg msg = {.kind = MG_CTRL_UNDELIVERABLE};
    int status = MPI_SUCCESS;
    for (mg_ofi_peer *each = self->peers->first; each; each = each->next) {
        mg_net_channel *channel = each->channel;
        if (!channel || !each->channel_refused || !channel->used)
            continue;
        /* The send has completed here, but a wildcard receive at the peer would wait for ever. */
        if (channel->has_sent && !channel->sent_undeliverable)
            channel->sent_undeliverable = mg_ctrl_send(self->ctrl, each->rank, &msg) == MPI_SUCCESS;
        status = mg_channel_refusal(each);
    }
    return status;
}

/* A rendezvous message puts only its RTS into the FIFO. */
static uint32_t fifo_words(const mg_net_channel *channel, uint64_t bytes)
{
    return mg_fifo_words(channel->fifo.signals, bytes <= MG_SMALL_BYTES ? bytes : 0);
}

/* Only the sender knows how much will come, so the credits are queued speculatively. */
static void expect_receive(mg_deferred *deferred, mg_net_channel *channel, const mg_step *step)
{
    const uint64_t credited = mg_send_queue_released(&channel->credits) << MG_CREDIT_SHIFT;
    channel->expected_words = mg_max(channel->expected_words, credited) +
                              fifo_words(channel, mg_min(step->bytes, MG_SMALL_BYTES));
    mg_deferred_speculate(deferred, &channel->credits,
                          (channel->expected_words >> MG_CREDIT_SHIFT) + 1, CREDITS_AHEAD);
}

void mg_channels_expect(mg_channels *self, const mg_step *step, bool captured)
{
    mg_deferred *deferred = &self->send_queues->deferred;
    if (step->peer == MG_ANY) {
        for (mg_ofi_peer *each = self->peers->first; each; each = each->next)
            if (each->channel)
                expect_receive(deferred, each->channel, step);
        return;
    }
    mg_net_channel *channel = self->peers->by_rank[step->peer]->channel;
    if (step->role == MG_RECV)
        expect_receive(deferred, channel, step);
    else if (channel->in_graph || captured)
        channel->in_graph = true;
    else
        mg_deferred_expect(deferred, &channel->fifo, fifo_words(channel, step->bytes) / 2, 0);
}

/* The stream may write the next CTS during the copy. Then this one is of no more use, and the next
 * call sends the new one. */
static bool forward_cts(mg_channels *self, const mg_ofi_peer *peer, enum mg_cts_kind kind)
{
    mg_net_channel *channel = peer->channel;
    const mg_channel_signals *out = channel->out;
    const uint64_t number = __atomic_load_n(&out->cts_numbers[kind], __ATOMIC_ACQUIRE);
    if (number == channel->sent_cts[kind])
        return false;
    channel->sent_cts[kind] = number;
    mg_ctrl_msg msg = {.kind = MG_CTRL_CTS, .cts.kind = kind};
    for (int i = 0; i < MG_LL_MSG_WORDS; i++) {
        msg.cts.words[i] = __atomic_load_n(&out->cts[kind][i], __ATOMIC_RELAXED);
        if (msg.cts.words[i] >> 32 != (uint32_t)number)
            return true;
    }
    int status = mg_zero_copy_offer(self->memory, out, &msg);
    MG_THEN(status, mg_ctrl_send(self->ctrl, peer->rank, &msg));
    mg_ofi_fail_on_error(self->status, status);
    return true;
}

/* After a failure the program has its buffer back, and may have changed what the write has read. */
static bool advance_zero_copy(mg_channels *self, const mg_ofi_peer *peer)
{
    mg_net_channel *channel = peer->channel;
    const mg_ctrl_msg fin = {.kind = MG_CTRL_FIN,
                             .number = mg_zero_copy_advance(&channel->zero_copy, channel->out)};
    if (fin.number && !self->status->failure_class &&
        !__atomic_load_n(&self->memory->page->stream_status.stream_failed, __ATOMIC_ACQUIRE)) {
        mg_ofi_fail_on_error(self->status, mg_ctrl_send(self->ctrl, peer->rank, &fin));
        __atomic_store_n(&channel->in->zero_copy_done[true], fin.number, __ATOMIC_RELEASE);
    }
    return fin.number;
}

bool mg_channels_advance(mg_channels *self)
{
    bool busy = false;
    for (const mg_ofi_peer *each = self->peers->first; each; each = each->next) {
        if (!each->channel)
            continue;
        busy |= forward_cts(self, each, MG_CTS);
        busy |= forward_cts(self, each, MG_EARLY_CTS);
        busy |= each->channel->zero_copy.number && advance_zero_copy(self, each);
    }
    return busy;
}

int mg_channel_receive(mg_channels *self, mg_net_channel *channel, const mg_ctrl_msg *msg)
{
    if (channel && msg->kind == MG_CTRL_FIN)
        __atomic_store_n(&channel->in->zero_copy_done[false], msg->number, __ATOMIC_RELEASE);
    if (!channel || msg->kind != MG_CTRL_CTS || msg->cts.kind >= MG_CTS_KINDS)
        return MPI_SUCCESS;
    MG_TRY(mg_zero_copy_accept(&channel->zero_copy, self->memory, msg));
    for (int i = 0; i < MG_LL_MSG_WORDS; i++)
        __atomic_store_n(&channel->in->cts[msg->cts.kind][i], msg->cts.words[i], __ATOMIC_RELEASE);
    return MPI_SUCCESS;
}

void mg_channels_cancel_zero_copy(mg_channels *self)
{
    for (const mg_ofi_peer *each = self->peers->first; each; each = each->next)
        if (each->channel)
            mg_zero_copy_cancel(&each->channel->zero_copy);
}
