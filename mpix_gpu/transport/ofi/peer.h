/* The far ranks that this one knows, and how each stands. */
#ifndef MG_TRANSPORT_OFI_PEER_H
#define MG_TRANSPORT_OFI_PEER_H

#include "transport/ofi/ofi.h"

/* Any thread. Makes it if there is none. */
int mg_ofi_peer_find(mg_ofi *ofi, int rank, mg_ofi_peer **peer);
void mg_ofi_peers_destroy(mg_ofi *ofi);

/* Under the admission lock. Counts it among `max_peers`. */
int mg_ofi_peer_admit(mg_ofi *ofi, mg_ofi_peer *peer);
/* For the progress thread: it has said how it stands. */
void mg_ofi_peer_set_state(mg_ofi *ofi, mg_ofi_peer *peer, unsigned state);

/* For the progress thread: sends this rank's standing, the rumours and the heartbeats. */
void mg_ofi_peers_tell(mg_ofi *ofi, uint64_t now);
/* Any thread. */
void mg_ofi_broadcast_state(mg_ofi *ofi, int rank, unsigned state);

#endif
