/* The transport to far peers: those whose memory this rank cannot map. The stream works on memory
 * of its own (kernel/prims/net.h), and the network carries that over. */
#ifndef MG_TRANSPORT_TRANSPORT_H
#define MG_TRANSPORT_TRANSPORT_H

#include "transport/config.h"

enum { MG_MAX_NET_PAIRS = 16384 }; /* each far pair has one */

/* Where one side of a pair or a channel takes data and signals. Plain bytes. */
typedef struct mg_net_address {
    uint64_t data, data_key;
    uint64_t page, page_key;
    uint64_t signal; /* a word of the board */
} mg_net_address;

/* What the network needs of its queue. */
typedef struct mg_net_owner {
    mg_device_state *dev;
    void (*wake)(void *context, enum mg_ctrl_line line); /* there is something for `receive` */
    void *context;
} mg_net_owner;

/* Bits that are never cleared. Every rank hears of all but the first in the end, whether it knows
 * this one or not. */
enum mg_peer_state {
    MG_LEAVING = 1,   /* it is freeing the queue */
    MG_LINGERING = 2, /* and has long waited for the others */
    MG_FAILED = 4,
    MG_BROKEN = 8, /* some rank is dead or out of reach, or has gone without the others */
};

typedef struct mg_net mg_net;
typedef struct mg_net_pair mg_net_pair;

/* Any thread, unless it says otherwise. None of them waits for a peer. */
typedef struct mg_net_ops {
    int (*start)(mg_net *net, const mg_net_owner *owner);
    /* Ends all traffic. Pairs can still be closed. */
    void (*stop)(mg_net *net);
    void (*close)(mg_net *net);

    /* Counts the step's peer among `max_peers`, and gives the step its channel. One for `direct`
     * calls can be used at once. For a wildcard, it makes ready for peers that have not been heard
     * from. */
    int (*admit)(mg_net *net, mg_step *step, bool direct);
    /* The same ahead of use. Call it again until the peer has `answered`. */
    int (*connect)(mg_net *net, int rank, bool *answered);
    /* For the thread that uses the queue, before it launches the start of a direct call. */
    void (*plan_direct)(mg_net *net, const mg_step *step, bool captured);

    /* The step has its size and lanes, and gets its route and memory. The pair stays null if
     * MG_MAX_NET_PAIRS are open already. */
    int (*open_pair)(mg_net *net, mg_step *step, mg_net_address *name, mg_net_pair **pair);
    void (*join_pair)(mg_net *net, mg_net_pair *pair, const mg_net_address *theirs);
    /* As plan_direct, for a send's start or a receive's wait. */
    void (*plan_pair)(mg_net *net, mg_net_pair *pair, bool captured);
    /* After its last use. Call it again until it says that nothing more will reach the peer. */
    bool (*finish_pair)(mg_net *net, mg_net_pair *pair);
    void (*close_pair)(mg_net *net, mg_net_pair *pair);

    /* Letters to one peer arrive in order. One thread at a time receives on a line. On the
     * service's that also sets up what the peers ask for. */
    int (*send)(mg_net *net, enum mg_ctrl_line line, int rank, const void *msg, uint32_t bytes);
    bool (*receive)(mg_net *net, enum mg_ctrl_line line, int *rank, void *msg, uint32_t bytes);

    void (*announce)(mg_net *net, enum mg_peer_state state);
    /* A far rank that will set nothing more up: this one, or any if it is MG_ANY. Else -1. */
    int (*find_lost)(mg_net *net, int rank);
    bool (*is_broken)(mg_net *net);
    /* The error that the queue must fail with, if there is one. */
    int (*check)(mg_net *net);
    /* As finish_pair, for everything. The stream must be idle. */
    bool (*finish)(mg_net *net);

    /* Sets the keys about the network, and for a far `rank` those about the path too. */
    void (*describe)(mg_net *net, int rank, MPI_Info info);
} mg_net_ops;

struct mg_net {
    const mg_net_ops *ops;
    const mg_net_status *news; /* for the stream */
    const char *path;          /* dwq or proxy */
    uint32_t channels;         /* most for direct calls; they follow the near ones */
    bool counted;              /* as in each of those */
};

/* Collective. All ranks succeed or all fail. If `net` is set, it must be closed either way. */
int mg_ofi_open(mg_bootstrap *bootstrap, mg_device *device, const mg_settings *settings,
                const mg_config *config, mg_net **net);

#endif
