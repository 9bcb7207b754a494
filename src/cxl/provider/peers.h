/* An endpoint's peers, and the rings to and from them.
 * The producer creates a ring with both ids in its name, and the consumer finds it by that name. */
#ifndef MG_CXL_PROVIDER_PEERS_H
#define MG_CXL_PROVIDER_PEERS_H

#include "cxl/provider/objects.h"

/* Adds the peer if it is new. Returns null if there is no memory. */
mg_pool_peer *mg_peer_find(mg_pool_endpoint *endpoint, uint64_t id);
/* Creates the ring to the peer, if there is none yet. On an error it fails the peer. */
int mg_peer_connect(mg_pool_endpoint *endpoint, mg_pool_peer *peer);
/* Accepts any new rings to this endpoint. */
void mg_peers_search(mg_pool_endpoint *endpoint);
/* Ends the peer's current and later transfers with this positive error, and drops its rings. */
void mg_peer_lose(mg_pool_endpoint *endpoint, mg_pool_peer *peer, int error);
/* Loses the peer, prints the thread's message, and fails the endpoint. Its completion queue then
 * gives an error with no context whenever it is empty. If MPI owns the endpoint, the process
 * aborts. */
void mg_peer_fail(mg_pool_endpoint *endpoint, mg_pool_peer *peer, int status);
/* Frames that have been sent stay in the pool until their receiver has attached to the ring. */
void mg_peers_destroy(mg_pool_endpoint *endpoint);

#endif
