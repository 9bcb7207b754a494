/* An endpoint's peers, and the rings to and from them. The producer makes a ring, with both ids in
 * its name, and the consumer comes across it. */
#ifndef MG_CXL_PROVIDER_PEERS_H
#define MG_CXL_PROVIDER_PEERS_H

#include "cxl/provider/objects.h"

/* Null if there is no memory. */
mg_pool_peer *mg_peer_find(mg_pool_endpoint *endpoint, uint64_t id);
/* Makes the ring to it, if there is none yet, or else fails it. */
int mg_peer_connect(mg_pool_endpoint *endpoint, mg_pool_peer *peer);
/* Accepts the rings that are new. */
void mg_peers_search(mg_pool_endpoint *endpoint);
/* Ends its transfers with this positive error, which later ones get too, and drops its rings. */
void mg_peer_lose(mg_pool_endpoint *endpoint, mg_pool_peer *peer, int error);
/* The same, and prints the thread's message, and fails the endpoint: whenever its queue is empty,
 * it then gets an error of no operation. An MPI's ends the process. */
void mg_peer_fail(mg_pool_endpoint *endpoint, mg_pool_peer *peer, int status);
/* What has been sent stays in the pool until its receiver has it. */
void mg_peers_destroy(mg_pool_endpoint *endpoint);

#endif
