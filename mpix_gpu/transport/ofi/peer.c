/* Keeps the table of inter-node peers. */
#include "transport/ofi/peer.h"

#include <stdlib.h>

static int create(mg_ofi_peers *self, int rank)
{
    mg_ofi_peer *peer = malloc(sizeof *peer);
    if (!peer)
        return MG_NO_MEMORY();
    *peer = (mg_ofi_peer){.rank = rank, .next = self->first, .number = -1};
    const void *address = mg_ofi_address(self, rank);
    if (fi_av_insert(self->endpoint->av, address, 1, &peer->address, 0, NULL) != 1) {
        free(peer);
        return MG_FAIL(MPI_ERR_OTHER, "libfabric refuses the address of rank %d", rank);
    }
    STAILQ_INIT(&peer->outbox);
    self->first = self->by_rank[rank] = peer;
    self->status->version++;
    return MPI_SUCCESS;
}

int mg_ofi_peer_find(mg_ofi_peers *self, int rank, mg_ofi_peer **peer)
{
    int status = MPI_SUCCESS;
    if (!self->by_rank[rank]) {
        pthread_mutex_lock(&self->lock);
        status = self->by_rank[rank] ? MPI_SUCCESS : create(self, rank);
        pthread_mutex_unlock(&self->lock);
    }
    *peer = self->by_rank[rank];
    return status;
}

void mg_ofi_peers_destroy(mg_ofi_peers *self)
{
    for (mg_ofi_peer *each = self->first, *next; each; each = next) {
        next = each->next;
        free(each);
    }
    free((void *)self->by_rank);
    free(self->addresses);
}

/* This also follows each change of `number`, so one of the two callers sees both words set. */
void mg_ofi_peer_add_state(mg_ofi_peers *self, mg_ofi_peer *peer, unsigned state)
{
    if ((peer->state |= state) & MG_FAILED && peer->number >= 0)
        __atomic_store_n(&self->stream_status->failures[peer->number], 1, __ATOMIC_RELEASE);
}

int mg_ofi_peer_admit(mg_ofi_peers *self, mg_ofi_peer *peer, bool counts)
{
    pthread_mutex_lock(&self->lock);
    const bool adds = counts && !peer->is_counted;
    const bool has_number = peer->number >= 0 || self->admitted < MG_MOST_NET_PEERS;
    const bool fits = has_number && (!adds || self->counted < self->max_counted);
    self->counted += fits && adds;
    peer->is_counted |= fits && adds;
    if (fits && peer->number < 0) {
        peer->number = self->admitted++;
        self->status->version++;
        mg_ofi_wake(self->status);
        mg_ofi_peer_add_state(self, peer, 0);
    }
    pthread_mutex_unlock(&self->lock);
    if (fits)
        return MPI_SUCCESS;
    if (!has_number)
        return MG_FAIL(MPI_ERR_NO_MEM, "a queue can reach at most %d peers through the network",
                       MG_MOST_NET_PEERS);
    return MG_FAIL(MPI_ERR_NO_MEM,
                   "rank %d would be one more than the %d peers that this queue may reach through "
                   "the network; raise the info key max_peers, or MPIX_GPU_MAX_PEERS",
                   peer->rank, self->max_counted);
}

void mg_ofi_network_error(mg_ofi_status *status, const mg_ofi_peer *peer, const char *cause)
{
    if ((peer ? peer->state : status->state) & MG_LEAVING)
        return;
    /* A rank whose queue has failed is still there, but has revoked its buffers. */
    if (peer && peer->state & MG_FAILED) {
        mg_ofi_fail_on_error(
            status,
            MG_FAIL(MPI_ERR_OTHER, "the queue has failed on rank %d: see its error", peer->rank));
        return;
    }
    if (peer)
        mg_message_set(
            "the network has failed between this rank and rank %d, whose process may have died: %s",
            peer->rank, cause);
    else
        mg_message_set("the network has failed: %s", cause);
    mg_ofi_fail_on_error(status, MPI_ERR_OTHER);
    mg_ofi_announce(status, MG_BROKEN);
}
