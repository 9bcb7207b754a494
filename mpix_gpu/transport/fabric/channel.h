/* Direct calls with a far peer. Each side has a ring and a pipe for what comes in, and copies of
 * the peer's for what goes out. So a side can be used as soon as it is made; its feeds wait until
 * the peer has named its own. */
#ifndef MG_TRANSPORT_FABRIC_CHANNEL_H
#define MG_TRANSPORT_FABRIC_CHANNEL_H

#include "transport/fabric/fabric.h"

typedef struct mg_far_channel {
    uint16_t index; /* in the engine */
    mg_piece piece;
    mg_port *in, *out;
    mg_feed ring, credits, chunks[MG_FAR_LANES], drains[MG_FAR_LANES];
    atomic_bool used, has_sent; /* by a call, and not only connected */
    bool complained;            /* the service thread's */
    atomic_bool replayed; /* a graph sends on it, so the host no longer knows the ring's position */
    uint64_t awaited;     /* the most ring words that the enqueued receives can take */
    uint64_t noted[MG_PORT_NOTES]; /* the progress thread's: the last notes that it has sent */
} mg_far_channel;

/* Gives the contact this side, if it has none. That may need the GPU's driver. */
int mg_channel_open(mg_fabric *fabric, mg_contact *contact);
/* The peer has named its side. Returns false if that needs the driver, and it `may_make` none. */
bool mg_channel_answer(mg_fabric *fabric, mg_contact *contact, const mg_far_name *theirs,
                       bool may_make);
/* Makes all that may yet be needed. A wildcard's sender may come when the program has blocked the
 * driver behind that very receive. */
void mg_channels_expect_strangers(mg_fabric *fabric);
/* The error of a channel that the peer has no room for. */
int mg_channel_refusal(const mg_contact *contact);
/* For the service thread: that error, if a call has used such a channel. */
int mg_channels_check(mg_fabric *fabric);
void mg_channels_destroy(mg_fabric *fabric);

/* For the thread that uses the queue. */
void mg_channels_plan(mg_fabric *fabric, const mg_step *step, bool captured);

/* For the progress thread. A note is a letter, so that its words never arrive in pieces. */
bool mg_channels_forward_notes(mg_fabric *fabric);
void mg_channel_take_note(mg_far_channel *channel, const mg_letter *letter);

#endif
