/* Control messages between the library's threads on a node, through shared memory. These threads
 * may not call MPI, and must go on while the program blocks in it. Any thread may call these
 * functions. */
#pragma once

#include "transport/ipc/process.h"

typedef struct mg_mailbox mg_mailbox;

/* What a peer needs to connect. It is sent as plain bytes. */
typedef struct mg_mailbox_name {
    mg_region_name segment, process;
} mg_mailbox_name;

int mg_mailbox_create(int rank, int size, mg_mailbox **mailbox, mg_mailbox_name *name);
int mg_mailbox_connect(mg_mailbox *mailbox, int peer, const mg_mailbox_name *name);
void mg_mailbox_destroy(mg_mailbox *mailbox);
/* That of the side queue. It ends with this one, and leaves or fails when this one does. */
mg_mailbox *mg_mailbox_side(const mg_mailbox *mailbox);
mg_process *mg_mailbox_process(const mg_mailbox *mailbox, int peer);
mg_process *mg_mailbox_own_process(const mg_mailbox *mailbox);

/* Messages to one peer arrive in order. Those that find its box full wait for mg_mailbox_flush. */
int mg_mailbox_send(mg_mailbox *mailbox, enum mg_ctrl_line line, int peer, const void *msg,
                    uint32_t bytes);
/* Returns whether all messages have left. */
bool mg_mailbox_flush(mg_mailbox *mailbox, enum mg_ctrl_line line);
/* One thread at a time receives on a line. */
bool mg_mailbox_receive(mg_mailbox *mailbox, enum mg_ctrl_line line, int peer, void *msg,
                        uint32_t bytes);

/* A message or a wake raises this count, and then wakes the process's thread of that line. */
uint32_t mg_mailbox_wakeups(const mg_mailbox *mailbox, enum mg_ctrl_line line);
void mg_mailbox_wake(mg_mailbox *mailbox, enum mg_ctrl_line line);
void mg_mailbox_wake_all(mg_mailbox *mailbox, enum mg_ctrl_line line);

/* What a rank shows to the others. A flag is never cleared. */
enum mg_mailbox_flag {
    MG_MAILBOX_LEFT = 1, /* its stream has stopped using the other ranks' memory */
    MG_MAILBOX_FAILED = 2,
    MG_MAILBOX_GAVE_UP = 4,  /* it has left one of MPI's collectives unfinished */
    MG_MAILBOX_UNSERVED = 8, /* its service thread is done with the queue */
    /* The stages of a lazy queue (setup.h). */
    MG_MAILBOX_WANTS_SETUP = 16,
    MG_MAILBOX_HAS_ARENA = 32,
    MG_MAILBOX_SET_UP = 64,
    MG_MAILBOX_SETUP_FAILED = 128,
    MG_MAILBOX_SETS_UP_LATER = 256, /* its driver is blocked, so the others go on without it */
    MG_MAILBOX_REFUSES_IPC = 512,   /* with some peer */
    MG_MAILBOX_WANTS_SIDE = 1024,
};
void mg_mailbox_set(mg_mailbox *mailbox, enum mg_mailbox_flag flag);
bool mg_mailbox_has(const mg_mailbox *mailbox, int peer, unsigned flags);

/* What a pair of ranks must do without. Either of them may say so. */
enum mg_restriction { MG_NO_IPC = 1, MG_NO_READS = 2 };
void mg_mailbox_restrict(mg_mailbox *mailbox, int peer, enum mg_restriction restriction);
bool mg_mailbox_is_restricted(const mg_mailbox *mailbox, int peer, enum mg_restriction restriction);

/* What a rank shows of its set-up. It writes a field before the flag that announces it. */
typedef struct mg_setup_record {
    mg_region_name arena, second_arena;
    int error_class;
    char cause[MG_MESSAGE_BYTES];
} mg_setup_record;
mg_setup_record *mg_mailbox_setup_record(const mg_mailbox *mailbox, int peer);

/* Whether a rank's service thread still works for the queue, as it does while the rank leaves. */
bool mg_mailbox_is_served(const mg_mailbox *mailbox, int peer);

enum mg_presence { MG_PRESENT, MG_LEFT, MG_DEAD };
enum mg_presence mg_mailbox_presence(const mg_mailbox *mailbox, int peer);
