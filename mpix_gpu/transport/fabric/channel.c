#include "transport/fabric/channel.h"

#include <stdlib.h>
#include <string.h>

#include "device/wrap.h"
#include "mpix_gpu.h"
#include "transport/fabric/contact.h"
#include "transport/fabric/deferred.h"
#include "transport/fabric/feeds.h"
#include "transport/fabric/post.h"
#include "transport/fabric/progress.h"
#include "util/log.h"

enum {
    RING_BYTES = MG_RING_WORDS * sizeof(uint64_t),
    LANE_BYTES = 2 * MG_FAR_CHUNK_BYTES,
    CREDITS_AHEAD = 32,
};

static uint32_t count_lanes(const mg_fabric *fabric)
{
    return (uint32_t)mg_min(fabric->terms->pipe_lanes, MG_FAR_LANES);
}

/* A ring and then a pipe. The piece holds what comes in, and then what goes out. */
static uint64_t side_bytes(const mg_fabric *fabric)
{
    return RING_BYTES + (uint64_t)count_lanes(fabric) * LANE_BYTES;
}

/* A pipe's chunks have lengths that only the stream knows, so the thread runs their entries. */
static void open_feeds(mg_fabric *fabric, mg_far_channel *self, mg_channel *constants)
{
    const uint64_t out = side_bytes(fabric);
    self->ring =
        (mg_feed){.kind = MG_FEED_RING, .rung = &self->out->packets, .signals = constants->gated};
    mg_feed_draw_from(&self->ring, &self->piece, out);
    mg_feed_open(fabric, &self->ring, &constants->ring_doorbell);
    self->credits = (mg_feed){.kind = MG_FEED_CREDITS, .rung = &self->out->credit, .rides = true};
    mg_feed_open(fabric, &self->credits, &constants->credit_doorbell);
    for (size_t lane = 0; lane < count_lanes(fabric); lane++) {
        self->chunks[lane] = (mg_feed){.kind = MG_FEED_ROUNDS,
                                       .rung = &self->out->filled[lane],
                                       .stride = MG_FAR_CHUNK_BYTES,
                                       .parts = 1,
                                       .lengths = &self->out->lengths[2 * lane],
                                       .signals = true};
        mg_feed_draw_from(&self->chunks[lane], &self->piece, out + RING_BYTES + lane * LANE_BYTES);
        mg_feed_open(fabric, &self->chunks[lane], NULL);
        self->drains[lane] = (mg_feed){.kind = MG_FEED_CREDITS, .rung = &self->out->drained[lane]};
        mg_feed_open(fabric, &self->drains[lane], NULL);
    }
}

static void destroy(mg_fabric *fabric, mg_far_channel *self)
{
    mg_feed_close(fabric, &self->ring);
    mg_feed_close(fabric, &self->credits);
    for (int lane = 0; lane < MG_FAR_LANES; lane++) {
        mg_feed_close(fabric, &self->chunks[lane]);
        mg_feed_close(fabric, &self->drains[lane]);
    }
    mg_pool_give(&fabric->pool, &self->piece);
    free(self);
}

static int build(mg_fabric *fabric, mg_far_channel *self)
{
    mg_engine *engine = fabric->home.engine;
    const uint64_t number = fabric->channels_made;
    MG_TRY(mg_pool_take(&fabric->pool, 2 * side_bytes(fabric), &self->piece));
    char *in = self->piece.address, *out = in + side_bytes(fabric);
    self->index = (uint16_t)((uint64_t)fabric->terms->near_count + number);
    self->in = &fabric->board->ports[number][0];
    self->out = &fabric->board->ports[number][1];
    /* Larger eager messages cannot be planned, and a host thread is slow to make their packets. */
    mg_channel constants = {.ring_out = (uint64_t *)out,
                            .ring_in = (uint64_t *)in,
                            .port_out = mg_board_address(fabric, self->out),
                            .port_in = mg_board_address(fabric, self->in),
                            .staging_out = out + RING_BYTES,
                            .staging_in = in + RING_BYTES,
                            .chunk_bytes = MG_FAR_CHUNK_BYTES,
                            .eager_bytes = fabric->defers || fabric->device->identity.kind ==
                                                                 MPIX_GPU_STREAM_HOST
                                               ? MG_SMALL_BYTES
                                               : MG_EAGER_BYTES,
                            .pipe_shift = (uint8_t)__builtin_ctz(count_lanes(fabric)),
                            .credit_shift = MG_CREDIT_SHIFT,
                            .far = true,
                            .gated = fabric->net.gated};
    if (fabric->terms->wraps) {
        MG_TRY(mg_wrap_channel(fabric->device, &constants));
        mg_wrap_far_ports(&constants, self->in, self->out);
        memcpy(self->noted, self->out->noted, sizeof self->noted);
    }
    open_feeds(fabric, self, &constants);
    return mg_device_write(fabric->device, mg_engine_channel(engine, self->index), &constants,
                           offsetof(mg_channel, pipe_out));
}

