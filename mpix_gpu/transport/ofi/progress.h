/* Runs a queue's progress thread, which is also its proxy thread. It never calls MPI. */
#pragma once

#include "transport/ofi/channel.h"

typedef struct mg_progress {
    mg_ofi_status *status;
    mg_ofi_peers *peers;
    mg_ctrl *ctrl;
    mg_send_queues *send_queues;
    mg_channels *channels;
    mg_transport_owner owner;
    pthread_t thread;
    bool running;
    atomic_bool stopping;
    atomic_bool revoking, revoked;
    /* Only the progress thread changes these, which say what it has told the peers, and when. */
    _Atomic uint32_t sent_version;
    unsigned sent_broadcast;
    uint64_t sent_at;
} mg_progress;

int mg_progress_start(mg_progress *self, const mg_transport_owner *owner);
/* Waits for the thread to end, if it is running. */
void mg_progress_stop(mg_progress *self);
/* Has the thread revoke the program's buffers, and waits for that. */
void mg_progress_revoke(mg_progress *self);
