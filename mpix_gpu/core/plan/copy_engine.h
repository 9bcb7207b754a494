/* Large persistent messages by copy engine. kernel/persistent/copy_engine.h has the protocol. */
#pragma once

#include "core/context/context.h"
#include "core/persistent/pair.h"

/* A stream beside the queue's. Each receive has its own, so that none waits for another's peer. */
typedef struct mg_side_stream {
    SLIST_ENTRY(mg_side_stream) link;
    mg_device *device;
    bool taken;
} mg_side_stream;

typedef struct mg_copy_engines {
    mg_context *context;
    SLIST_HEAD(, mg_side_stream) side_streams;
} mg_copy_engines;

/* A start has two halves. The forks of one call come after all its other starts, since a waiting
 * stream may hold up those that share its hardware queue. The join comes ahead of the wait. */
typedef int mg_copy_engine_action(mg_copy_engines *engines, mg_pair *pair);
mg_copy_engine_action mg_copy_engine_begin, mg_copy_engine_fork, mg_copy_engine_join;
/* Frees the side stream of a pair that is not started again, if it has one. */
void mg_copy_engine_release(mg_pair *pair);

/* Waits for the side streams, which only the watchdog can release after a failure. */
void mg_copy_engines_drain(mg_copy_engines *engines);
void mg_copy_engines_destroy(mg_copy_engines *engines);
