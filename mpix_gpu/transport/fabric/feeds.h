/* A feed's life in its queue, and the memory that feeds work on. Under the setup lock. */
#ifndef MG_TRANSPORT_FABRIC_FEEDS_H
#define MG_TRANSPORT_FABRIC_FEEDS_H

#include "transport/fabric/fabric.h"

/* The board, and the first memory for data: on the GPU if the NIC can reach that. */
int mg_feeds_open_memory(mg_fabric *fabric, const mg_settings *settings);
void mg_feeds_close_memory(mg_fabric *fabric);

/* What a peer needs to write to a piece, and to the words of the board from `signal` on. */
mg_far_name mg_feeds_name(const mg_fabric *fabric, const mg_piece *piece, const void *signal);
/* Says where the feed's writes come from. */
void mg_feed_draw_from(mg_feed *feed, const mg_piece *piece, uint64_t offset);

/* The feed has its constants. With a `doorbell` to set, its entries are deferred where they can be.
 */
void mg_feed_open(mg_fabric *fabric, mg_feed *feed, uint64_t **doorbell);
/* It must have finished, or else the network have stopped. Does nothing to one that is not open. */
void mg_feed_close(mg_fabric *fabric, mg_feed *feed);
/* Under any lock before the issue lock, or none. The stream will ring no more; returns whether all
 * that it has released has left. */
bool mg_feed_finish(mg_fabric *fabric, mg_feed *feed);

#endif
