/* Carries control messages between ranks, in order, with fi_send and fi_recv. */
#pragma once

#include "transport/ofi/peer.h"

enum { MG_CTRL_BUFFERS = 64 };

enum mg_ctrl_kind {
    MG_CTRL_SERVICE,       /* `payload` is for the service thread */
    MG_CTRL_WATCHDOG,      /* `payload` is for the watchdog */
    MG_CTRL_STATE,         /* `state` is the sender's; this also serves as the heartbeat */
    MG_CTRL_BROADCAST,     /* `state` is that of any rank */
    MG_CTRL_CHANNEL,       /* `address` is that of the sender's side of a channel */
    MG_CTRL_REFUSED,       /* the sender has no room for a channel */
    MG_CTRL_UNDELIVERABLE, /* the sender has a message for a channel that was refused */
    MG_CTRL_CTS,           /* `cts` is a clear-to-send of the rendezvous protocol */
    MG_CTRL_FIN,           /* the zero-copy job `number` has been delivered */
};

typedef struct mg_ctrl_msg {
    int32_t from;
    uint32_t kind;
    union {
        char payload[MG_CTRL_MSG_BYTES];
        struct {
            int32_t rank;
            uint32_t bits;
        } state;
        mg_net_address address;
        struct {
            uint64_t words[MG_LL_MSG_WORDS];
            uint64_t buffer, key; /* for zero copy */
            uint32_t kind;
        } cts;
        uint64_t number;
    };
} mg_ctrl_msg;

/* The send or the receive that uses one buffer. */
typedef struct mg_ctrl_op {
    struct fi_context2 context;
    enum { MG_OP_FREE, MG_OP_POSTED, MG_OP_RECEIVED, MG_OP_FAILED } stage;
    mg_ofi_peer *peer; /* of a send */
} mg_ctrl_op;

typedef struct mg_ctrl {
    mg_ofi_status *status;
    mg_ofi_peers *peers;
    mg_endpoint *endpoint;
    mg_ctrl_msg *recv_buffers, *send_buffers; /* in the memory region that has `descriptor` */
    void *descriptor;

    pthread_mutex_t lock; /* guards the inboxes and each peer's outbox, for any thread */
    struct mg_ctrl_list inboxes[MG_LINES]; /* what the progress thread leaves to other threads */

    /* Only the progress thread uses the rest. */
    mg_ctrl_op recvs[MG_CTRL_BUFFERS], sends[MG_CTRL_BUFFERS];
    uint32_t next_to_read, next_to_post; /* among `recvs` */
} mg_ctrl;

/* Frees the messages that are still queued. The peers must still exist. */
void mg_ctrl_destroy(mg_ctrl *self);

/* Any thread may call these three, and none waits. The first copies the message to the outbox. */
int mg_ctrl_send(mg_ctrl *self, int rank, const mg_ctrl_msg *msg);
int mg_ctrl_push(mg_ctrl *self, struct mg_ctrl_list *list, const mg_ctrl_msg *msg);
/* Copies the first message unless `msg` is null, and removes it if `pops`. False if empty. */
bool mg_ctrl_read(mg_ctrl *self, struct mg_ctrl_list *list, mg_ctrl_msg *msg, bool pops);

/* Only the progress thread calls the rest. This takes the next message that has arrived. */
bool mg_ctrl_poll(mg_ctrl *self, mg_ctrl_msg *msg);
/* Posts receives and queued sends. Returns whether it has posted a send. */
bool mg_ctrl_post(mg_ctrl *self);
/* Handles a completion; `error` is null on success. False if the context is another module's. */
bool mg_ctrl_complete(mg_ctrl *self, void *context, const char *error);
