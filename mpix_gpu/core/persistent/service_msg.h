/* The letters between service threads: about pairs (matcher.h), and about loans (ipc_cache.h). */
#ifndef MG_CORE_PERSISTENT_SERVICE_MSG_H
#define MG_CORE_PERSISTENT_SERVICE_MSG_H

#include "core/persistent/pair.h"

enum mg_service_msg_kind {
    MG_MATCH_OFFER,
    MG_MATCH_ACCEPT,
    MG_MATCH_CONFIRM,
    MG_MATCH_STAGE,
    MG_MATCH_REFUSE,
    MG_MATCH_RELEASE,
    MG_IPC_CACHE_OFFER,
    MG_IPC_CACHE_ANSWER,
    MG_IPC_CACHE_EVICT,
};

typedef struct mg_service_msg {
    uint32_t kind;
    uint64_t to; /* the pair; 0 in an offer, in the release that withdraws one, and for a loan */
    mg_side side;
} mg_service_msg;

_Static_assert(sizeof(mg_service_msg) <= MG_CTRL_MSG_BYTES, "a memo fits its box");

/* Under the matcher's lock. */
static inline int mg_service_msg_send(mg_peers *peers, int rank, enum mg_service_msg_kind kind,
                                      uint64_t to, const mg_side *side)
{
    const mg_service_msg msg = {kind, to, *side};
    return mg_peers_send(peers, MG_LINE_SERVICE, rank, &msg, sizeof msg);
}

#endif
