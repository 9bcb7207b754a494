/* The executor that queues entries at the NIC ahead of the stream. When the slots run short, they
 * go to the entries in the stream's order, and the progress thread refills them. */
#ifndef MG_TRANSPORT_FABRIC_DEFERRED_H
#define MG_TRANSPORT_FABRIC_DEFERRED_H

#include "transport/fabric/chain.h"

/* For the thread that uses the queue; they do nothing to a feed without a chain. The stream will
 * release so many more tickets: */
void mg_deferred_expect(mg_fabric *fabric, mg_feed *feed, uint64_t tickets);
/* It may release those up to `limit`. At most `ahead` of them wait at the NIC at a time. */
void mg_deferred_guess(mg_fabric *fabric, mg_feed *feed, uint64_t limit, uint64_t ahead);

/* These two are under the feeds lock. */
void mg_deferred_refill(mg_fabric *fabric);
void mg_deferred_forget(mg_fabric *fabric, const mg_feed *feed);

#endif
