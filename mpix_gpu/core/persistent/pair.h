/* One side of a persistent pair, and the step that comes of its match. Until it is matched, it is
 * used under the matcher's lock. */
#pragma once

#include <sys/queue.h>

#include "transport/peers.h"
#include "util/tag_table.h"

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

    mg_step step; /* complete once it is matched */
    _Atomic enum mg_pair_state state;
    atomic_bool partner_released;
    uint64_t partner_starts; /* once the partner has been released */
    _Atomic uint64_t starts; /* that have been enqueued */
    char *message;           /* of mine.error */
    /* If a copy engine serves it: its stream, and whether a graph holds one of its copies. */
    struct mg_side_stream *side_stream;
    atomic_bool in_graph;
    bool has_device_request;
    /* Its start is in that stream, which the queue's has not waited for since. */
    const struct mg_side_stream *started_beside;

    mg_side mine, theirs;
    mg_pair_end *end; /* the transport's part, or null */
    bool freed;       /* by the program */
    bool released;    /* and its uses are complete */
    mg_marker last_use;
    mg_tag_node tag_node; /* of a receive that awaits an offer */
    TAILQ_ENTRY(mg_pair) link, retire_link;
} mg_pair;

/* Cuts the message into slices, and has the peer's transport take this side's memory. A receiver
 * knows the sender's side by now. */
int mg_pair_open(mg_pair *pair, mg_peers *peers);
/* Has the transport complete the step. A sender's route changes if it needs another. */
int mg_pair_join(mg_pair *pair);
/* Gives back all that those two have taken. */
void mg_pair_close(mg_pair *pair);

static inline bool mg_pair_is_ready(const mg_pair *pair)
{
    return pair->mine.ready || pair->theirs.ready;
}
