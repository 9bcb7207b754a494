/* A feed's life in its queue, and the memory that feeds work on. Under the setup lock. */
#ifndef MG_TRANSPORT_OFI_SEND_QUEUE_H
#define MG_TRANSPORT_OFI_SEND_QUEUE_H

#include "transport/ofi/ofi.h"

/* The board, and the first memory for data: on the GPU if the NIC can reach that. */
int mg_send_queues_open_memory(mg_ofi *ofi, const mg_settings *settings);
void mg_send_queues_close_memory(mg_ofi *ofi);

/* What a peer needs to write to a piece, and to the words of the board from `signal` on. */
mg_net_address mg_send_queues_address(const mg_ofi *ofi, const mg_piece *piece, const void *signal);
/* Says where the feed's writes come from. */
void mg_send_queue_set_source(mg_send_queue *sq, const mg_piece *piece, uint64_t offset);

/* The feed has its constants. With a `doorbell` to set, its entries are deferred where they can be.
 */
void mg_send_queue_open(mg_ofi *ofi, mg_send_queue *sq, uint64_t **doorbell);
/* It must have finished, or else the network have stopped. Does nothing to one that is not open. */
void mg_send_queue_close(mg_ofi *ofi, mg_send_queue *sq);
/* Under any lock before the issue lock, or none. The stream will ring no more; returns whether all
 * that it has released has left. */
bool mg_send_queue_finish(mg_ofi *ofi, mg_send_queue *sq);

#endif
