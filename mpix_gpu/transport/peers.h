/* All the ranks of a queue, and the transport that reaches each. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "transport/ipc/ctrl_thread.h"
#include "transport/transport.h"

typedef struct mg_peers {
    mg_config config;
    mg_transport *node;
    mg_transport *net;         /* null if the queue is on one node, or is a side queue */
    mg_net_status *net_status; /* for the stream; null if the queue is on one node */
    mg_transport **by_rank;    /* MG_ANY is an index too */
    uint64_t *failures;        /* for the stream: mg_launch_head.failures */
    uint64_t *wait_flags;      /* for the host: this rank's, or null */
    atomic_bool has_started;   /* the arenas are mapped, and the device state exists */
} mg_peers;

/* Collective. All ranks succeed or all fail, and mg_peers_close must follow either way. */
int mg_peers_open(mg_peers *peers, mg_bootstrap *bootstrap, mg_device *device,
                  const mg_settings *settings);
/* These two need the arenas, which a lazy queue has only from mg_peers_advance_setup on. The first
 * is for the stream: mg_device_state_head.fins. */
uint64_t *mg_peers_fins(const mg_peers *peers);
int mg_peers_start(mg_peers *peers, mg_device_state *dev);
/* Ends the network's traffic, which must come before its pairs are closed. */
void mg_peers_stop(mg_peers *peers);
void mg_peers_close(mg_peers *peers);
/* Before a match. It unmaps what peers have freed, if that has reached half of a limit. */
void mg_peers_make_room(const mg_peers *peers);

/* A side queue has a lazy transport of its own within the node, and leads to other nodes through
 * its main queue's. The first wakes the service threads of the node's ranks, which make the other
 * calls. mg_peers_close must follow the third. The fourth passes the thread's error on to the
 * others. */
void mg_peers_ask_for_side(mg_peers *peers);
bool mg_peers_side_is_wanted(const mg_peers *peers);
int mg_peers_open_side(mg_peers *side, const mg_peers *peers, mg_device *device,
                       const mg_settings *settings);
void mg_peers_refuse_side(mg_peers *peers, int status);

/* The set-up of a lazy queue. The first wakes the service threads of all ranks for it. */
void mg_peers_ask_for_setup(mg_peers *peers);
/* For the service thread. Takes the steps that are due, of which `write_state` is the last. It is
 * `done` when all ranks have taken that. An error on any rank is returned on all. */
int mg_peers_advance_setup(mg_peers *peers, int (*write_state)(void *), void *context, bool *done);
/* Names a rank that the set-up waits for, or fails if one has gone without doing its part. */
int mg_peers_find_awaited(const mg_peers *peers, int *rank);
/* For the watchdog. The first says that this rank has steps to take. The second lets the others go
 * on without those. */
bool mg_peers_setup_is_due(const mg_peers *peers);
int mg_peers_postpone_setup(mg_peers *peers);

/* Has the process's thread of the client's line serve it, until mg_ctrl_client_remove. */
int mg_peers_add_client(mg_peers *peers, mg_ctrl_client *client);

/* Any thread may call the rest. The next five work as the transports' operations do. */
int mg_peers_send(mg_peers *peers, enum mg_ctrl_line line, int rank, const void *msg,
                  uint32_t bytes);
bool mg_peers_receive(mg_peers *peers, enum mg_ctrl_line line, int *rank, void *msg,
                      uint32_t bytes);
void mg_peers_announce(mg_peers *peers, enum mg_peer_state state);
int mg_peers_find_lost(const mg_peers *peers, int rank);
int mg_peers_check(mg_peers *peers);
/* A lost peer may have done its part just before it went, and that may be this long on its way. */
#define MG_LAST_MESSAGE_NS (2 * MG_NS_PER_SECOND)

/* Gives this queue's client of that line a turn. */
void mg_peers_wake(const mg_peers *peers, enum mg_ctrl_line line);
/* Does for the host what mg_fail does for a kernel: it tells the streams on this node.
 * Before mg_peers_start, it leaves that to it. */
int mg_peers_fail_streams(const mg_peers *peers);
/* Whether a rank of this node is alive and has not announced MG_LEAVING. */
bool mg_peers_is_present(const mg_peers *peers, int rank);
/* The first says that this rank has left one of MPI's collectives unfinished. The second asks that
 * of the ranks on this node. */
void mg_peers_give_up(const mg_peers *peers);
bool mg_peers_any_gave_up(const mg_peers *peers);

/* The device memory that the node's transport has taken for its arena. */
uint64_t mg_peers_device_bytes(const mg_peers *peers);
/* The most slices of a message to or from a rank. */
uint32_t mg_peers_slices(const mg_peers *peers, int rank);
const char *mg_peers_path(const mg_peers *peers, int rank);
/* Sets the keys about the path to a rank, and about the network. */
void mg_peers_describe(const mg_peers *peers, int rank, MPI_Info info);
