/* A long wait asks its peer how things stand there, for the stall report or the timeout's message.
 */
#ifndef MG_CORE_WATCH_INQUIRY_H
#define MG_CORE_WATCH_INQUIRY_H

#include "core/watch/hotline.h"

struct mg_queue;

enum mg_waiter { MG_STREAM_WAIT, MG_MATCH_WAIT, MG_WAITERS };

typedef struct mg_inquiry {
    mg_incident wait;
    uint64_t serial, asked_at; /* of the last question; 0 before the first */
    bool outstanding, answered, reported;
    mg_testimony theirs;
} mg_inquiry;

/* For the watchdog's thread: a wait goes on, or an answer has come. */
void mg_inquiry_follow(struct mg_queue *queue, enum mg_waiter waiter, const mg_incident *wait,
                       uint64_t now);
void mg_inquiry_hear(struct mg_queue *queue, const mg_call *answer);

/* Any thread. The likely cause, by all that is known. */
mg_sentence mg_inquiry_cause(struct mg_queue *queue, const mg_incident *wait);

#endif
