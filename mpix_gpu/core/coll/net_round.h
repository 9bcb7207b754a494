/* Carries a round's messages between nodes on persistent pairs, which the NIC can run by itself.
 *
 * A queue keeps a pair for each peer, direction and class of size that its collectives have used.
 * Both ends work out the class from the length, and the stream can use a pair before its match. So
 * the host waits for no peer, and ranks need not agree on which of their calls are in graphs. */
#pragma once

#include "core/coll/call.h"

/* Messages with the same peer and direction go in their order. */
int mg_net_round_run(const mg_collective *call, int count, const mg_message_spec specs[]);
/* The pairs themselves end with the matcher. */
void mg_net_rounds_destroy(mg_colls *colls);
