/* The transport between the ranks of one node. Each rank has an arena that the others map: a ring,
 * a port and a pipe for each of them, an area for collectives, and the first pieces for persistent
 * requests. Arenas are device memory (by IPC) where every rank can map every other's, and shared
 * host memory otherwise. */
#ifndef MG_TRANSPORT_NODE_NODE_H
#define MG_TRANSPORT_NODE_NODE_H

#include "device/pool.h"
#include "transport/node/mail.h"
#include "transport/node/mapping.h"
#include "transport/terms.h"

typedef struct mg_node {
    mg_device *device;
    /* Here a rank is known by its place among the near ones, which is its channel. */
    int rank, size;
    mg_terms *terms;
    struct mg_neighbour {
        mg_region arena;
        mg_region bells; /* only if the terms say so */
    } * peers;
    mg_mail *mail;
    /* The service thread's. */
    mg_pool pool;
    mg_mappings mappings;
} mg_node;

/* Collective. All ranks succeed or all fail, and mg_node_close must follow either way. */
int mg_node_open(mg_node *node, mg_company *company, mg_device *device, mg_terms *terms);
void mg_node_close(mg_node *node);

/* Fills in the constant part of the channel to a peer. */
void mg_node_channel(const mg_node *node, int peer, mg_channel *channel);
uint64_t *mg_node_ring(const mg_node *node, int peer, bool out);

/* What is the same in all collectives, but for the list of the areas. */
mg_team mg_node_team(const mg_node *node);
char *mg_node_team_area(const mg_node *node, int member);

/* The words, by channel, in which the peers say that they have failed. */
uint64_t *mg_node_failures(const mg_node *node);
/* Says so for this rank, from the host. */
int mg_node_announce_failure(const mg_node *node);

/* Whether the other ranks can map this region. */
bool mg_node_can_share(const mg_node *node, const mg_region_name *region);
/* Maps another rank's memory. `mapping` may be left null, and goes to mg_mapping_release in any
 * case. */
int mg_node_map(mg_node *node, int peer, const mg_remote *remote, bool buffer, mg_mapping **mapping,
                char **address);

#endif
