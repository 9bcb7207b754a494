/* Failures and truncations that no call has returned. A program that waits only with the GPU's own
 * calls would take its buffers for good, so they are logged, and a fatal handler ends the process.
 */
#pragma once

#include "core/context/health.h"
#include "util/pause.h"

typedef struct mg_unreported {
    atomic_bool is_fatal; /* the queue's error handler is, and MPI has not ended */
    atomic_bool failure_logged, truncation_logged;
    mg_stopwatch age; /* the watchdog's */
} mg_unreported;

/* For each round of the watchdog. The program has a second in which to hear of it from a call. */
void mg_unreported_watch(mg_unreported *self, mg_context *context);
/* At the queue's end or MPI's, after which no call can come. From then on a peer may exit, so
 * nothing is fatal. */
void mg_unreported_conclude(mg_unreported *self, mg_context *context);
