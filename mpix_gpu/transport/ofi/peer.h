/* The table of inter-node peers. A rank enters it, and the address vector, at its first use. */
#pragma once

#include "transport/ofi/nic/endpoint.h"
#include "transport/ofi/status.h"
#include "util/pause.h"

typedef struct mg_ofi_peer {
    int rank;
    fi_addr_t address;
    struct mg_ofi_peer *next;
    _Atomic unsigned state; /* the mg_peer_state bits that it has reported */
    _Atomic int number;     /* its index in mg_net_status, or -1 until it is admitted */
    bool is_counted;        /* towards `max_peers` */
    /* channel.c owns these. */
    struct mg_net_channel *_Atomic channel;
    atomic_bool channel_refused; /* one of the two ranks had no room for a channel */
    /* ctrl.c owns these. Only the progress thread uses the last three. */
    STAILQ_HEAD(mg_ctrl_list, mg_ctrl_node) outbox;
    _Atomic int unsent; /* messages in the outbox or in flight */
    int in_flight;
    bool reached;            /* a send to it has completed */
    mg_stopwatch eagain_for; /* how long fi_send has returned nothing but -FI_EAGAIN */
    /* progress.c owns these: this rank's state as it was last sent to the peer, and when. */
    unsigned sent_state;
    uint64_t sent_state_at;
    /* piggyback.c owns these. */
    LIST_HEAD(, mg_send_queue) waiting_credits;
    uint64_t write_scan; /* the scan of the last write that could have carried a credit */
} mg_ofi_peer;

/* Any thread may use it. Peers are never removed, so readers need no lock. */
typedef struct mg_ofi_peers {
    mg_ofi_status *status;
    const mg_config *config;
    mg_endpoint *endpoint;
    mg_net_status *stream_status; /* tells the stream which peers have failed */
    int max_counted;
    char *addresses; /* of all ranks' endpoints, `address_bytes` for each */
    size_t address_bytes;

    pthread_mutex_t lock; /* guards changes to the rest, and to each peer's `number` */
    mg_ofi_peer *_Atomic *by_rank;
    mg_ofi_peer *_Atomic first;
    _Atomic int admitted;
    int counted;
} mg_ofi_peers;

void mg_ofi_peers_destroy(mg_ofi_peers *self);
/* Creates the peer if it is not in the table. */
int mg_ofi_peer_find(mg_ofi_peers *self, int rank, mg_ofi_peer **peer);
/* Gives the peer its number and, if it `counts`, counts it towards `max_peers`, once. Gives
 * MPI_ERR_NO_MEM if there is no room. */
int mg_ofi_peer_admit(mg_ofi_peers *self, mg_ofi_peer *peer, bool counts);
void mg_ofi_peer_add_state(mg_ofi_peers *self, mg_ofi_peer *peer, unsigned state);

/* Fails the queue for an error of libfabric, and announces MG_BROKEN. The error is ignored if the
 * peer is leaving, or if `peer` is null and this rank is leaving. */
void mg_ofi_network_error(mg_ofi_status *status, const mg_ofi_peer *peer, const char *cause);

static inline const void *mg_ofi_address(const mg_ofi_peers *self, int rank)
{
    return self->addresses + (size_t)rank * self->address_bytes;
}
