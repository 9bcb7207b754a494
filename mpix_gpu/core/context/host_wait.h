/* The host's waits. Each lets the program's own MPI messages advance, because a peer may need one
 * of those before it can go on. */
#pragma once

#include "core/context/health.h"
#include "util/pause.h"

/* Every test that says no calls this too. */
void mg_keep_mpi_moving(mg_context *context);
/* One pause of a wait that has no timeout, as mg_device's `pause`. */
void mg_host_pause(void *context, uint32_t polls);
/* Waits until the stream has passed all that is enqueued. */
int mg_host_await_stream(mg_context *context);

typedef struct mg_host_wait {
    mg_stopwatch stopwatch;
    uint64_t lost_at; /* by the stopwatch */
    uint32_t polls;
    bool stalled;
    bool matches; /* it waits for `match`, so the watchdog looks into it if it is long */
    mg_wait_record match;
} mg_host_wait;

enum mg_host_news { MG_HOST_WAITING, MG_HOST_STALLED /* only once */, MG_HOST_TIMED_OUT };

mg_host_wait mg_host_wait_begin(void);
enum mg_host_news mg_host_wait_pause(mg_context *context, mg_host_wait *wait);

/* One pause of a wait for a rank's part in some set-up, or for all ranks' if `peer` is MG_ANY. It
 * fails the queue after the timeout, or if that part can no longer come, and returns its failure.
 * `doing` ends the messages. */
int mg_host_wait_for(mg_context *context, mg_host_wait *wait, int peer, const char *doing);
/* The same up to a marker, which must be of this queue's device. */
int mg_host_await_marker(mg_context *context, mg_marker marker);
