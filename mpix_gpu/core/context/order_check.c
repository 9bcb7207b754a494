/* Keeps the calls of whichever side is ahead, and compares each with the other side's. */
#include "core/context/order_check.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "util/pause.h"

typedef struct entry {
    STAILQ_ENTRY(entry) link;
    mg_call_signature signature;
    bool own, unconfirmed;
} entry;

typedef struct history {
    STAILQ_HEAD(, entry) ahead;
    uint64_t compared, unconfirmed;
    int peer;
    uint64_t lost_at;
} history;

typedef struct mg_notice {
    mg_order *order;
    mg_call_signature signature;
    bool once;
    uint32_t count;
    mg_order_peer peers[];
} mg_notice;

void mg_order_destroy(mg_order *order)
{
    const mg_value *found;
    for (size_t at = 0; (found = mg_map_next(&order->by_peer, &at));) {
        history *calls = found->pointer;
        for (entry *each = STAILQ_FIRST(&calls->ahead), *next; each; each = next) {
            next = STAILQ_NEXT(each, link);
            free(each);
        }
        free(calls);
    }
    mg_map_destroy(&order->by_peer);
}

static history *find_history(mg_order *order, int peer)
{
    const mg_value *known = mg_map_find(&order->by_peer, (uint64_t)peer + 1);
    if (known)
        return known->pointer;
    history *made = calloc(1, sizeof *made);
    if (!made || mg_map_add(&order->by_peer, (uint64_t)peer + 1, (mg_value){.pointer = made}) !=
                     MPI_SUCCESS) {
        free(made);
        return NULL;
    }
    STAILQ_INIT(&made->ahead);
    made->peer = peer;
    return made;
}

static mg_phrase describe(mg_call_signature signature)
{
    mg_phrase phrase;
    if (signature.tag)
        snprintf(phrase.text, sizeof phrase.text, "%s", mg_collective_name(signature.tag));
    else
        snprintf(phrase.text, sizeof phrase.text, "a %s on halo %" PRIu32,
                 signature.scatters ? "scatter" : "gather", signature.halo);
    return phrase;
}

static int compare(uint64_t number, int peer, mg_call_signature mine, mg_call_signature theirs)
{
    if (mine.halo == theirs.halo && mine.scatters == theirs.scatters && mine.tag == theirs.tag)
        return MPI_SUCCESS;
    const mg_phrase here = describe(mine), there = describe(theirs);
    return MG_FAIL(
        MPI_ERR_OTHER,
        "MPIX_GPU_CHECK: %s are called in different orders: call %" PRIu64
        " with rank %d is %s here, but %s there%s",
        mine.tag || theirs.tag ? "collectives" : "halos", number, peer, here.text, there.text,
        strcmp(here.text, there.text) != 0 ? "" : ", with another root, size or operation");
}

static int add(mg_order *order, int peer, const entry *call)
{
    history *calls = find_history(order, peer);
    if (!calls)
        return MG_NO_MEMORY();
    entry *first = STAILQ_FIRST(&calls->ahead);
    if (first && first->own != call->own) {
        MG_TRY(compare(calls->compared + 1, peer, (call->own ? call : first)->signature,
                       (call->own ? first : call)->signature));
        calls->compared++;
        calls->unconfirmed -= first->unconfirmed;
        order->unconfirmed -= first->unconfirmed;
        STAILQ_REMOVE_HEAD(&calls->ahead, link);
        free(first);
        return MPI_SUCCESS;
    }
    entry *copy = malloc(sizeof *copy);
    if (!copy)
        return MG_NO_MEMORY();
    *copy = *call;
    STAILQ_INSERT_TAIL(&calls->ahead, copy, link);
    calls->unconfirmed += call->unconfirmed;
    order->unconfirmed += call->unconfirmed;
    return MPI_SUCCESS;
}

static void take(mg_order *order, int peer, entry call)
{
    pthread_mutex_lock(&order->lock);
    const int status = add(order, peer, &call);
    pthread_mutex_unlock(&order->lock);
    if (status != MPI_SUCCESS)
        mg_health_fail_as(order->context, status, mg_message());
}

void mg_order_receive(mg_order *order, int peer, mg_call_signature signature)
{
    take(order, peer, (entry){.signature = signature});
}

void mg_order_watch(mg_order *order, uint64_t now)
{
    const mg_value *found;
    int silent = -1;
    pthread_mutex_lock(&order->lock);
    for (size_t at = 0; order->unconfirmed && (found = mg_map_next(&order->by_peer, &at));) {
        history *calls = found->pointer;
        if (!calls->unconfirmed || mg_peers_find_lost(&order->context->peers, calls->peer) < 0)
            continue;
        calls->lost_at = calls->lost_at ? calls->lost_at : now;
        silent = now - calls->lost_at > MG_LAST_MESSAGE_NS ? calls->peer : silent;
    }
    pthread_mutex_unlock(&order->lock);
    if (silent < 0)
        return;
    mg_message_set("MPIX_GPU_CHECK: it has failed or been freed on rank %d, which has not told of "
                   "its halo or collective: see its error",
                   silent);
    mg_health_fail(order->context, mg_message());
}

/* All peers get the signature, even if the first comparison fails. */
static void announce(void *argument)
{
    mg_notice *notice = argument;
    mg_order *order = notice->order;
    const mg_watchdog_msg call = {.kind = MG_SIGNATURE, .signature = notice->signature};
    for (uint32_t i = 0, count = mg_health_failure(order->context) ? 0 : notice->count; i < count;
         i++) {
        const mg_order_peer *order_peer = &notice->peers[i];
        if (mg_watchdog_send(&order->context->peers, order_peer->peer, &call) != MPI_SUCCESS)
            mg_health_fail(order->context, mg_message());
        take(
            order, order_peer->peer,
            (entry){.signature = notice->signature, .own = true, .unconfirmed = order_peer->sends});
    }
    if (notice->once)
        free(notice);
}

static int by_peer(const void *left, const void *right)
{
    return ((const mg_order_peer *)left)->peer - ((const mg_order_peer *)right)->peer;
}

/* Returns how many are left. */
static uint32_t list_each_once(mg_order_peer peers[], uint32_t count)
{
    uint32_t kept = 0;
    qsort(peers, count, sizeof *peers, by_peer);
    for (uint32_t i = 0; i < count; i++)
        if (kept && peers[kept - 1].peer == peers[i].peer)
            peers[kept - 1].sends |= peers[i].sends;
        else
            peers[kept++] = peers[i];
    return kept;
}

int mg_order_enqueue(mg_order *order, mg_call_signature signature, uint32_t count,
                     const mg_order_peer peers[])
{
    mg_device *device = order->context->device;
    mg_notice *notice = malloc(sizeof *notice + count * sizeof *peers);
    if (!notice)
        return MG_NO_MEMORY();
    const bool once = !device->ops->is_capturing(device);
    *notice = (mg_notice){.order = order, .signature = signature, .once = once};
    memcpy(notice->peers, peers, count * sizeof *peers);
    notice->count = list_each_once(notice->peers, count);
    int status = device->ops->call(device, announce, notice);
    if (status != MPI_SUCCESS)
        free(notice);
    else if (!once)
        status = mg_captures_hold(&order->context->mem.captures, free, notice);
    return status;
}
