/* The transport between the ranks of one node. Each rank has an arena that the others map: a ring,
 * a port and a pipe for each of them, an area for collectives, and the first pieces for persistent
 * requests. Arenas are device memory (by IPC) where every rank can map every other's, and shared
 * host memory otherwise. */
#ifndef MG_TRANSPORT_IPC_IPC_H
#define MG_TRANSPORT_IPC_IPC_H

#include "backend/pool.h"
#include "transport/config.h"
#include "transport/ipc/mailbox.h"
#include "transport/ipc/mapping.h"

typedef struct mg_ipc {
    mg_device *device;
    /* Here a rank is known by its place among the near ones, which is its channel. */
    int rank, size;
    mg_config *config;
    struct mg_neighbour {
        mg_region arena;
        mg_region wait_flags; /* only if the terms say so */
    } * peers;
    mg_mailbox *mailbox;
    /* The service thread's. */
    mg_pool pool;
    mg_mappings mappings;
} mg_ipc;

/* Collective. All ranks succeed or all fail, and mg_ipc_close must follow either way. */
int mg_ipc_open(mg_ipc *node, mg_bootstrap *bootstrap, mg_device *device, mg_config *config);
void mg_ipc_close(mg_ipc *node);

/* Fills in the constant part of the channel to a peer. */
void mg_ipc_channel(const mg_ipc *node, int peer, mg_channel *channel);
uint64_t *mg_ipc_fifo(const mg_ipc *node, int peer, bool out);

/* What is the same in all collectives, but for the list of the areas. */
mg_team mg_ipc_team(const mg_ipc *node);
char *mg_ipc_team_area(const mg_ipc *node, int member);

/* The words, by channel, in which the peers say that they have failed. */
uint64_t *mg_ipc_failures(const mg_ipc *node);
/* Says so for this rank, from the host. */
int mg_ipc_announce_failure(const mg_ipc *node);

/* Whether the other ranks can map this region. */
bool mg_ipc_can_share(const mg_ipc *node, const mg_region_name *region);
/* Maps another rank's memory. `mapping` may be left null, and goes to mg_mapping_release in any
 * case. */
int mg_ipc_map(mg_ipc *node, int peer, const mg_remote *remote, bool buffer, mg_mapping **mapping,
               char **address);

#endif
