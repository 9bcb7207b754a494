/* The control messages between the watchdogs of a queue's ranks. */
#pragma once

#include "core/diag/diagnosis.h"
#include "transport/peers.h"

/* A collective call, as MPIX_GPU_CHECK compares it. */
typedef struct mg_call_signature {
    uint32_t halo; /* its number on the queue */
    bool scatters;
    int32_t tag; /* in the place of those two, for a collective */
} mg_call_signature;

enum mg_watchdog_msg_kind { MG_QUESTION, MG_ANSWER, MG_SIGNATURE };

typedef struct mg_watchdog_msg {
    uint32_t kind;
    uint64_t serial; /* of a question, and of its answer */
    union {
        mg_stall_question question;
        mg_stall_reply answer;
        mg_call_signature signature;
    };
} mg_watchdog_msg;

_Static_assert(sizeof(mg_watchdog_msg) <= MG_CTRL_MSG_BYTES, "it fits a control message");

static inline int mg_watchdog_send(mg_peers *peers, int rank, const mg_watchdog_msg *msg)
{
    return mg_peers_send(peers, MG_LINE_WATCH, rank, msg, sizeof *msg);
}
