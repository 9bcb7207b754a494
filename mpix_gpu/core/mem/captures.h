/* Keeps resources for graphs. A graph may run a captured call any number of times, so whatever that
 * call uses must stay until the program has destroyed the graph. */
#pragma once

#include <sys/queue.h>

#include "backend/device.h"

typedef struct mg_captures {
    mg_device *device;
    LIST_HEAD(, mg_hold) holds;
    uint64_t ends_seen; /* of the process's holds, at the last sweep */
} mg_captures;

/* During a capture. A later sweep calls `release`, once the graph has been destroyed and its last
 * run has ended; or else the queue's end does. After an error it is never called. */
int mg_captures_hold(mg_captures *captures, void (*release)(void *), void *held);
/* Returns whether it has released anything. It is cheap while no graph has ended. */
bool mg_captures_sweep(mg_captures *captures);
/* Releases all. */
void mg_captures_destroy(mg_captures *captures);
