/* A request is a send or a receive, direct or persistent. This takes it from its arguments to the
 * stream. */
#pragma once

#include "core/p2p/background.h"
#include "core/p2p/starts.h"
#include "core/p2p/statuses.h"
#include "core/persistent/matcher.h"
#include "core/plan/cache.h"

/* A message as the program names it, after its checks. */
typedef struct mg_message_spec {
    mg_span span;
    enum mg_role role;
    int peer, tag;                   /* MPI's values */
    const mg_allocation *allocation; /* that holds the span, if the caller knows */
} mg_message_spec;

/* The numbers of the device state's transfers. They are used again in the host's order, which is
 * safe since it is the stream's order too. */
typedef struct mg_transfer_numbers {
    uint16_t *returned;
    uint32_t count, issued;
} mg_transfer_numbers;

/* A queue's state for point-to-point calls. */
typedef struct mg_p2p {
    mg_context *context;
    mg_matcher *matcher;
    mg_statuses statuses;
    mg_side_streams side_streams;
    mg_starts starts;
    mg_background background;
    uint64_t last_order;
    mg_plan_cache plans; /* it is cleared when a persistent request ends */
    bool rndv_logged;
    bool has_operations; /* it has ever had one */

    /* request_table.h keeps these. */
    TAILQ_HEAD(mg_requests, mg_request) requests;
    struct mg_requests abandoned; /* freed, but the stream must still be told something */
    /* The persistent ones among those, and how many the last sweep has left. */
    uint32_t abandoned_pairs, unfinished_pairs;
    struct mg_requests spares; /* ended, and kept with their revoked handles for the next ones */
    uint32_t spare_count;
    bool sweep_due;                 /* a graph has ended, and may have held some */
    uint64_t visits;                /* marks the requests of one call's array */
    mg_transfer_numbers numbers[2]; /* outside a capture, and inside one */
} mg_p2p;

/* What a collective's request does in the place of a message. */
typedef struct mg_operation {
    const char *name;
    /* `actions` is MG_START, MG_WAIT or both. A start waits for no other rank. */
    int (*run)(struct mg_operation *self, unsigned actions);
    int (*get_device)(struct mg_operation *self, void **device_request); /* may be null */
    /* Frees it, outside a capture if it is persistent. A queue that ends frees its requests and
     * tables by itself. */
    int (*end)(struct mg_operation *self, bool queue_ends);
} mg_operation;

typedef struct mg_request {
    mg_p2p *p2p;
    void *handle;
    mg_operand buffer;       /* it holds the layout */
    mg_step step;            /* of a direct call; a pair has its own */
    mg_pair *pair;           /* of a persistent request that has a peer */
    mg_operation *operation; /* of a collective, which has no peer */
    mg_table *device_request;
    mg_region_name exported; /* for the peer to map the buffer */
    bool persistent;
    bool no_peer;  /* MPI_PROC_NULL: the stream has nothing to do */
    bool active;   /* in the host's order */
    bool captured; /* a direct call that began in a capture */
    bool in_graph; /* a persistent one that was freed in a capture, whose graph lives */
    uint64_t visit;
    uint64_t order;      /* of its start, among the queue's */
    uint64_t allocation; /* its buffer's under MPIX_GPU_CHECK, or 0 */
    TAILQ_ENTRY(mg_request) link;
} mg_request;

/* mg_request_end must follow, whatever the result. */
int mg_request_init(mg_p2p *p2p, const mg_message_spec *spec, bool persistent, mg_request *request);
void mg_request_end(mg_request *request);

/* `actions` is MG_START, MG_WAIT or both. Entries may be null, and so may `statuses`. Those to be
 * started must be inactive, and matched if they are persistent. Inactive ones are not waited for.
 * If the stream refuses part of the work, the queue fails. */
int mg_requests_enqueue(mg_p2p *p2p, int count, mg_request *const requests[], unsigned actions,
                        MPI_Status *statuses);
/* Starts new direct calls whose steps are as mg_counted says, and waits for them. */
int mg_requests_enqueue_counted(mg_p2p *p2p, int count, mg_request *const requests[],
                                const mg_counted *counted);
/* For a new Isend or Irecv. */
int mg_request_start_direct(mg_request *request);
/* A send, a receive, or both in that order. The status is the last one's, and may be null. */
int mg_enqueue_blocking(mg_p2p *p2p, int count, const mg_message_spec specs[], MPI_Status *status);
