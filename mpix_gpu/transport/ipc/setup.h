/* How the ranks of a node come to have each other's arenas. Each creates its own, imports the
 * others', and then writes its device state.
 *
 * A queue takes those steps at its creation, with an agreement through MPI after each. A lazy queue
 * takes them in its ranks' service threads when any rank asks, with a flag in the mailbox after
 * each. A queue is lazy if it has no network and all ranks know how to map (known_peers.h), so a
 * lazy set-up never has to agree on a fall-back.
 *
 * cudaFree blocks the driver until the process's streams have stopped waiting, and they may be
 * waiting for the rank that has asked. The blocked rank's watchdog then postpones its steps. The
 * others need only its arena, and the watchdog can make one in host memory. */
#pragma once

#include "transport/ipc/arena.h"

/* Collective. Connects the mailboxes and, unless the queue is lazy, maps the arenas. All ranks
 * succeed or all fail, and mg_ipc_disconnect must follow either way. */
int mg_ipc_connect(mg_ipc *node, mg_bootstrap *bootstrap);
void mg_ipc_disconnect(mg_ipc *node);

/* For a side queue, which is lazy and has the paths of its main queue. peers.h describes them. */
void mg_ipc_side_ask(mg_ipc *node);
bool mg_ipc_side_is_wanted(const mg_ipc *node);
void mg_ipc_side_refuse(mg_ipc *node, int status);
int mg_ipc_connect_side(mg_ipc *side, const mg_ipc *node);

/* For a lazy queue. peers.h describes them. */
void mg_ipc_setup_ask(mg_ipc *node);
int mg_ipc_setup_advance(mg_ipc *node, int (*write_state)(void *), void *context, bool *done);
int mg_ipc_setup_find_awaited(const mg_ipc *node, int *rank);
bool mg_ipc_setup_is_due(const mg_ipc *node);
int mg_ipc_setup_postpone(mg_ipc *node);
/* Returns the error of a rank whose step has failed. */
int mg_ipc_setup_check(const mg_ipc *node);
