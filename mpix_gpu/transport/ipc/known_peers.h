/* What the process's open queues have shown about how their ranks map each other's arenas. Any
 * thread may call these. */
#pragma once

#include "transport/ipc/arena.h"

/* Returns whether an open queue has all of this one's local ranks, each on the same device. If so,
 * this one refuses IPC with the peers that have none there. */
bool mg_known_peers_adopt_paths(mg_ipc *node);
/* It has the paths that work. */
void mg_known_peers_add(mg_ipc *node);
/* Does nothing to one that is not added. */
void mg_known_peers_remove(mg_ipc *node);
