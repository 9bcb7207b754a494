#include "cxl/provider/progress.h"

#include <inttypes.h>

#include "cxl/provider/completions.h"
#include "cxl/provider/domain.h"
#include "cxl/provider/matching.h"
#include "cxl/provider/peers.h"
#include "cxl/provider/sending.h"
#include "util/pause.h"

enum {
    FRAMES_PER_POLL = 32,
    POLLS_PER_YIELD = 64,
    SWITCH_NS = 3000,
    EAGER_YIELDS = 16,   /* several, since Linux does not switch at every yield */
    SEARCH_NS = 200000,  /* between searches for new rings */
    CHECK_NS = 10000000, /* between checks that a peer, each in turn, is still alive */
};

static int refuse_frame(const mg_pool_endpoint *endpoint, const mg_pool_peer *peer)
{
    return MG_FAIL(MPI_ERR_OTHER,
                   "the pool %s is damaged: a frame from endpoint-%012" PRIx64 " makes no sense",
                   endpoint->domain->arena->medium.path, peer->id);
}

/* Returns null unless the token's transfer is with this peer, and has sent all its frames. */
static mg_transfer *find_awaiting(const mg_pool_endpoint *endpoint, const mg_pool_peer *peer,
                                  uint64_t token)
{
    const mg_value *found = token ? mg_map_find(&endpoint->awaiting, token) : NULL;
    mg_transfer *transfer = found ? found->pointer : NULL;
    return transfer && transfer->peer == peer && !transfer->sends ? transfer : NULL;
}

static int take_clear(mg_pool_endpoint *endpoint, mg_pool_peer *peer, const mg_frame *frame)
{
    mg_transfer *send = find_awaiting(endpoint, peer, frame->words[0]);
    if (!send || send->awaits != MG_FRAME_CLEAR || frame->words[1] > send->bytes)
        return refuse_frame(endpoint, peer);
    mg_ring_take(&peer->in, frame, NULL, 0);
    send->bytes = frame->words[1];
    send->their_token = frame->words[2];
    send->sends = MG_FRAME_DATA;
    send->awaits = MG_FRAME_NONE;
    mg_sending_continue(endpoint, send);
    return MPI_SUCCESS;
}

static int take_data(mg_pool_endpoint *endpoint, mg_pool_peer *peer, const mg_frame *frame)
{
    mg_transfer *receiver = find_awaiting(endpoint, peer, frame->words[0]);
    if (!receiver || receiver->awaits != MG_FRAME_DATA ||
        frame->bytes > receiver->bytes - receiver->done)
        return refuse_frame(endpoint, peer);
    mg_ring_take(&peer->in, frame, frame->bytes ? receiver->buffer + receiver->done : NULL,
                 frame->bytes);
    receiver->done += frame->bytes;
    if (receiver->done == receiver->bytes)
        mg_transfer_end(endpoint, receiver, 0);
    return MPI_SUCCESS;
}

/* Each frame checks the bounds of the whole write, so a write that does not fit changes nothing. */
static int take_write(mg_pool_endpoint *endpoint, mg_pool_peer *peer, const mg_frame *frame)
{
    const uint64_t bytes = frame->words[2], before = frame->words[5];
    char *start = NULL;
    if (before > bytes || frame->bytes > bytes - before)
        return refuse_frame(endpoint, peer);
    const int error = mg_pool_domain_reach(endpoint->domain, frame->words[0], frame->words[1],
                                           bytes, FI_REMOTE_WRITE, &start);
    mg_ring_take(&peer->in, frame, start ? start + before : NULL, error ? 0 : frame->bytes);
    if (before + frame->bytes < bytes)
        return MPI_SUCCESS;
    if (!error && frame->kind & MG_FRAME_HAS_DATA)
        mg_pool_queue_add(
            endpoint->rx.queue,
            &(struct fi_cq_err_entry){.flags = FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA,
                                      .len = bytes,
                                      .data = frame->words[4]});
    mg_sending_answer(endpoint, &(mg_transfer){.peer = peer,
                                               .sends = MG_FRAME_RECEIPT,
                                               .their_token = frame->words[3],
                                               .error = error});
    return MPI_SUCCESS;
}

static int take_read(mg_pool_endpoint *endpoint, mg_pool_peer *peer, const mg_frame *frame)
{
    mg_ring_take(&peer->in, frame, NULL, 0);
    mg_sending_answer(endpoint, &(mg_transfer){.peer = peer,
                                               .sends = MG_FRAME_DATA,
                                               .key = frame->words[0],
                                               .offset = frame->words[1],
                                               .bytes = frame->words[2],
                                               .their_token = frame->words[3],
                                               .reads_region = true});
    return MPI_SUCCESS;
}

