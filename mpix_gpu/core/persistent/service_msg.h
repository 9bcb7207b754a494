/* The control messages between service threads, about pairs (matcher.h) and mappings (ipc_cache.h).
 */
#pragma once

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
    uint64_t
        to; /* the pair; 0 in an offer, in the release that withdraws one, and for the IPC cache */
    mg_side side;
} mg_service_msg;

_Static_assert(sizeof(mg_service_msg) <= MG_CTRL_MSG_BYTES, "it fits a control message");

static inline int mg_service_msg_send(mg_peers *peers, int rank, enum mg_service_msg_kind kind,
                                      uint64_t to, const mg_side *side)
{
    const mg_service_msg msg = {kind, to, *side};
    return mg_peers_send(peers, MG_LINE_SERVICE, rank, &msg, sizeof msg);
}
