/* The part of a queue that all its modules use: the device, the peers, the memory and the state of
 * failure. Each module above it keeps its own state, with a pointer to this. */
#pragma once

#include "core/diag/call_counts.h"
#include "core/diag/stall_query.h"
#include "core/mem/allocation.h"

/* health.h has its functions. */
typedef struct mg_health {
    atomic_int state; /* 0 until the queue fails */
    int failure_class;
    char failure[MG_MESSAGE_BYTES];
    atomic_bool reported; /* a call has returned the failure */
    atomic_bool aborted;  /* by the program */
    /* Of mg_report.truncations: those that calls other than waits have returned. */
    _Atomic uint64_t truncations_reported;
} mg_health;

typedef struct mg_context {
    MPI_Comm comm;   /* a duplicate, which keeps the error handler */
    uint32_t number; /* among the process's queues, from 1 */
    char name[96];   /* for reports */
    mg_settings settings;
    uint64_t timeout_ns, stall_ns; /* 0 and UINT64_MAX mean never */
    mg_device *device;
    mg_device_state *dev; /* for the stream; null until the queue is set up */
    mg_report *report;    /* for the host */
    mg_peers peers;
    mg_mem mem;
    mg_allocations allocations;
    mg_call_counts counts;
    mg_stall_queries queries;
    mg_health health;
    /* A queue's side queue, once it has one, and the other way round. They fail together. */
    struct mg_context *_Atomic twin;
} mg_context;
