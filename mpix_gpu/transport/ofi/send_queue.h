/* Keeps the open send queues, and hands their work requests to the NIC or to the proxy. */
#pragma once

#include "transport/ofi/deferred.h"
#include "transport/ofi/proxy.h"

typedef struct mg_send_queues {
    mg_ofi_status *status;
    const mg_config *config;
    mg_ofi_memory *memory;
    bool dwq;
    bool defers;             /* and the process has the slots and the doorbells for that */
    const mg_ofi_peer *self; /* this rank, if it sends to itself */
    mg_deferred deferred;
    mg_proxy proxy;
    /* A send queue needs the progress thread although the path is dwq. The cause is written first,
     * once, under the set-up lock. */
    atomic_bool needs_thread;
    char thread_cause[MG_MESSAGE_BYTES];

    /* This lock guards the rest. The progress thread takes it all the time, so it has its own cache
     * line; other threads take it only to open, finish or close. */
    _Alignas(MG_CACHE_LINE) pthread_mutex_t lock;
    struct mg_send_queue_list all;
    mg_send_queue *cursor; /* where the scan goes on; null between scans */
    uint64_t scan;         /* the number of complete scans of the list */
    uint64_t refilled_at;
} mg_send_queues;

/* Tries out the dwq path, so that `get_info` is right before the first message. */
void mg_send_queues_probe(mg_send_queues *self);

/* Callers of these two hold the set-up lock, and have filled in the constants. Writes come from
 * `offset` in `source`, unless that is null. If `doorbell` is null, the proxy posts all. */
void mg_send_queue_open(mg_send_queues *self, mg_send_queue *sq, const mg_piece *source,
                        uint64_t offset, uint64_t **doorbell);
/* It must have finished, or the transport must have stopped. One that is not open is ignored. */
void mg_send_queue_close(mg_send_queues *self, mg_send_queue *sq);
/* Lets its work requests leave. Both offsets are in bytes from `target`. */
void mg_send_queue_connect(mg_send_queue *sq, mg_ofi_peer *peer, mg_net_address target,
                           uint64_t data_offset, uint64_t signal_offset);

/* Call these after the stream's last release. They return whether all released work has left. */
bool mg_send_queue_finish(mg_send_queues *self, mg_send_queue *sq);
bool mg_send_queues_finish(mg_send_queues *self);

/* For the progress thread. It scans part of the list, and returns whether it has found work. */
bool mg_send_queues_advance(mg_send_queues *self, uint64_t now, bool *ends_scan);
