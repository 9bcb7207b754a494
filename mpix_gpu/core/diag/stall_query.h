/* A long wait asks its peer how things stand there, for the stall report or the timeout's message.
 */
#ifndef MG_CORE_DIAG_STALL_QUERY_H
#define MG_CORE_DIAG_STALL_QUERY_H

#include "core/diag/watchdog_msg.h"

struct mg_queue;

enum mg_stalled_party { MG_STREAM_WAIT, MG_MATCH_WAIT, MG_STALLED_PARTIES };

typedef struct mg_stall_query {
    mg_wait_record wait;
    uint64_t serial, asked_at; /* of the last question; 0 before the first */
    bool outstanding, answered, reported;
    mg_stall_reply theirs;
} mg_stall_query;

/* For the watchdog's thread: a wait goes on, or an answer has come. */
void mg_stall_query_follow(struct mg_queue *queue, enum mg_stalled_party waiter,
                           const mg_wait_record *wait, uint64_t now);
void mg_stall_query_receive(struct mg_queue *queue, const mg_watchdog_msg *answer);

/* Any thread. The likely cause, by all that is known. */
mg_sentence mg_stall_query_cause(struct mg_queue *queue, const mg_wait_record *wait);

#endif
