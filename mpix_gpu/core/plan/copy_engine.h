/* Large persistent messages by copy engine (kernel/persistent/copy_engine.h). */
#ifndef MG_CORE_PLAN_COPY_ENGINE_H
#define MG_CORE_PLAN_COPY_ENGINE_H

#include <sys/queue.h>

#include "backend/device.h"

struct mg_queue;
struct mg_request;

/* A stream beside the queue's. Each receive has its own, so that none waits for another's peer. */
typedef struct mg_side_stream {
    SLIST_ENTRY(mg_side_stream) link;
    mg_device *device;
    bool taken;
} mg_side_stream;

/* A start has two halves. The forks of one call come after all its other starts, since a waiting
 * stream may hold up those that share its hardware queue. */
int mg_copy_engine_begin(struct mg_request *request);
int mg_copy_engine_fork(const struct mg_request *request);
/* Ahead of the wait. */
int mg_copy_engine_join(const struct mg_request *request);

/* Waits for them, which takes the watchdog. */
void mg_side_streams_drain(struct mg_queue *queue);
void mg_side_streams_destroy(struct mg_queue *queue);

#endif
