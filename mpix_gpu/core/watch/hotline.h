/* Letters between the watchdogs of a queue's ranks. */
#ifndef MG_CORE_WATCH_HOTLINE_H
#define MG_CORE_WATCH_HOTLINE_H

#include <pthread.h>

#include "core/watch/diagnosis.h"
#include "transport/peers.h"

/* A collective call, as MPIX_GPU_CHECK compares it. */
typedef struct mg_deed {
    uint32_t halo; /* its number on the queue */
    bool scatters;
    int32_t tag; /* in the place of those, for one that is not a halo's */
} mg_deed;

enum mg_call_kind { MG_QUESTION, MG_ANSWER, MG_DEED };

typedef struct mg_call {
    uint32_t kind;
    uint64_t serial; /* of a question, and of its answer */
    union {
        mg_query question;
        mg_testimony answer;
        mg_deed deed;
    };
} mg_call;

_Static_assert(sizeof(mg_call) <= MG_LETTER_BYTES, "a call fits its box");

typedef struct mg_hotline {
    mg_peers *peers;
    pthread_mutex_t lock;
} mg_hotline;

/* Any thread. */
static inline int mg_hotline_send(mg_hotline *hotline, int rank, const mg_call *call)
{
    pthread_mutex_lock(&hotline->lock);
    const int status = mg_peers_send(hotline->peers, MG_LINE_WATCH, rank, call, sizeof *call);
    pthread_mutex_unlock(&hotline->lock);
    return status;
}

/* These two are the watchdog's. The first returns whether all letters have left. */
static inline bool mg_hotline_flush(mg_hotline *hotline)
{
    pthread_mutex_lock(&hotline->lock);
    const bool empty = mg_mail_flush(hotline->peers->node.mail, MG_LINE_WATCH);
    pthread_mutex_unlock(&hotline->lock);
    return empty;
}

static inline bool mg_hotline_receive(mg_hotline *hotline, int *rank, mg_call *call)
{
    return mg_peers_receive(hotline->peers, MG_LINE_WATCH, rank, call, sizeof *call);
}

#endif
