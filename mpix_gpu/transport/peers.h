/* All the ranks of a queue, and which transport reaches each. */
#ifndef MG_TRANSPORT_PEERS_H
#define MG_TRANSPORT_PEERS_H

#include "transport/ipc/ipc.h"
#include "transport/transport.h"

typedef struct mg_peers {
    mg_config config;
    mg_ipc node;
    mg_net *net; /* null if all are near */
} mg_peers;

/* Collective. All ranks succeed or all fail, and mg_peers_close must follow either way. */
int mg_peers_open(mg_peers *peers, mg_bootstrap *bootstrap, mg_device *device,
                  const mg_settings *settings);
uint32_t mg_peers_most_channels(const mg_peers *peers);
/* Writes the near channels into the engine, and lets the network add its own. */
int mg_peers_start(mg_peers *peers, mg_device_state *dev);
/* Ends the network's traffic, which must come before its pairs are closed. */
void mg_peers_stop(mg_peers *peers);
void mg_peers_close(mg_peers *peers);

/* Gives a step the channel of its peer, unless that is a wildcard. */
int mg_peers_route(mg_peers *peers, mg_step *step, bool direct);

/* Letters to one peer arrive in order. One thread at a time on each line. */
int mg_peers_send(mg_peers *peers, enum mg_ctrl_line line, int rank, const void *msg,
                  uint32_t bytes);
bool mg_peers_receive(mg_peers *peers, enum mg_ctrl_line line, int *rank, void *msg,
                      uint32_t bytes);

/* The rest is for any thread. */
void mg_peers_announce(mg_peers *peers, enum mg_peer_state state);
/* A rank that will set nothing more up: this one, or any if it is MG_ANY. Else -1. */
int mg_peers_find_lost(const mg_peers *peers, int rank);
/* It may have done its part just before it went, and that may still be on its way. */
#define MG_LAST_MESSAGE_NS (2 * MG_NS_PER_SECOND)
/* The error that the queue must fail with on account of a peer, if there is one. */
int mg_peers_check(mg_peers *peers);

const char *mg_peers_path(const mg_peers *peers, int rank);
/* Sets the keys about the path to a rank, and about the network. */
void mg_peers_describe(const mg_peers *peers, int rank, MPI_Info info);

#endif
