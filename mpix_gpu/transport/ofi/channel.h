/* Provides the channels for direct calls with inter-node peers.
 *
 * Each side of a channel has a FIFO and a rendezvous pipeline for what comes in, and local copies
 * of the peer's for what goes out. So the stream can use a side as soon as it is built. Its send
 * queues wait until the peer has sent the address of the other side. */
#pragma once

#include "transport/ofi/zero_copy.h"

typedef struct mg_net_channel {
    uint16_t index; /* among the channels of the device state */
    mg_piece piece; /* holds the incoming FIFO and pipeline, and then the outgoing ones */
    mg_channel_signals *in, *out;
    mg_send_queue fifo, credits, chunks[MG_NET_SLICES], chunk_credits[MG_NET_SLICES];
    mg_zero_copy zero_copy;
    /* The thread that enqueues changes these. */
    atomic_bool used, has_sent; /* a call has used it; one of those was a send */
    atomic_bool in_graph;    /* a graph sends on it, so the host cannot know the FIFO's position */
    uint64_t expected_words; /* the most FIFO words that the enqueued receives can consume */

    bool sent_undeliverable;         /* only the service thread uses it */
    uint64_t sent_cts[MG_CTS_KINDS]; /* the last CTS numbers that the progress thread has sent */
} mg_net_channel;

typedef struct mg_channels {
    mg_ofi_status *status;
    const mg_config *config;
    mg_ofi_peers *peers;
    mg_ctrl *ctrl;
    mg_ofi_memory *memory;
    mg_send_queues *send_queues;
    mg_device_state *dev;
    uint32_t capacity, slices; /* the most channels, and the slices of each pipeline */
    bool has_wildcard;         /* only the thread that enqueues uses it */

    /* A channel is built under the set-up lock, which may need the GPU's driver. */
    mg_net_channel **all;
    _Atomic uint32_t built;
    /* Any thread may then assign it to a peer. This lock guards `assigned` and `peer->channel`. */
    pthread_mutex_t lock;
    uint32_t assigned;
} mg_channels;

void mg_channels_destroy(mg_channels *self);
/* Admits the peer and gives it a channel, if it has none. This may block in the GPU's driver. */
int mg_channel_open(mg_channels *self, mg_ofi_peer *peer);
/* Connects to the peer's side, or refuses. False if it would have to build one and may not. */
bool mg_channel_accept(mg_channels *self, mg_ofi_peer *peer, const mg_net_address *theirs,
                       bool may_build);
/* Returns the error for a channel that one of the two ranks has no room for. */
int mg_channel_refusal(const mg_ofi_peer *peer);
/* Gives the service thread that error, if a call has used such a channel. */
int mg_channels_check(mg_channels *self);

/* The thread that enqueues calls these two. The first builds every channel that may be needed: when
 * a wildcard's sender appears, the program may have blocked the driver behind that very receive. */
void mg_channels_prepare_wildcard(mg_channels *self);
/* Tells mg_deferred which work requests a direct call will release. */
void mg_channels_expect(mg_channels *self, const mg_step *step, bool captured);

/* The progress thread calls these two. The first sends each new CTS, as a control message so that
 * it arrives whole, and advances the zero-copy jobs. The second takes a CTS or a FIN. */
bool mg_channels_advance(mg_channels *self);
int mg_channel_receive(mg_channels *self, mg_net_channel *channel, const mg_ctrl_msg *msg);
/* For the same thread. It posts no more of the jobs under way. */
void mg_channels_cancel_zero_copy(mg_channels *self);
