/* A queue joins a communicator to a stream. It owns the state of every module.
 *
 * Kernels of one queue run one at a time. So nonblocking collectives run on a side queue, which has
 * a stream, a device state and an arena of its own. The service threads of a node's ranks open
 * theirs when any of those ranks first needs it. It is lazy, and uses the main queue's pairs
 * between nodes. */
#pragma once

#include "core/coll/call.h"
#include "core/context/stats.h"
#include "core/context/unreported.h"
#include "core/halo/halo.h"
#include "core/p2p/request_table.h"
#include "core/queue/watchdog.h"

typedef struct mg_queue {
    mg_context context; /* it comes first, so that mg_queue_of can find the queue */
    mg_matcher matcher;
    mg_order order;
    mg_p2p p2p;
    mg_halos halos;
    mg_colls colls;
    mg_ctrl_client service;
    mg_watchdog watchdog;
    mg_unreported unreported;
    mg_stats stats;

    void *handle;
    TAILQ_ENTRY(mg_queue) link;
    MPI_Comm teardown_comm; /* with a network: a duplicate that only the teardown uses */
    int tag_limit;
    mg_region device_state, report;
    /* Until all ranks have set the queue up, the service thread owns the device state, the tables,
     * the team and the statistics. */
    atomic_bool is_set_up;
    _Atomic uint64_t device_bytes; /* of the device state */
    struct mg_queue *side;         /* the service thread's, until it is the context's twin */
    mg_marker mark;                /* the program's, until the stream has been seen to pass it */
    bool has_mark;
    uint64_t truncations_before_call;
} mg_queue;

static inline mg_queue *mg_queue_of(mg_context *context)
{
    return (mg_queue *)context;
}

static inline bool mg_queue_is_set_up(const mg_queue *queue)
{
    return atomic_load_explicit(&queue->is_set_up, memory_order_acquire);
}

/* Collective: if one rank fails, or has failed so far, all do. */
int mg_queue_create(MPI_Comm comm, int kind, void *stream, MPI_Info info, int status_so_far,
                    mg_queue **queue);
/* Collective. The queue must have been waited for. */
void mg_queue_destroy(mg_queue *queue);
/* Ends the queues that are left when MPI ends. What their streams have not done by now is given up.
 */
void mg_queues_end(void);

int mg_queue_describe(const mg_queue *queue, int peer, MPI_Info *info);
/* Waits for the peers' library threads, but not for their programs. */
int mg_queue_connect(mg_queue *queue, int count, const int ranks[]);
int mg_queue_free_memory(mg_queue *queue, const void *address);
