#include "cxl/provider/peers.h"

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include "cxl/provider/completions.h"

#define RINGS_TO "ring-%012" PRIx64 "-"

/* MPICH drops an error inside a collective, and the other ranks then wait for ever. A signal makes
 * its launcher end them. The handler is reset, since another provider's would turn it into an
 * exit. */
static void fail_endpoint(mg_pool_endpoint *endpoint, int status)
{
    endpoint->failure = -mg_provider_error(status);
    if (!endpoint->serves_mpi)
        return;
    signal(SIGABRT, SIG_DFL);
    abort();
}

mg_pool_peer *mg_peer_find(mg_pool_endpoint *endpoint, uint64_t id)
{
    const mg_value *known = mg_map_find(&endpoint->peers, id);
    if (known)
        return known->pointer;
    mg_pool_peer *peer = calloc(1, sizeof *peer);
    if (!peer || mg_map_add(&endpoint->peers, id, (mg_value){peer}) != MPI_SUCCESS) {
        free(peer);
        return NULL;
    }
    peer->id = id;
    TAILQ_INIT(&peer->send_queue);
    return peer;
}

int mg_peer_connect(mg_pool_endpoint *endpoint, mg_pool_peer *peer)
{
    mg_arena *arena = endpoint->domain->arena;
    char name[2 * MG_POOL_NAME];
    mg_object object;
    if (peer->lost || peer->out.object.id)
        return -peer->lost;
    snprintf(name, sizeof name, RINGS_TO "%012" PRIx64, peer->id, endpoint->name.id);
    const int status = mg_arena_create(arena, name, endpoint->domain->ring_bytes, &object);
    if (status == MPI_SUCCESS)
        mg_ring_init(&peer->out, arena, &object);
    else
        mg_peer_fail(endpoint, peer, status);
    return -peer->lost;
}

/* The ring may have been released since it was seen. */
static int accept_ring(void *context, const char *name)
{
    mg_pool_endpoint *endpoint = context;
    mg_arena *arena = endpoint->domain->arena;
    const uint64_t id = strtoull(strrchr(name, '-') + 1, NULL, 16);
    mg_object object;
    if (mg_seat_of(id) >= arena->medium.header.hosts)
        return MPI_SUCCESS;
    mg_pool_peer *peer = mg_peer_find(endpoint, id);
    if (!peer)
        return MG_NO_MEMORY();
    if (peer->lost || peer->in.object.id)
        return MPI_SUCCESS;
    int status = mg_arena_attach(arena, name, &object);
    if (status == MPI_SUCCESS && object.bytes < MG_RING_LEAST_BYTES) {
        mg_arena_release(arena, &object, 0);
        status = MG_FAIL(MPI_ERR_OTHER, "the pool %s is damaged: %s is too small",
                         arena->medium.path, name);
    }
    if (status == MPI_SUCCESS) {
        mg_ring_accept(&peer->in, arena, &object);
        LIST_INSERT_HEAD(&endpoint->senders, peer, sender_link);
    } else if (status != MPI_ERR_NAME) {
        mg_peer_fail(endpoint, peer, status);
    }
    return MPI_SUCCESS;
}

void mg_peers_search(mg_pool_endpoint *endpoint)
{
    char prefix[MG_POOL_NAME];
    snprintf(prefix, sizeof prefix, RINGS_TO, endpoint->name.id);
    const int status =
        mg_arena_collect(endpoint->domain->arena, prefix, endpoint->seen, accept_ring, endpoint);
    if (status != MPI_SUCCESS)
        fail_endpoint(endpoint, status);
}

static void drop_rings(mg_pool_endpoint *endpoint, mg_pool_peer *peer)
{
    const bool is_undelivered =
        !peer->lost && peer->out.object.id && !mg_ring_is_accepted(&peer->out);
    if (peer->in.object.id)
        LIST_REMOVE(peer, sender_link);
    mg_arena_release(endpoint->domain->arena, &peer->in.object, 0);
    mg_arena_release(endpoint->domain->arena, &peer->out.object, is_undelivered ? peer->id : 0);
}

static void end_transfers(mg_pool_endpoint *endpoint, mg_pool_peer *peer, int error)
{
    struct mg_transfers ended = TAILQ_HEAD_INITIALIZER(ended);
    size_t cursor = 0;
    if (!TAILQ_EMPTY(&peer->send_queue))
        LIST_REMOVE(peer, backlog_link);
    TAILQ_CONCAT(&ended, &peer->send_queue, link);
    for (const mg_value *each; (each = mg_map_next(&endpoint->awaiting, &cursor));) {
        mg_transfer *transfer = each->pointer;
        if (transfer->peer == peer && !transfer->sends)
            TAILQ_INSERT_TAIL(&ended, transfer, link);
    }
    for (mg_transfer *each = TAILQ_FIRST(&ended), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        mg_transfer_end(endpoint, each, error);
    }
}

void mg_peer_lose(mg_pool_endpoint *endpoint, mg_pool_peer *peer, int error)
{
    peer->lost = error;
    end_transfers(endpoint, peer, error);
    drop_rings(endpoint, peer);
}

void mg_peer_fail(mg_pool_endpoint *endpoint, mg_pool_peer *peer, int status)
{
    fail_endpoint(endpoint, status);
    mg_peer_lose(endpoint, peer, endpoint->failure);
}

void mg_peers_destroy(mg_pool_endpoint *endpoint)
{
    size_t cursor = 0;
    for (const mg_value *each; (each = mg_map_next(&endpoint->peers, &cursor));) {
        end_transfers(endpoint, each->pointer, FI_ECANCELED);
        drop_rings(endpoint, each->pointer);
        free(each->pointer);
    }
    mg_map_destroy(&endpoint->peers);
    mg_map_destroy(&endpoint->awaiting);
}
