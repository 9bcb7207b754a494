/* Direct calls with a far peer. Each side has a ring and a pipe for what comes in, and copies of
 * the peer's for what goes out. So a side can be used as soon as it is made; its feeds wait until
 * the peer has named its own. */
#ifndef MG_TRANSPORT_OFI_CHANNEL_H
#define MG_TRANSPORT_OFI_CHANNEL_H

#include "transport/ofi/ofi.h"

typedef struct mg_net_channel {
    uint16_t index; /* in the engine */
    mg_piece piece;
    mg_channel_signals *in, *out;
    mg_send_queue fifo, credits, chunks[MG_NET_SLICES], drains[MG_NET_SLICES];
    atomic_bool used, has_sent; /* by a call, and not only connected */
    bool complained;            /* the service thread's */
    atomic_bool replayed; /* a graph sends on it, so the host no longer knows the ring's position */
    uint64_t awaited;     /* the most ring words that the enqueued receives can take */
    uint64_t cts_numbers[MG_CTS_KINDS]; /* the progress thread's: the last notes that it has sent */
} mg_net_channel;

/* Gives the contact this side, if it has none. That may need the GPU's driver. */
int mg_channel_open(mg_ofi *ofi, mg_ofi_peer *peer);
/* The peer has named its side. Returns false if that needs the driver, and it `may_make` none. */
bool mg_channel_answer(mg_ofi *ofi, mg_ofi_peer *peer, const mg_net_address *theirs, bool may_make);
/* Makes all that may yet be needed. A wildcard's sender may come when the program has blocked the
 * driver behind that very receive. */
void mg_channels_prepare_wildcard(mg_ofi *ofi);
/* The error of a channel that the peer has no room for. */
int mg_channel_refusal(const mg_ofi_peer *peer);
/* For the service thread: that error, if a call has used such a channel. */
int mg_channels_check(mg_ofi *ofi);
void mg_channels_destroy(mg_ofi *ofi);

/* For the thread that uses the queue. */
void mg_channels_plan(mg_ofi *ofi, const mg_step *step, bool captured);

/* For the progress thread. A note is a letter, so that its words never arrive in pieces. */
bool mg_channels_forward_cts(mg_ofi *ofi);
void mg_channel_take_cts(mg_net_channel *channel, const mg_ctrl_msg *msg);

#endif
