/* From transfers to frames. Each peer's transfers go in the order in which they joined its line. */
#ifndef MG_CXL_PROVIDER_SENDING_H
#define MG_CXL_PROVIDER_SENDING_H

#include "cxl/provider/objects.h"

/* Begins a send, a write or a read of the program's, with a copy of `wanted`. */
int mg_sending_begin(mg_pool_endpoint *endpoint, const mg_transfer *wanted);
/* Takes a transfer that has a frame to send in return for one. It may lose the peer. */
void mg_sending_continue(mg_pool_endpoint *endpoint, mg_transfer *transfer);
/* The same, with a copy. */
void mg_sending_answer(mg_pool_endpoint *endpoint, const mg_transfer *answer);
/* Sends what there is room for by now. Returns whether there was any. */
bool mg_sending_resume(mg_pool_endpoint *endpoint);

#endif
