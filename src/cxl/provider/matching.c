#include "cxl/provider/matching.h"

#include <stdlib.h>

#include "cxl/provider/completions.h"
#include "cxl/provider/sending.h"

static bool has_tag(uint64_t flags)
{
    return flags & FI_TAGGED;
}

static bool matches(const mg_transfer *receive, const mg_unexpected_message *message)
{
    return (!receive->peer || receive->peer == message->peer) &&
           !((receive->tag ^ message->tag) & ~receive->ignore);
}

/* Returns the transfer that takes the message: the posted receive, or a part of an FI_MULTI_RECV
 * one. Returns null if there is no memory. `is_spent` says that the receive has left its list. */
static mg_transfer *assign_receive(mg_pool_endpoint *endpoint, mg_transfer *posted,
                                   const mg_unexpected_message *message, bool *is_spent)
{
    const uint64_t bytes = mg_lesser(message->bytes, posted->bytes);
    mg_transfer *receiver = posted;
    *is_spent = true;
    if (posted->flags & FI_MULTI_RECV) {
        if (!(receiver = malloc(sizeof *receiver)))
            return NULL;
        *receiver = *posted;
        receiver->whole = posted;
        posted->parts++;
        posted->buffer += bytes;
        posted->bytes -= bytes;
        *is_spent = posted->is_retired = !posted->bytes || posted->bytes < endpoint->least_room;
    }
    if (*is_spent)
        TAILQ_REMOVE(&endpoint->posted[has_tag(posted->flags)], posted, link);
    receiver->peer = message->peer;
    receiver->flags |= message->flags;
    receiver->tag = message->tag;
    receiver->data = message->data;
    receiver->bytes = bytes;
    receiver->excess = receiver->flags & FI_DISCARD ? 0 : message->bytes - bytes;
    return receiver;
}

/* Completes an eager message, whose bytes are in the buffer by now, or sends a large one's CTS. */
static void proceed(mg_pool_endpoint *endpoint, mg_transfer *receiver,
                    const mg_unexpected_message *message)
{
    if (!message->token) {
        mg_transfer_end(endpoint, receiver, 0);
        return;
    }
    receiver->their_token = message->token;
    receiver->sends = MG_FRAME_CLEAR;
    receiver->awaits = MG_FRAME_DATA;
    mg_sending_continue(endpoint, receiver);
}

static mg_unexpected_message describe(mg_pool_peer *peer, const mg_frame *frame)
{
    const uint32_t kind = frame->kind & MG_FRAME_KINDS;
    const bool tagged = frame->kind & MG_FRAME_TAGGED;
    return (mg_unexpected_message){
        .peer = peer,
        .flags = (tagged ? FI_TAGGED : FI_MSG) |
                 (frame->kind & MG_FRAME_HAS_DATA ? FI_REMOTE_CQ_DATA : 0),
        .tag = tagged ? frame->words[0] : 0,
        .data = frame->words[1],
        .bytes = kind == MG_FRAME_SHORT   ? frame->kind >> MG_FRAME_SHORT_SHIFT
                 : kind == MG_FRAME_EAGER ? frame->bytes
                                          : frame->words[2],
        .token = kind == MG_FRAME_OFFER ? frame->words[3] : 0};
}

static void copy_payload(mg_pool_peer *peer, const mg_frame *frame, char *buffer, uint64_t bytes)
{
    const uint32_t kind = frame->kind & MG_FRAME_KINDS;
    if (kind == MG_FRAME_SHORT && bytes)
        memcpy(buffer, &frame->words[2], bytes);
    mg_ring_take(&peer->in, frame, buffer, kind == MG_FRAME_EAGER ? bytes : 0);
}

int mg_matching_take(mg_pool_endpoint *endpoint, mg_pool_peer *peer, const mg_frame *frame)
{
    const mg_unexpected_message message = describe(peer, frame);
    mg_transfer *posted;
    bool is_spent;
    TAILQ_FOREACH (posted, &endpoint->posted[has_tag(message.flags)], link)
        if (matches(posted, &message))
            break;
    if (posted) {
        mg_transfer *receiver = assign_receive(endpoint, posted, &message, &is_spent);
        if (!receiver)
            return MG_NO_MEMORY();
        copy_payload(peer, frame, receiver->buffer, receiver->bytes);
        proceed(endpoint, receiver, &message);
        return MPI_SUCCESS;
    }
    mg_unexpected_message *kept = malloc(sizeof *kept + (message.token ? 0 : message.bytes));
    if (!kept)
        return MG_NO_MEMORY();
    *kept = message;
    copy_payload(peer, frame, kept->payload, message.bytes);
    TAILQ_INSERT_TAIL(&endpoint->unexpected[has_tag(message.flags)], kept, link);
    return MPI_SUCCESS;
}

