/* Implements the operations of transport.h on persistent pairs. Each side has a send queue, unless
 * it is a receiver that needs to send no credits. */
#pragma once

#include "transport/ofi/send_queue.h"

int mg_net_pair_open(mg_send_queues *queues, mg_ofi_peer *peer, mg_pool *slices, mg_step *step,
                     mg_side *mine, const mg_side *sender, mg_pair_end **end);
int mg_net_pair_join(mg_pair_end *end, mg_step *step, const mg_side *theirs);
void mg_net_pair_expect(mg_pair_end *end, const mg_step *step, bool captured);
bool mg_net_pair_finish(mg_pair_end *end);
void mg_net_pair_close(mg_pair_end *end);
