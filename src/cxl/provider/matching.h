/* Messages meet receives, in the order of each. */
#ifndef MG_CXL_PROVIDER_MATCHING_H
#define MG_CXL_PROVIDER_MATCHING_H

#include "cxl/provider/objects.h"

/* Posts a copy of `wanted`, or with FI_PEEK or FI_CLAIM does as those say. */
int mg_matching_post(mg_pool_endpoint *endpoint, const mg_transfer *wanted);
int mg_matching_cancel(mg_pool_endpoint *endpoint, const void *context);
/* Takes a frame that begins a message from its ring. Returns an MPI error class. */
int mg_matching_take(mg_pool_endpoint *endpoint, mg_pool_peer *peer, const mg_frame *frame);
/* After the transfers that are under way have ended. */
void mg_matching_destroy(mg_pool_endpoint *endpoint);

#endif