/* An FI_CLAIM receive matches only the message that its FI_PEEK found. */
static mg_unexpected_message *find_from(mg_unexpected_message *message, const mg_transfer *wanted)
{
    const bool claims = wanted->flags & FI_CLAIM && !(wanted->flags & FI_PEEK);
    while (message && !(claims ? message->claimant == wanted->context : matches(wanted, message)))
        message = TAILQ_NEXT(message, link);
    return message;
}

static int receive(mg_pool_endpoint *endpoint, const mg_transfer *wanted,
                   struct mg_unexpected_queue *list)
{
    mg_transfer *posted = malloc(sizeof *posted);
    if (!posted)
        return -FI_ENOMEM;
    *posted = *wanted;
    TAILQ_INSERT_TAIL(&endpoint->posted[has_tag(wanted->flags)], posted, link);
    bool is_spent = false;
    for (mg_unexpected_message *message, *next = TAILQ_FIRST(list);
         !is_spent && (message = find_from(next, wanted));) {
        mg_transfer *receiver = assign_receive(endpoint, posted, message, &is_spent);
        if (!receiver)
            return -FI_ENOMEM;
        next = TAILQ_NEXT(message, link);
        TAILQ_REMOVE(list, message, link);
        if (!message->token && receiver->bytes)
            memcpy(receiver->buffer, message->payload, receiver->bytes);
        proceed(endpoint, receiver, message);
        free(message);
    }
    return 0;
}

static void peek(mg_pool_endpoint *endpoint, const mg_transfer *wanted,
                 struct mg_unexpected_queue *list, mg_unexpected_message *message)
{
    struct fi_cq_err_entry entry = {.op_context = wanted->context, .flags = FI_TAGGED | FI_RECV};
    if (message) {
        entry.flags |= message->flags;
        entry.len = message->bytes;
        entry.data = message->data;
        entry.tag = message->tag;
    } else {
        entry.err = entry.prov_errno = FI_ENOMSG;
    }
    mg_pool_queue_add(endpoint->rx.queue, &entry);
    if (message && wanted->flags & FI_CLAIM) {
        TAILQ_REMOVE(list, message, link);
        message->claimant = wanted->context;
        TAILQ_INSERT_TAIL(&endpoint->claimed, message, link);
    }
}

int mg_matching_post(mg_pool_endpoint *endpoint, const mg_transfer *wanted)
{
    const uint64_t special = wanted->flags & (FI_PEEK | FI_CLAIM);
    struct mg_unexpected_queue *list =
        special == FI_CLAIM ? &endpoint->claimed : &endpoint->unexpected[has_tag(wanted->flags)];
    mg_unexpected_message *message = special ? find_from(TAILQ_FIRST(list), wanted) : NULL;
    if (special == FI_CLAIM && !message)
        return -FI_EINVAL;
    if (!(special & FI_PEEK) || (message && wanted->flags & FI_DISCARD))
        return receive(endpoint, wanted, list);
    peek(endpoint, wanted, list, message);
    return 0;
}

/* If parts of an FI_MULTI_RECV buffer are still arriving, the last one reports the buffer. */
static void withdraw(mg_pool_endpoint *endpoint, struct mg_transfers *list, mg_transfer *posted)
{
    TAILQ_REMOVE(list, posted, link);
    posted->is_retired = true;
    if (!posted->parts)
        mg_transfer_end(endpoint, posted, FI_ECANCELED);
}

int mg_matching_cancel(mg_pool_endpoint *endpoint, const void *context)
{
    mg_transfer *posted;
    for (struct mg_transfers *list = endpoint->posted; list < endpoint->posted + 2; list++)
        TAILQ_FOREACH (posted, list, link)
            if (posted->context == context) {
                withdraw(endpoint, list, posted);
                return 0;
            }
    return -FI_ENOENT;
}

void mg_matching_destroy(mg_pool_endpoint *endpoint)
{
    TAILQ_CONCAT(&endpoint->posted[0], &endpoint->posted[1], link);
    TAILQ_CONCAT(&endpoint->claimed, &endpoint->unexpected[0], link);
    TAILQ_CONCAT(&endpoint->claimed, &endpoint->unexpected[1], link);
    for (mg_transfer *each = TAILQ_FIRST(&endpoint->posted[0]), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        free(each);
    }
    for (mg_unexpected_message *each = TAILQ_FIRST(&endpoint->claimed), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        free(each);
    }
}
