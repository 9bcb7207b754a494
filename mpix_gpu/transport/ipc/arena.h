/* The memory that the ranks of a node share. Each rank has an arena that the others map. It holds a
 * FIFO, signals and a rendezvous pipeline for each peer, an area for collectives, and the first
 * pieces for persistent pairs. Here a peer is known by its index among the local ranks.
 *
 * An arena is device memory on a GPU, and otherwise shared host memory. Two ranks have IPC if each
 * can map the other's device memory. If some pair on the node has not, each rank with device memory
 * has a second arena, in host memory. That serves those pairs, and the collectives. */
#pragma once

#include <stdatomic.h>

#include "transport/ipc/mailbox.h"
#include "transport/ipc/mapping.h"
#include "transport/transport.h"
#include "util/ranges.h"

/* Tells devices apart. It is sent as plain bytes. */
typedef struct mg_device_id {
    char uuid[16], pci[16];
    int32_t kind;
    uint32_t memory; /* of the rank's arena */
} mg_device_id;

typedef struct mg_ipc {
    mg_transport transport;
    mg_device *device;
    int rank, size;
    mg_config *config;
    struct mg_local_peer {
        mg_device_id device;
        enum mg_memory path; /* of what it shares with this rank: the device's with IPC */
        enum mg_link_kind link;
        bool pushes_only; /* neither reads the other's memory */
        mg_region arena, second_arena;
        mg_region wait_flags; /* only if the configuration has them */
        uint64_t *fifo_out, *fifo_in;
    } * peers;
    mg_mailbox *mailbox;
    _Atomic uint64_t device_bytes;                          /* of this rank's arena */
    atomic_bool is_arena_named;                             /* by the thread that has come first */
    mg_region postponed_arena;                              /* from mg_ipc_arena_create_on_host */
    enum mg_memory memory;                                  /* of this rank's arena */
    int push_only, unmappable, unreachable, simulated_link; /* the settings */
    /* For known_peers.h. */
    LIST_ENTRY(mg_ipc) link;
    bool is_listed;
    /* One thread at a time uses these. */
    mg_pool pool, second_pool;
    mg_mappings mappings;
    mg_ranges free_wait_flags;
} mg_ipc;

/* These two create this rank's arena, put its name into the mailbox, and set `created`. They may
 * run at once, and only the first to finish does so. The second does not call the GPU's driver. */
int mg_ipc_arena_create(mg_ipc *node, bool *created);
int mg_ipc_arena_create_on_host(mg_ipc *node, bool *created);
/* Maps the arenas, once all ranks have created theirs. It refuses IPC with each peer whose
 * device memory it cannot map, and then fails. */
int mg_ipc_arenas_import(mg_ipc *node);
/* Undoes as much of those as was done. */
void mg_ipc_arenas_release(mg_ipc *node);

/* The most slices of a message to or from a peer. */
uint32_t mg_ipc_slices(const mg_ipc *node, int peer);
/* Fills in the constant part of the channel to a peer. */
void mg_ipc_channel(const mg_ipc *node, int peer, mg_channel *channel);
/* What is the same in all node collectives, apart from the list of the areas. */
mg_team mg_ipc_team(const mg_ipc *node);
char *mg_ipc_team_area(const mg_ipc *node, int member);
/* The words of a rank in which its peers say that they have failed. */
uint64_t *mg_ipc_failures(const mg_ipc *node, int peer);
uint64_t *mg_ipc_fins(const mg_ipc *node, int peer);
/* The same for link_test.h. */
uint64_t *mg_ipc_test_words(const mg_ipc *node, int peer);

/* For the word of a peer that has no IPC, writes where that peer sets it instead. */
int mg_ipc_redirect_failure(const mg_ipc *node, int peer);
/* The pool whose pieces the peer can map. */
mg_pool *mg_ipc_pool_for(mg_ipc *node, int peer);

/* Whether this rank and the peer may map a buffer of the other's in such a region. */
bool mg_ipc_can_lend(const mg_ipc *node, int peer, const mg_region_name *region);
/* Maps a peer's memory. `mapping` may be left null, and goes to mg_mapping_release in any case. */
int mg_ipc_map(mg_ipc *node, int peer, const mg_remote *remote, bool buffer, mg_mapping **mapping,
               char **address);
