/* Letters between the watchdogs of a queue's ranks. */
#ifndef MG_CORE_DIAG_WATCHDOG_MSG_H
#define MG_CORE_DIAG_WATCHDOG_MSG_H

#include <pthread.h>

#include "core/diag/diagnosis.h"
#include "transport/peers.h"

/* A collective call, as MPIX_GPU_CHECK compares it. */
typedef struct mg_call_signature {
    uint32_t halo; /* its number on the queue */
    bool scatters;
    int32_t tag; /* in the place of those, for one that is not a halo's */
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

_Static_assert(sizeof(mg_watchdog_msg) <= MG_CTRL_MSG_BYTES, "a call fits its box");

typedef struct mg_watchdog_channel {
    mg_peers *peers;
    pthread_mutex_t lock;
} mg_watchdog_channel;

/* Any thread. */
static inline int mg_watchdog_channel_send(mg_watchdog_channel *channel, int rank,
                                           const mg_watchdog_msg *call)
{
    pthread_mutex_lock(&channel->lock);
    const int status = mg_peers_send(channel->peers, MG_LINE_WATCH, rank, call, sizeof *call);
    pthread_mutex_unlock(&channel->lock);
    return status;
}

/* These two are the watchdog's. The first returns whether all letters have left. */
static inline bool mg_watchdog_channel_flush(mg_watchdog_channel *channel)
{
    pthread_mutex_lock(&channel->lock);
    const bool empty = mg_mailbox_flush(channel->peers->node.mailbox, MG_LINE_WATCH);
    pthread_mutex_unlock(&channel->lock);
    return empty;
}

static inline bool mg_watchdog_channel_receive(mg_watchdog_channel *channel, int *rank,
                                               mg_watchdog_msg *call)
{
    return mg_peers_receive(channel->peers, MG_LINE_WATCH, rank, call, sizeof *call);
}

#endif
