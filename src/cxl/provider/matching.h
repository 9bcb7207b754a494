/* Matches messages with receives, using the posted and unexpected queues. */
#ifndef MG_CXL_PROVIDER_MATCHING_H
#define MG_CXL_PROVIDER_MATCHING_H

#include "cxl/provider/objects.h"

/* Posts a copy of `wanted`, or carries out its FI_PEEK or FI_CLAIM. */
int mg_matching_post(mg_pool_endpoint *endpoint, const mg_transfer *wanted);
int mg_matching_cancel(mg_pool_endpoint *endpoint, const void *context);
/* Consumes a message's first frame from the peer's ring. Returns an MPI error class. */
int mg_matching_take(mg_pool_endpoint *endpoint, mg_pool_peer *peer, const mg_frame *frame);
/* Call it after all transfers in flight have ended. */
void mg_matching_destroy(mg_pool_endpoint *endpoint);

#endif
