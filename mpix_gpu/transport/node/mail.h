/* Letters between the library's threads of a node's ranks, through shared memory. These threads may
 * not call MPI, and must get on while the program blocks in it. One thread at a time on a line,
 * except where a function says otherwise. */
#ifndef MG_TRANSPORT_NODE_MAIL_H
#define MG_TRANSPORT_NODE_MAIL_H

#include "transport/terms.h"

typedef struct mg_mail mg_mail;

int mg_mail_create(int rank, int size, mg_mail **mail, mg_region_name *name);
int mg_mail_connect(mg_mail *mail, int peer, const mg_region_name *name);
void mg_mail_destroy(mg_mail *mail);

/* Letters to one peer arrive in order. Those that find its box full wait for mg_mail_flush. */
int mg_mail_send(mg_mail *mail, enum mg_line line, int peer, const void *letter, uint32_t bytes);
/* Returns whether all letters have left. */
bool mg_mail_flush(mg_mail *mail, enum mg_line line);
bool mg_mail_receive(mg_mail *mail, enum mg_line line, int peer, void *letter, uint32_t bytes);

/* Any thread. A sleep ends when a letter or a wake has come since `seen` was read. */
uint32_t mg_mail_knocks(const mg_mail *mail, enum mg_line line);
void mg_mail_sleep(mg_mail *mail, enum mg_line line, uint32_t seen, uint64_t most_ns);
void mg_mail_wake(mg_mail *mail, enum mg_line line);

/* Any thread. A rank leaves when its stream has stopped using the other ranks' memory. */
enum mg_presence { MG_PRESENT, MG_LEFT, MG_DEAD };
void mg_mail_leave(mg_mail *mail);
enum mg_presence mg_mail_presence(const mg_mail *mail, int peer);

/* Any thread. A rank whose queue has failed, or that has left, will set nothing more up. */
void mg_mail_fail(mg_mail *mail);
bool mg_mail_is_lost(const mg_mail *mail, int peer);

/* This rank has left one of MPI's collectives unfinished. */
void mg_mail_give_up(mg_mail *mail);
bool mg_mail_any_gave_up(const mg_mail *mail);

#endif
