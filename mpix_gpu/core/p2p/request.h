/* A send or a receive, direct or persistent, from its creation to its end. */
#ifndef MG_CORE_P2P_REQUEST_H
#define MG_CORE_P2P_REQUEST_H

#include "core/queue/queue.h"

/* A message as the program names it, checked. */
typedef struct mg_message_spec {
    mg_span span;
    enum mg_role role;
    int peer, tag; /* MPI's values */
} mg_message_spec;

typedef struct mg_request {
    mg_queue *queue;
    void *handle;
    mg_span span;   /* it holds the layout */
    mg_step direct; /* of a direct call */
    mg_pair *pair;  /* of a persistent request that has a peer */
    mg_host_bounce bounce;
    mg_side_stream *side_stream;
    mg_table *device_request;
    mg_region_name exported; /* for the peer to map the buffer */
    bool persistent;
    bool no_peer;       /* MPI_PROC_NULL: the stream has nothing to do */
    bool active;        /* in the host's order */
    bool start_pending; /* its start had nothing to do, and is left to its wait */
    bool captured;      /* a direct call that began in a capture */
    bool in_graph;      /* a persistent one that was freed in a capture, whose graph lives */
    uint64_t visit;
    uint64_t allocation; /* its buffer's under MPIX_GPU_CHECK, or 0 */
    TAILQ_ENTRY(mg_request) link;
} mg_request;

/* The request of a blocking call, in the caller's memory. mg_request_end must follow. */
int mg_request_init_blocking(mg_queue *queue, const mg_message_spec *spec, mg_request *request);
void mg_request_end(mg_request *request);

/* Requests that the program holds. */
int mg_request_create(mg_queue *queue, const mg_message_spec *spec, bool persistent,
                      mg_request **request);
/* The program gives up its handle. */
int mg_request_free(mg_request *request);
/* Finishes those that were freed during a capture whose graph has ended and, if the stream may be
 * made to `wait`, those that were freed while active. */
int mg_requests_sweep(mg_queue *queue, bool wait);

int mg_numbers_init(mg_queue *queue);
void mg_requests_destroy(mg_queue *queue);

static inline const mg_step *mg_request_step(const mg_request *request)
{
    return request->pair ? &request->pair->step : &request->direct;
}

#endif
