/* One side of a persistent pair: the memory that it holds here and has mapped of the other side,
 * and the step that comes of them. Under the matcher's lock, until it is matched. */
#ifndef MG_CORE_PERSISTENT_PAIR_H
#define MG_CORE_PERSISTENT_PAIR_H

#include <stdatomic.h>

#include "transport/peers.h"
#include "util/ranges.h"
#include "util/tag_table.h"

/* What one side tells the other about itself. */
typedef struct mg_side {
    uint64_t id;
    uint64_t bytes;
    uint64_t starts;      /* in a release */
    uint64_t slice_bytes; /* a sender's choice; 0 for the usual */
    int32_t tag;
    int32_t wait_flag; /* or -1 */
    uint16_t route;
    bool at_limit;      /* its error is that the queue has MG_MAX_NET_PAIRS far requests */
    bool ready;         /* it is a ready send */
    int32_t error;      /* that has failed its match */
    mg_remote piece;    /* its lanes; a receiver's bounce buffers follow them */
    mg_remote buffer;   /* in no memory if it cannot be mapped */
    mg_net_address net; /* in the place of those two, for a far peer */
    char *piece_address, *buffer_address; /* for a rank that is its own peer; null with a shape */
} mg_side;

enum mg_pair_state {
    MG_PAIR_IDLE,     /* no match call yet */
    MG_PAIR_QUEUED,   /* for the service thread */
    MG_PAIR_OFFERED,  /* a send that awaits the answer */
    MG_PAIR_POSTED,   /* a receive that awaits an offer */
    MG_PAIR_ACCEPTED, /* a receive that awaits the confirmation */
    MG_PAIR_MATCHED,
    MG_PAIR_FAILED,
};

typedef struct mg_pair {
    /* Constant. */
    bool receives;
    int wanted_peer, wanted_tag;
    uint64_t capacity;

    mg_step step;        /* whole once it is matched */
    bool by_copy_engine; /* a receive that a copy engine serves */
    _Atomic enum mg_pair_state state;
    atomic_bool partner_released;
    uint64_t partner_starts; /* once it has been released */
    atomic_bool in_graph;    /* with an engine's copy */
    _Atomic uint64_t starts; /* that have been enqueued */
    char *message;           /* of mine.error */

    mg_side mine, theirs;
    mg_piece piece;
    mg_mapping *their_piece, *their_buffer;
    mg_net_pair *net;
    bool freed;    /* by the program */
    bool released; /* and its uses are complete */
    mg_marker last_use;
    mg_tag_node tag_node; /* of a receive that awaits an offer */
    TAILQ_ENTRY(mg_pair) link, retire_link;
} mg_pair;

bool mg_pair_is_ll(const mg_config *config, uint64_t bytes);
/* Takes this side's memory. A receiver knows the sender's side by now, and chooses the route. */
int mg_pair_prepare_send(mg_pair *pair, mg_peers *peers, mg_ranges *wait_flags);
int mg_pair_prepare_receive(mg_pair *pair, mg_peers *peers, mg_ranges *wait_flags, bool may_map);
/* Whether the sender could map the receiver's buffer, if the route needs that. */
bool mg_pair_map_buffer(mg_pair *pair, mg_ipc *node);
/* Maps the other side's lanes and completes the step. */
int mg_pair_connect(mg_pair *pair, mg_peers *peers);
/* Gives back all of that. */
void mg_pair_strip(mg_pair *pair, mg_peers *peers, mg_ranges *wait_flags);

static inline bool mg_pair_is_ready(const mg_pair *pair)
{
    return pair->mine.ready || pair->theirs.ready;
}

/* Before these actions are launched. A far send rings at its start, and a receive at its wait. */
static inline void mg_pair_plan(const mg_pair *pair, mg_net *net, unsigned actions, bool captured)
{
    if (pair->net && actions & (pair->receives ? MG_WAIT : MG_START))
        net->ops->plan_pair(net, pair->net, captured);
}

#endif