/* Makes channels that have no peer yet, until there are so many in all. */
static int make(mg_fabric *fabric, uint32_t wanted)
{
    int status = MPI_SUCCESS;
    pthread_mutex_lock(&fabric->setup_lock);
    while (status == MPI_SUCCESS && fabric->channels_made < wanted) {
        mg_far_channel *self = calloc(1, sizeof *self);
        status = self ? build(fabric, self) : MG_NO_MEMORY();
        fabric->channels[fabric->channels_made] = self;
        if (status == MPI_SUCCESS)
            fabric->channels_made++;
        else if (self)
            destroy(fabric, self);
    }
    pthread_mutex_unlock(&fabric->setup_lock);
    return status;
}

void mg_channels_expect_strangers(mg_fabric *fabric)
{
    const uint64_t far_ranks = (uint64_t)(fabric->terms->size - fabric->terms->near_count);
    if (!fabric->expects_strangers &&
        make(fabric, (uint32_t)mg_min(far_ranks, fabric->net.channels)) != MPI_SUCCESS)
        mg_log(MG_LOG_WARN, "not every sender to a wildcard receive has a channel ready: %s",
               mg_message());
    fabric->expects_strangers = true;
}

/* Under the admission lock. If too few have been made, it says how many it `needs`. */
static int give(mg_fabric *fabric, mg_contact *contact, uint32_t *needs)
{
    const uint32_t number = fabric->channels_given;
    if (contact->channel)
        return MPI_SUCCESS;
    MG_TRY(mg_contact_admit(fabric, contact));
    if (number == fabric->net.channels)
        return MG_FAIL(MPI_ERR_NO_MEM,
                       "a queue can make direct calls with at most %u peers through the network",
                       fabric->net.channels);
    *needs = number + 1;
    if (number == fabric->channels_made)
        return MPI_SUCCESS;
    mg_far_channel *self = fabric->channels[number];
    self->in->rank = (uint64_t)contact->rank;
    self->in->number = (uint64_t)contact->number;
    __atomic_store_n(&fabric->board->news.channels, ++fabric->channels_given, __ATOMIC_RELEASE);
    contact->channel = self;
    const mg_letter letter = {.kind = MG_LETTER_CHANNEL,
                              .name = mg_feeds_name(fabric, &self->piece, self->in)};
    return mg_post_send(fabric, contact, &letter);
}

static int open_side(mg_fabric *fabric, mg_contact *contact, bool may_make)
{
    for (uint32_t needs = 0;;) {
        pthread_mutex_lock(&fabric->admission_lock);
        const int status = give(fabric, contact, &needs);
        pthread_mutex_unlock(&fabric->admission_lock);
        if (status != MPI_SUCCESS || contact->channel || !may_make)
            return status;
        MG_TRY(make(fabric, needs));
    }
}

int mg_channel_open(mg_fabric *fabric, mg_contact *contact)
{
    return open_side(fabric, contact, true);
}

static void join(const mg_fabric *fabric, mg_contact *contact, const mg_far_name *theirs)
{
    mg_far_channel *self = contact->channel;
    mg_feed_join(&self->credits, contact, *theirs, 0, offsetof(mg_port, credit));
    for (size_t lane = 0; lane < count_lanes(fabric); lane++) {
        mg_feed_join(&self->chunks[lane], contact, *theirs, RING_BYTES + lane * LANE_BYTES,
                     offsetof(mg_port, filled) + 2 * lane * sizeof(uint64_t));
        mg_feed_join(&self->drains[lane], contact, *theirs, 0,
                     offsetof(mg_port, drained) + lane * sizeof(uint64_t));
    }
    mg_feed_join(&self->ring, contact, *theirs, 0, offsetof(mg_port, packets));
}

