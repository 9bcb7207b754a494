/* The process's thread for each line of control messages. It serves its clients, one for each
 * queue, in turn. It starts with the first client and ends with the last. */
#pragma once

#include <sys/queue.h>

#include "transport/config.h"

/* The most control messages that a client takes in one turn. */
enum { MG_MSGS_PER_TURN = 1024 };

typedef struct mg_ctrl_client {
    enum mg_ctrl_line line;
    /* It is called after a message or a wake, and at the latest after the nanoseconds that it has
     * returned, which may be UINT64_MAX. The other clients wait meanwhile, so it must not wait for
     * a peer or a stream. */
    uint64_t (*serve)(void *context);
    void *context;

    /* The rest is the thread's. */
    struct mg_mailbox *mailbox; /* null unless it has been added */
    TAILQ_ENTRY(mg_ctrl_client) link;
    uint32_t wakeups; /* the mailbox's count before its last turn */
    uint64_t due_at;
    bool is_leaving;
} mg_ctrl_client;

/* Any thread may add a client, and any but the line's own may remove one. */
int mg_ctrl_client_add(mg_ctrl_client *client, struct mg_mailbox *mailbox);
/* Waits for the end of the client's turn. Does nothing to one that is not added. */
void mg_ctrl_client_remove(mg_ctrl_client *client);
