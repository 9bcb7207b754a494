/* What the process's open queues have shown about how their ranks map each other's arenas. Any
 * thread may call these. */
#pragma once

#include "transport/ipc/arena.h"

/* In this order, so that the least of the ranks' answers works for all. */
enum mg_known_way { MG_WAY_UNKNOWN, MG_WAY_SHARED_MEMORY, MG_WAY_IPC };

/* The way of an open queue that has all of this one's local ranks, each on the same device. */
enum mg_known_way mg_known_peers_find(const mg_ipc *node);
/* Its configuration has the way that works. */
void mg_known_peers_add(mg_ipc *node);
/* Does nothing to one that is not added. */
void mg_known_peers_remove(mg_ipc *node);
