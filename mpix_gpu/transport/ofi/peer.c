#include "transport/ofi/peer.h"

#include <stdlib.h>

#include "transport/ofi/ctrl.h"
#include "transport/ofi/progress.h"
#include "util/pause.h"

/* Only a letter that fails shows that a silent peer is dead. */
#define HEARTBEAT_NS MG_NS_PER_SECOND

static int create(mg_ofi *ofi, int rank)
{
    mg_ofi_peer *self = calloc(1, sizeof *self);
    if (!self)
        return MG_NO_MEMORY();
    if (fi_av_insert(ofi->endpoint.addresses, mg_ofi_address(ofi, rank), 1, &self->address, 0,
                     NULL) != 1) {
        free(self);
        return MG_FAIL(MPI_ERR_OTHER, "libfabric refuses the address of rank %d", rank);
    }
    self->rank = rank;
    self->number = -1;
    self->next = ofi->first_peer;
    STAILQ_INIT(&self->held);
    ofi->first_peer = ofi->peers[rank] = self;
    ofi->news++;
    return MPI_SUCCESS;
}

int mg_ofi_peer_find(mg_ofi *ofi, int rank, mg_ofi_peer **peer)
{
    int status = MPI_SUCCESS;
    if (!ofi->peers[rank]) {
        pthread_mutex_lock(&ofi->ctrl_lock);
        status = ofi->peers[rank] ? MPI_SUCCESS : create(ofi, rank);
        pthread_mutex_unlock(&ofi->ctrl_lock);
    }
    *peer = ofi->peers[rank];
    return status;
}

void mg_ofi_peers_destroy(mg_ofi *ofi)
{
    for (mg_ofi_peer *each = ofi->first_peer, *next; each; each = next) {
        next = each->next;
        mg_ctrl_list_destroy(&each->held);
        free(each);
    }
    free((void *)ofi->peers);
}

/* After either of the two words has been set, so one of their writers sees both. */
static void tell_stream(mg_ofi *ofi, const mg_ofi_peer *peer)
{
    if (peer->state & MG_FAILED && peer->number >= 0)
        __atomic_store_n(&ofi->page->news.failures[peer->number], 1, __ATOMIC_RELEASE);
}

void mg_ofi_peer_set_state(mg_ofi *ofi, mg_ofi_peer *peer, unsigned state)
{
    peer->state |= state;
    tell_stream(ofi, peer);
}

int mg_ofi_peer_admit(mg_ofi *ofi, mg_ofi_peer *peer)
{
    if (peer->number >= 0)
        return MPI_SUCCESS;
    if (ofi->admitted == ofi->max_peers)
        return MG_FAIL(MPI_ERR_NO_MEM,
                       "rank %d would be one more than the %d peers that this queue may reach "
                       "through the network; raise "
                       "the info key max_peers, or MPIX_GPU_MAX_PEERS",
                       peer->rank, ofi->max_peers);
    peer->number = ofi->admitted++;
    ofi->news++;
    mg_progress_wake(ofi);
    tell_stream(ofi, peer);
    return MPI_SUCCESS;
}

void mg_ofi_broadcast_state(mg_ofi *ofi, int rank, unsigned state)
{
    state &= ~(unsigned)MG_LEAVING;
    if (!(state & ~ofi->broadcast_state))
        return;
    int nobody = -1;
    atomic_compare_exchange_strong(&ofi->broadcast_rank, &nobody, rank);
    ofi->broadcast_state |= state;
    ofi->news++;
}

static int send_news(mg_ofi *ofi, mg_ofi_peer *peer, enum mg_ctrl_kind kind, int rank,
                     unsigned state)
{
    const mg_ctrl_msg msg = {.kind = kind, .news = {rank, state}};
    return mg_ctrl_send(ofi, peer, &msg);
}

/* Along a binary tree of all ranks, so that a rank needs three more contacts at most. */
static int forward_broadcast(mg_ofi *ofi)
{
    const unsigned broadcast_state = ofi->broadcast_state;
    const int64_t rank = ofi->config->rank,
                  neighbours[] = {rank ? (rank - 1) / 2 : -1, 2 * rank + 1, 2 * rank + 2};
    for (size_t i = 0;
         broadcast_state != ofi->broadcast_sent && i < sizeof neighbours / sizeof *neighbours;
         i++) {
        mg_ofi_peer *peer;
        if (neighbours[i] < 0 || neighbours[i] >= ofi->config->size)
            continue;
        MG_TRY(mg_ofi_peer_find(ofi, (int)neighbours[i], &peer));
        MG_TRY(send_news(ofi, peer, MG_CTRL_BROADCAST, ofi->broadcast_rank, broadcast_state));
    }
    ofi->broadcast_sent = broadcast_state;
    return MPI_SUCCESS;
}

static int tell(mg_ofi *ofi, uint64_t now)
{
    const unsigned state = ofi->state;
    MG_TRY(forward_broadcast(ofi));
    for (mg_ofi_peer *each = ofi->first_peer; each; each = each->next) {
        const bool beats = each->number >= 0 && !(each->state & MG_LEAVING) && !each->unsent &&
                           (!each->told_at || now - each->told_at >= HEARTBEAT_NS);
        if (each->told == state && !beats)
            continue;
        MG_TRY(send_news(ofi, each, MG_CTRL_STATE, ofi->config->rank, state));
        each->told = state;
        each->told_at = now;
    }
    return MPI_SUCCESS;
}

void mg_ofi_peers_tell(mg_ofi *ofi, uint64_t now)
{
    const uint32_t news = ofi->news;
    if (news == ofi->news_told && now - ofi->told_at < HEARTBEAT_NS)
        return;
    const int status = tell(ofi, now);
    if (status != MPI_SUCCESS)
        mg_ofi_fail(ofi, status);
    ofi->told_at = now;
    ofi->news_told = news;
}
