/* A communicator joined to a stream. */
#ifndef MG_CORE_QUEUE_QUEUE_H
#define MG_CORE_QUEUE_QUEUE_H

#include "core/diag/call_counts.h"
#include "core/diag/health.h"
#include "core/diag/order_check.h"
#include "core/diag/stats.h"
#include "core/diag/unreported.h"
#include "core/mem/captures.h"
#include "core/mem/host_bounce.h"
#include "core/mem/tables.h"
#include "core/p2p/statuses.h"
#include "core/persistent/matcher.h"
#include "core/plan/copy_engine.h"
#include "core/queue/service.h"
#include "core/queue/watchdog.h"
#include "transport/peers.h"

/* Numbers of the stream's transfers. They are used again in the host's order, which is safe since
 * it is the stream's order too. */
typedef struct mg_numbers {
    uint16_t *returned;
    uint32_t count, issued;
} mg_numbers;

typedef struct mg_queue {
    void *handle;
    TAILQ_ENTRY(mg_queue) link;
    MPI_Comm comm;          /* a duplicate, which keeps the error handler */
    MPI_Comm teardown_comm; /* with a network: another, in which no collective is ever left
                          unfinished before */
    uint32_t number;        /* among the process's, from 1 */
    char name[96];          /* for reports */
    int tag_limit;
    mg_settings settings;
    uint64_t timeout_ns, stall_ns; /* 0 and UINT64_MAX are never */
    mg_device *device;
    mg_peers peers;
    mg_region device_state, report;

    mg_matcher matcher;
    mg_service service;
    mg_health health;
    mg_unreported unreported;
    mg_watchdog watchdog;
    mg_call_counts counts;
    mg_order order;
    mg_stats stats;
    mg_statuses statuses;
    mg_captures captures;
    mg_host_bounces bounces;
    mg_tables tables;
    mg_team team;      /* what all its launches have in common */
    mg_pool workspace; /* for collectives across nodes */
    SLIST_HEAD(, mg_side_stream) side_streams;
    LIST_HEAD(, mg_halo) halos;
    uint32_t halos_made;
    void *allocations; /* a search tree */

    TAILQ_HEAD(mg_requests, mg_request) requests;
    struct mg_requests abandoned; /* freed, but the stream must still be told something */
    /* The persistent ones among those, and how many the last look at them has left. */
    uint32_t abandoned_pairs, unfinished_pairs;
    bool requests_sweep_due; /* a graph has ended, and may have held some */
    uint64_t visits;         /* marks the requests of one call's array */
    mg_numbers numbers[2];   /* outside a capture, and inside one */
    struct {
        uint32_t count, large;
        uint64_t largest;
    } direct;       /* Isend and Irecv requests that have not been waited for */
    mg_marker mark; /* the program's, until the stream has been seen to pass it */
    bool has_mark;
    atomic_bool failure_reported, aborted;
    /* Of the report's count: as the current call began, and what calls other than waits have told.
     */
    uint64_t truncations_before_call;
    _Atomic uint64_t truncations_reported;
    bool rndv_logged;
} mg_queue;

static inline mg_report *mg_queue_report(const mg_queue *queue)
{
    return (mg_report *)queue->report.host;
}

int mg_queue_create(MPI_Comm comm, int kind, void *stream, MPI_Info info, int status_so_far,
                    mg_queue **queue);
/* The queue must have been waited for. Collective. */
void mg_queue_destroy(mg_queue *queue);
/* The same for one that has not been waited for. A GPU's memory is not given back. */
void mg_queue_abandon(mg_queue *queue);
int mg_queue_describe(const mg_queue *queue, int peer, MPI_Info *info);
/* Waits for the peers' library threads, but not for their programs. */
int mg_queue_connect(mg_queue *queue, int count, const int ranks[]);

#endif
