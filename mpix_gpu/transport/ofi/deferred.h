/* The executor that queues entries at the NIC ahead of the stream. When the slots run short, they
 * go to the entries in the stream's order, and the progress thread refills them. */
#ifndef MG_TRANSPORT_OFI_DEFERRED_H
#define MG_TRANSPORT_OFI_DEFERRED_H

#include "transport/ofi/triggered.h"

/* For the thread that uses the queue; they do nothing to a feed without a chain. The stream will
 * release so many more tickets: */
void mg_deferred_expect(mg_ofi *ofi, mg_send_queue *sq, uint64_t seqs);
/* It may release those up to `limit`. At most `ahead` of them wait at the NIC at a time. */
void mg_deferred_guess(mg_ofi *ofi, mg_send_queue *sq, uint64_t limit, uint64_t ahead);

/* These two are under the feeds lock. */
void mg_deferred_refill(mg_ofi *ofi);
void mg_deferred_forget(mg_ofi *ofi, const mg_send_queue *sq);

#endif
