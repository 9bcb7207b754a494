/* The executor that runs an entry after the stream has released it: all of them on the proxy path,
 * and on dwq those that found no slot in time. It takes no slot, so their lack cannot hang
 * anything. For the progress thread. */
#ifndef MG_TRANSPORT_OFI_PROXY_H
#define MG_TRANSPORT_OFI_PROXY_H

#include "transport/ofi/ofi.h"

void mg_proxy_init(mg_ofi *ofi);
/* These two return whether they began anything. */
bool mg_proxy_run(mg_ofi *ofi, mg_send_queue *sq, uint64_t reached);
bool mg_proxy_retry(mg_ofi *ofi);
/* A peer's write has arrived with this completion data. */
void mg_proxy_take_signal(mg_ofi *ofi, uint64_t data);

#endif
