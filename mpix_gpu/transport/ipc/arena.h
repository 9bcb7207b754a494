/* The memory that the ranks of a node share. Each rank has an arena that the others map. It holds a
 * FIFO, signals and a rendezvous pipeline for each peer, an area for collectives, and the first
 * pieces for persistent pairs. Arenas are device memory if every rank can map every other's by IPC,
 * and shared host memory otherwise. Here a peer is known by its index among the local ranks. */
#pragma once

#include "transport/ipc/mailbox.h"
#include "transport/ipc/mapping.h"
#include "transport/transport.h"
#include "util/ranges.h"

typedef struct mg_ipc {
    mg_transport transport;
    mg_device *device;
    int rank, size;
    mg_config *config;
    struct mg_local_peer {
        mg_region arena;
        mg_region wait_flags; /* only if the configuration has them */
        uint64_t *fifo_out, *fifo_in;
    } * peers;
    mg_mailbox *mailbox;
    /* One thread at a time uses these. */
    mg_pool pool;
    mg_mappings mappings;
    mg_ranges free_wait_flags;
} mg_ipc;

/* Collective. All ranks succeed or all fail, and mg_arenas_close must follow either way. */
int mg_arenas_open(mg_ipc *node, mg_bootstrap *bootstrap);
void mg_arenas_close(mg_ipc *node);

/* Fills in the constant part of the channel to a peer. */
void mg_ipc_channel(const mg_ipc *node, int peer, mg_channel *channel);
/* What is the same in all node collectives, apart from the list of the areas. */
mg_team mg_ipc_team(const mg_ipc *node);
char *mg_ipc_team_area(const mg_ipc *node, int member);
/* The words of a rank in which its peers say that they have failed. */
uint64_t *mg_ipc_failures(const mg_ipc *node, int peer);
uint64_t *mg_ipc_fins(const mg_ipc *node, int peer);

/* Whether the other ranks can map this region. */
bool mg_ipc_can_share(const mg_ipc *node, const mg_region_name *region);
/* Maps a peer's memory. `mapping` may be left null, and goes to mg_mapping_release in any case. */
int mg_ipc_map(mg_ipc *node, int peer, const mg_remote *remote, bool buffer, mg_mapping **mapping,
               char **address);
