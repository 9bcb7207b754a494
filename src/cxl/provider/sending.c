#include "cxl/provider/sending.h"

#include <stdlib.h>

#include "cxl/provider/completions.h"
#include "cxl/provider/domain.h"
#include "cxl/provider/peers.h"

/* The limit keeps a long transfer from starving the receives. */
enum { FRAMES_PER_POLL = 16 };

static mg_frame make_frame(const mg_transfer *self)
{
    const uint32_t kind = self->sends | (self->flags & FI_TAGGED ? MG_FRAME_TAGGED : 0) |
                          (self->flags & FI_REMOTE_CQ_DATA ? MG_FRAME_HAS_DATA : 0);
    const uint32_t piece = (uint32_t)mg_lesser(self->bytes - self->done, MG_FRAME_MOST_BYTES);
    mg_frame frame = {kind, 0, {self->tag, self->data}, 0};
    switch (self->sends) {
    case MG_FRAME_SHORT:
        frame.kind |= piece << MG_FRAME_SHORT_SHIFT;
        if (piece)
            memcpy(&frame.words[2], self->buffer, piece);
        return frame;
    case MG_FRAME_EAGER:
        frame.bytes = piece;
        return frame;
    case MG_FRAME_OFFER:
        return (mg_frame){kind, 0, {self->tag, self->data, self->bytes, self->token}, 0};
    case MG_FRAME_CLEAR:
        return (mg_frame){kind, 0, {self->their_token, self->bytes, self->token}, 0};
    case MG_FRAME_DATA:
        return (mg_frame){kind, piece, {self->their_token}, 0};
    case MG_FRAME_WRITE:
        return (mg_frame){
            kind,
            piece,
            {self->key, self->offset, self->bytes, self->token, self->data, self->done},
            0};
    case MG_FRAME_READ:
        return (mg_frame){kind, 0, {self->key, self->offset, self->bytes, self->token}, 0};
    default:
        return (mg_frame){kind, 0, {self->their_token, (uint64_t)self->error}, 0};
    }
}

/* Returns false if the ring has no room. After the last frame, `sends` is MG_FRAME_NONE. */
static bool send_frame(const mg_pool_endpoint *endpoint, mg_transfer *self)
{
    /* The program may have closed the region since the last frame. */
    if (self->reads_region &&
        (self->error = mg_pool_domain_reach(endpoint->domain, self->key, self->offset, self->bytes,
                                            FI_REMOTE_READ, &self->buffer))) {
        self->reads_region = false;
        self->sends = MG_FRAME_RECEIPT;
    }
    mg_frame frame = make_frame(self);
    if (!mg_ring_put(&self->peer->out, &frame, frame.bytes ? self->buffer + self->done : NULL))
        return false;
    self->done += frame.bytes;
    if (!frame.bytes || self->done == self->bytes)
        self->sends = MG_FRAME_NONE;
    return true;
}

static void enqueue(mg_pool_endpoint *endpoint, mg_transfer *transfer)
{
    if (TAILQ_EMPTY(&transfer->peer->send_queue))
        LIST_INSERT_HEAD(&endpoint->backlogged, transfer->peer, backlog_link);
    TAILQ_INSERT_TAIL(&transfer->peer->send_queue, transfer, link);
}

static bool advance_queue(mg_pool_endpoint *endpoint, mg_pool_peer *peer)
{
    int frames = 0;
    for (mg_transfer *first = TAILQ_FIRST(&peer->send_queue), *next;
         first && frames < FRAMES_PER_POLL && send_frame(endpoint, first); first = next) {
        frames++;
        next = first->sends ? first : TAILQ_NEXT(first, link);
        if (first->sends)
            continue;
        TAILQ_REMOVE(&peer->send_queue, first, link);
        if (!next)
            LIST_REMOVE(peer, backlog_link);
        if (!first->awaits)
            mg_transfer_end(endpoint, first, 0);
    }
    return frames > 0;
}

bool mg_sending_resume(mg_pool_endpoint *endpoint)
{
    bool moved = false;
    for (mg_pool_peer *each = LIST_FIRST(&endpoint->backlogged), *next; each; each = next) {
        next = LIST_NEXT(each, backlog_link);
        moved |= advance_queue(endpoint, each);
    }
    return moved;
}

static int prepare(mg_pool_endpoint *endpoint, mg_transfer *transfer)
{
    const int result = mg_peer_connect(endpoint, transfer->peer);
    if (result || !transfer->awaits)
        return result;
    if (mg_map_add(&endpoint->awaiting, endpoint->last_token + 1, (mg_value){transfer}))
        return -FI_ENOMEM;
    transfer->token = ++endpoint->last_token;
    return 0;
}

static void choose_frames(mg_transfer *self)
{
    if (self->flags & FI_RMA) {
        self->sends = self->flags & FI_WRITE ? MG_FRAME_WRITE : MG_FRAME_READ;
        self->awaits = self->flags & FI_WRITE ? MG_FRAME_RECEIPT : MG_FRAME_DATA;
    } else if (self->bytes > MG_FRAME_MOST_BYTES) {
        self->sends = MG_FRAME_OFFER;
        self->awaits = MG_FRAME_CLEAR;
    } else {
        self->sends = self->bytes > MG_FRAME_SHORT_BYTES ? MG_FRAME_EAGER : MG_FRAME_SHORT;
    }
}

/* An inject goes at once or not at all. A buffered copy would be sent only at the program's next
 * call, which may never come if the program is waiting for the receiver. */
static int inject(mg_pool_endpoint *endpoint, mg_transfer *transfer)
{
    if (!TAILQ_EMPTY(&transfer->peer->send_queue) || !send_frame(endpoint, transfer))
        return -FI_EAGAIN;
    if (!transfer->awaits)
        mg_transfer_end(endpoint, transfer, 0);
    return 0;
}

int mg_sending_begin(mg_pool_endpoint *endpoint, const mg_transfer *wanted)
{
    mg_transfer *transfer = malloc(sizeof *transfer);
    if (!transfer)
        return -FI_ENOMEM;
    *transfer = *wanted;
    choose_frames(transfer);
    int result = prepare(endpoint, transfer);
    if (!result && wanted->flags & FI_INJECT) {
        result = inject(endpoint, transfer);
    } else if (!result) {
        enqueue(endpoint, transfer);
        advance_queue(endpoint, wanted->peer);
    }
    if (result) {
        transfer->flags = 0;
        mg_transfer_end(endpoint, transfer, 0);
    }
    return result; // NOLINT(clang-analyzer-unix.Malloc): `awaiting` holds a transfer that awaits
}

void mg_sending_continue(mg_pool_endpoint *endpoint, mg_transfer *transfer)
{
    mg_pool_peer *peer = transfer->peer;
    const int result = prepare(endpoint, transfer);
    if (!result) {
        enqueue(endpoint, transfer);
        advance_queue(endpoint, peer);
        return;
    }
    mg_transfer_end(endpoint, transfer, -result);
    if (!peer->lost)
        mg_peer_fail(endpoint, peer, MG_NO_MEMORY());
}

void mg_sending_answer(mg_pool_endpoint *endpoint, const mg_transfer *answer)
{
    mg_transfer *transfer = malloc(sizeof *transfer);
    if (!transfer) {
        mg_peer_fail(endpoint, answer->peer, MG_NO_MEMORY());
        return;
    }
    *transfer = *answer;
    mg_sending_continue(endpoint, transfer);
}
