/* A long wait asks its peer for that side's state, for the stall report or the timeout's message.
 */
#pragma once

#include "core/diag/watchdog_msg.h"

enum mg_stalled_party { MG_STREAM_WAIT, MG_SIDE_STREAM_WAIT, MG_MATCH_WAIT, MG_STALLED_PARTIES };

typedef struct mg_stall_query {
    mg_wait_record wait;
    uint64_t serial, asked_at; /* of the last question; 0 before the first */
    bool outstanding, answered, reported;
    mg_stall_reply theirs;
} mg_stall_query;

typedef struct mg_stall_queries {
    /* The queue's. */
    mg_peers *peers;
    const char *name;
    uint64_t timeout_ns, stall_ns;

    pthread_mutex_t lock; /* only the watchdog writes the queries, so it reads them without */
    mg_stall_query by_party[MG_STALLED_PARTIES];
    uint64_t questions;
    mg_wait_record match; /* that the host waits for */
    uint64_t match_seen_at;
} mg_stall_queries;

/* The watchdog has seen that a wait goes on. This logs the stall report when that is due. If it
 * returns true, the watchdog asks the peer. */
bool mg_stall_query_follow(mg_stall_queries *all, enum mg_stalled_party party,
                           const mg_wait_record *wait, uint64_t now);
void mg_stall_query_ask(mg_stall_queries *all, enum mg_stalled_party party,
                        mg_stall_question question, uint64_t now);
void mg_stall_query_receive(mg_stall_queries *all, const mg_watchdog_msg *answer);

/* The program's thread calls this again and again while it waits for a match. */
void mg_stall_query_note_match(mg_stall_queries *all, const mg_wait_record *wait);
/* Any thread. Returns the likely cause, by all that is known. */
mg_sentence mg_stall_query_cause(mg_stall_queries *all, const mg_wait_record *wait);