/* A read gets a receipt only if it has failed. */
static int take_receipt(mg_pool_endpoint *endpoint, mg_pool_peer *peer, const mg_frame *frame)
{
    mg_transfer *transfer = find_awaiting(endpoint, peer, frame->words[0]);
    const uint64_t error = frame->words[1];
    if (!transfer || !(transfer->flags & (error ? FI_RMA : FI_WRITE)) || error > INT_MAX)
        return refuse_frame(endpoint, peer);
    mg_ring_take(&peer->in, frame, NULL, 0);
    mg_transfer_end(endpoint, transfer, (int)error);
    return MPI_SUCCESS;
}

static int take_frame(mg_pool_endpoint *endpoint, mg_pool_peer *peer, const mg_frame *frame)
{
    const uint32_t kind = frame->kind & MG_FRAME_KINDS;
    if (frame->bytes > MG_FRAME_MOST_BYTES ||
        frame->kind >> MG_FRAME_SHORT_SHIFT > MG_FRAME_SHORT_BYTES ||
        (kind == MG_FRAME_OFFER && !frame->words[3]))
        return refuse_frame(endpoint, peer);
    switch (kind) {
    case MG_FRAME_SHORT:
    case MG_FRAME_EAGER:
    case MG_FRAME_OFFER:
        return mg_matching_take(endpoint, peer, frame);
    case MG_FRAME_CLEAR:
        return take_clear(endpoint, peer, frame);
    case MG_FRAME_DATA:
        return take_data(endpoint, peer, frame);
    case MG_FRAME_WRITE:
        return take_write(endpoint, peer, frame);
    case MG_FRAME_READ:
        return take_read(endpoint, peer, frame);
    case MG_FRAME_RECEIPT:
        return take_receipt(endpoint, peer, frame);
    default:
        return refuse_frame(endpoint, peer);
    }
}

static bool receive_from(mg_pool_endpoint *endpoint, mg_pool_peer *peer)
{
    int frames = 0;
    for (mg_frame frame; frames < FRAMES_PER_POLL && !peer->lost && mg_ring_look(&peer->in, &frame);
         frames++) {
        const int status = take_frame(endpoint, peer, &frame);
        if (status != MPI_SUCCESS)
            mg_peer_fail(endpoint, peer, status);
    }
    return frames > 0;
}

static bool receive_from_all(mg_pool_endpoint *endpoint)
{
    mg_pool_peer *each, *next;
    bool moved = false;
    LIST_FOREACH (each, &endpoint->senders, sender_link)
        mg_ring_watch(&each->in);
    mg_rings_poll(&endpoint->domain->arena->medium.lines);
    for (each = LIST_FIRST(&endpoint->senders); each; each = next) {
        next = LIST_NEXT(each, sender_link);
        moved |= receive_from(endpoint, each);
    }
    return moved;
}

/* If the peer is gone, first receives all that it sent. */
static void check_next_peer(mg_pool_endpoint *endpoint)
{
    const mg_value *found = mg_map_next(&endpoint->peers, &endpoint->next_checked);
    mg_pool_peer *peer = found ? found->pointer : NULL;
    if (!peer)
        endpoint->next_checked = 0;
    if (!peer || peer->lost || !mg_arena_is_gone(endpoint->domain->arena, peer->id))
        return;
    mg_peers_search(endpoint);
    for (bool more = true; more && peer->in.object.id; more = receive_from(endpoint, peer)) {
        mg_ring_watch(&peer->in);
        mg_rings_poll(peer->in.lines);
    }
    if (!peer->lost)
        mg_peer_lose(endpoint, peer, FI_EHOSTUNREACH);
}

/* A slow yield means that another process ran, so there are more ranks than cores. */
static bool should_yield(mg_pool_endpoint *endpoint, bool moved, uint64_t now)
{
    if (endpoint->yielded_at && now - endpoint->yielded_at > SWITCH_NS)
        endpoint->eager_yields = EAGER_YIELDS;
    else if (endpoint->yielded_at && endpoint->eager_yields)
        endpoint->eager_yields--;
    endpoint->idle_polls = moved ? 0 : endpoint->idle_polls + 1;
    const bool yields =
        !moved && (endpoint->eager_yields || endpoint->idle_polls % POLLS_PER_YIELD == 0);
    endpoint->yielded_at = yields ? mg_clock_ns() : 0;
    return yields;
}

bool mg_pool_progress(mg_pool_endpoint *endpoint)
{
    const uint64_t now = mg_clock_ns();
    if (now - endpoint->searched_at > SEARCH_NS) {
        mg_peers_search(endpoint);
        if (now - endpoint->checked_at > CHECK_NS) {
            check_next_peer(endpoint);
            endpoint->checked_at = now;
        }
        endpoint->searched_at = mg_clock_ns();
    }
    bool moved = receive_from_all(endpoint);
    moved |= mg_sending_resume(endpoint);
    mg_pool_queue *queue = endpoint->rx.queue ? endpoint->rx.queue : endpoint->tx.queue;
    if (endpoint->failure && !queue->count)
        mg_pool_queue_add(queue, &(struct fi_cq_err_entry){.err = endpoint->failure,
                                                           .prov_errno = endpoint->failure});
    return should_yield(endpoint, moved, now);
}
