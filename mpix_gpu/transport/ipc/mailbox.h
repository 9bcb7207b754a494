/* Letters between the library's threads of a node's ranks, through shared memory. These threads may
 * not call MPI, and must get on while the program blocks in it. One thread at a time on a line,
 * except where a function says otherwise. */
#ifndef MG_TRANSPORT_IPC_MAILBOX_H
#define MG_TRANSPORT_IPC_MAILBOX_H

#include "transport/config.h"

typedef struct mg_mailbox mg_mailbox;

int mg_mailbox_create(int rank, int size, mg_mailbox **mailbox, mg_region_name *name);
int mg_mailbox_connect(mg_mailbox *mailbox, int peer, const mg_region_name *name);
void mg_mailbox_destroy(mg_mailbox *mailbox);

/* Letters to one peer arrive in order. Those that find its box full wait for mg_mailbox_flush. */
int mg_mailbox_send(mg_mailbox *mailbox, enum mg_ctrl_line line, int peer, const void *msg,
                    uint32_t bytes);
/* Returns whether all letters have left. */
bool mg_mailbox_flush(mg_mailbox *mailbox, enum mg_ctrl_line line);
bool mg_mailbox_receive(mg_mailbox *mailbox, enum mg_ctrl_line line, int peer, void *msg,
                        uint32_t bytes);

/* Any thread. A sleep ends when a letter or a wake has come since `seen` was read. */
uint32_t mg_mailbox_wakeups(const mg_mailbox *mailbox, enum mg_ctrl_line line);
void mg_mailbox_sleep(mg_mailbox *mailbox, enum mg_ctrl_line line, uint32_t seen, uint64_t most_ns);
void mg_mailbox_wake(mg_mailbox *mailbox, enum mg_ctrl_line line);

/* Any thread. A rank leaves when its stream has stopped using the other ranks' memory. */
enum mg_presence { MG_PRESENT, MG_LEFT, MG_DEAD };
void mg_mailbox_leave(mg_mailbox *mailbox);
enum mg_presence mg_mailbox_presence(const mg_mailbox *mailbox, int peer);

/* Any thread. A rank whose queue has failed, or that has left, will set nothing more up. */
void mg_mailbox_fail(mg_mailbox *mailbox);
bool mg_mailbox_is_lost(const mg_mailbox *mailbox, int peer);

/* This rank has left one of MPI's collectives unfinished. */
void mg_mailbox_give_up(mg_mailbox *mailbox);
bool mg_mailbox_any_gave_up(const mg_mailbox *mailbox);

#endif
