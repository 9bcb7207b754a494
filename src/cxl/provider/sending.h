/* Sends transfers as frames. Each peer has a send queue, which keeps its transfers in order. */
#ifndef MG_CXL_PROVIDER_SENDING_H
#define MG_CXL_PROVIDER_SENDING_H

#include "cxl/provider/objects.h"

/* Begins a send, write or read for the program, with a copy of `wanted`. */
int mg_sending_begin(mg_pool_endpoint *endpoint, const mg_transfer *wanted);
/* Queues a transfer whose next frame replies to one from the peer. It may lose the peer. */
void mg_sending_continue(mg_pool_endpoint *endpoint, mg_transfer *transfer);
/* Does the same with a copy of `answer`. */
void mg_sending_answer(mg_pool_endpoint *endpoint, const mg_transfer *answer);
/* Sends the queued frames that have room by now. Returns true if there were any. */
bool mg_sending_resume(mg_pool_endpoint *endpoint);

#endif
