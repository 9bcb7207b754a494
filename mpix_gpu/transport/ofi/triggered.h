/* A feed's entries at the NIC, and the counters that they hang on:
 *
 *   stream --> trigger --write--> delivered --signal--> finished
 *
 * An entry that has only one of the two goes from trigger to finished. Writes may pass each other,
 * so each of a feed's two buffers has a `delivered` of its own. */
#ifndef MG_TRANSPORT_OFI_TRIGGERED_H
#define MG_TRANSPORT_OFI_TRIGGERED_H

#include "transport/ofi/ofi.h"

typedef struct mg_chain mg_chain;

/* Gives the feed a chain, and the stream its doorbell. If that is null, a thread relays the count.
 * An error may leave the feed with or without a chain; it works either way, but not CPU-free. */
int mg_chain_open(mg_ofi *ofi, mg_send_queue *sq, uint64_t **doorbell);
/* The progress thread must have let go of the feed. */
void mg_chain_close(mg_ofi *ofi, mg_send_queue *sq);
/* What is left when all have been closed. */
void mg_chains_destroy(mg_ofi *ofi);

/* Under the issue lock. Queues the feed's next entry, up to `limit`; false if it cannot now. */
bool mg_chain_extend(mg_ofi *ofi, mg_send_queue *sq, uint64_t limit, bool guessed);
/* Under the issue lock. Queues a signal that libfabric had no room for; false if it still has none.
 */
bool mg_chains_retry_signal(mg_ofi *ofi);

/* For the progress thread: relays the count, and takes back the slots of what has finished. Returns
 * whether it has done any of that. */
bool mg_chain_advance(mg_ofi *ofi, mg_send_queue *sq, uint64_t now);
/* Whether an entry that this count releases has not been seen to finish. */
bool mg_chain_is_due(const mg_chain *chain, uint64_t count);
/* Fails the queue if an entry has failed, and returns whether one has. */
bool mg_chain_check(mg_ofi *ofi, const mg_send_queue *sq);

/* The stream will ring no more. An entry cannot be cancelled, so those that are left are fired.
 * That harms no peer: they write what it has already, under a flag or stamp of an earlier round.
 * Returns whether all have finished. */
bool mg_chain_drain(mg_ofi *ofi, mg_send_queue *sq);

#endif
