/* The log of deferred starts (starts.h), from which the service thread posts those that are late.
 */
#pragma once

#include "core/context/context.h"

enum { MG_START_LOG = 1024 };

typedef struct mg_deferred_start {
    mg_step step;
    mg_marker marker;
    bool is_marked, begins_run;
    uint8_t position; /* among the starts since the queue's last other call */
} mg_deferred_start;

typedef struct mg_start_log {
    mg_context *context;
    pthread_mutex_t lock;       /* guards the entries */
    mg_deferred_start *entries; /* by serial, until the start has been posted */
    _Atomic uint64_t serial;
    atomic_bool is_watched;        /* the service thread is looking at short intervals */
    _Atomic uint64_t launch_after; /* a bit for each position at which that has had to post */
} mg_start_log;

void mg_start_log_init(mg_start_log *log, mg_context *context);
/* The service thread must have stopped. */
void mg_start_log_destroy(mg_start_log *log);

/* The serial of the last start that a kernel has taken on. */
static inline uint64_t mg_start_log_posted(const mg_start_log *log)
{
    return __atomic_load_n(&log->context->report->posted, __ATOMIC_ACQUIRE);
}

/* Gives the start the next serial and, if it needs one, a marker in the stream. */
int mg_start_log_add(mg_start_log *log, const mg_step *step, bool begins_run, uint32_t position);

/* For the service thread. Gives a launch the starts that the stream has passed and that are not
 * posted, and the serial of their run. It leaves the launch alone if there is no such run. */
int mg_start_log_find_due(mg_start_log *log, mg_launch *launch);