bool mg_channel_answer(mg_fabric *fabric, mg_contact *contact, const mg_far_name *theirs,
                       bool may_make)
{
    int status = open_side(fabric, contact, may_make);
    if (contact->channel) {
        join(fabric, contact, theirs);
    } else if (status == MPI_SUCCESS) {
        return false;
    } else {
        contact->full = true;
        status = mg_post_send(fabric, contact, &(mg_letter){.kind = MG_LETTER_FULL});
    }
    if (status != MPI_SUCCESS)
        mg_fabric_fail(fabric, status);
    mg_progress_rouse(fabric);
    return true;
}

int mg_channel_refusal(const mg_contact *contact)
{
    return MG_FAIL(MPI_ERR_NO_MEM,
                   "there can be no direct calls with rank %d: one of the two has reached its "
                   "max_peers, or is out of memory",
                   contact->rank);
}

int mg_channels_check(mg_fabric *fabric)
{
    int status = MPI_SUCCESS;
    for (mg_contact *each = fabric->first_contact; each; each = each->next) {
        mg_far_channel *self = each->channel;
        if (!self || !each->full || !self->used)
            continue;
        /* The send has completed here, and a wildcard over there would wait for ever. */
        if (self->has_sent && !self->complained)
            self->complained =
                mg_post_send(fabric, each, &(mg_letter){.kind = MG_LETTER_STRANDED}) == MPI_SUCCESS;
        status = mg_channel_refusal(each);
    }
    return status;
}

void mg_channels_destroy(mg_fabric *fabric)
{
    for (uint32_t i = 0; i < fabric->channels_made; i++)
        destroy(fabric, fabric->channels[i]);
    free((void *)fabric->channels);
}

static uint32_t words_of(const mg_far_channel *self, uint64_t bytes)
{
    return mg_ring_words(self->ring.signals, bytes <= MG_SMALL_BYTES ? bytes : 0);
}

/* Only the sender knows how much comes, so the credits are a guess. */
static void plan_receive(mg_fabric *fabric, mg_far_channel *self, const mg_step *step)
{
    const uint64_t given = mg_feed_rung(&self->credits) << MG_CREDIT_SHIFT;
    self->awaited =
        mg_max(self->awaited, given) + words_of(self, mg_min(step->bytes, MG_SMALL_BYTES));
    mg_deferred_guess(fabric, &self->credits, (self->awaited >> MG_CREDIT_SHIFT) + 1,
                      CREDITS_AHEAD);
}

void mg_channels_plan(mg_fabric *fabric, const mg_step *step, bool captured)
{
    if (step->peer == MG_ANY) {
        for (mg_contact *each = fabric->first_contact; each; each = each->next)
            if (each->channel)
                plan_receive(fabric, each->channel, step);
        return;
    }
    mg_far_channel *self = fabric->contacts[step->peer]->channel;
    if (step->role == MG_RECV)
        plan_receive(fabric, self, step);
    else if (self->replayed || captured)
        self->replayed = true;
    else
        mg_deferred_expect(fabric, &self->ring, words_of(self, step->bytes) / 2);
}

/* The stream may write the next note meanwhile. The peer ignores a mixed one, and the next follows.
 */
static bool forward_note(mg_fabric *fabric, mg_contact *contact, enum mg_port_note kind)
{
    mg_far_channel *self = contact->channel;
    const uint64_t number = __atomic_load_n(&self->out->noted[kind], __ATOMIC_ACQUIRE);
    if (number == self->noted[kind])
        return false;
    mg_letter letter = {.kind = MG_LETTER_NOTE, .note.kind = kind};
    for (int i = 0; i < MG_NOTE_WORDS; i++)
        letter.note.words[i] = __atomic_load_n(&self->out->notes[kind][i], __ATOMIC_RELAXED);
    const int status = mg_post_send(fabric, contact, &letter);
    if (status != MPI_SUCCESS)
        mg_fabric_fail(fabric, status);
    self->noted[kind] = number;
    return true;
}

bool mg_channels_forward_notes(mg_fabric *fabric)
{
    bool moved = false;
    for (mg_contact *each = fabric->first_contact; each; each = each->next)
        for (enum mg_port_note kind = 0; each->channel && kind < MG_PORT_NOTES; kind++)
            moved |= forward_note(fabric, each, kind);
    return moved;
}

void mg_channel_take_note(mg_far_channel *channel, const mg_letter *letter)
{
    if (!channel || letter->note.kind >= MG_PORT_NOTES)
        return;
    for (int i = 0; i < MG_NOTE_WORDS; i++)
        __atomic_store_n(&channel->in->notes[letter->note.kind][i], letter->note.words[i],
                         __ATOMIC_RELEASE);
}
