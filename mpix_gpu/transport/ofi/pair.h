/* Implements the operations of transport.h on persistent pairs. Each side has one send queue. */
#ifndef MG_TRANSPORT_OFI_PAIR_H
#define MG_TRANSPORT_OFI_PAIR_H

#include "transport/ofi/send_queue.h"

int mg_net_pair_open(mg_send_queues *queues, mg_ofi_peer *peer, mg_step *step, mg_net_address *name,
                     mg_net_pair **pair);
void mg_net_pair_join(mg_net *net, mg_net_pair *self, const mg_net_address *theirs);
void mg_net_pair_plan(mg_net *net, mg_net_pair *self, bool captured);
bool mg_net_pair_finish(mg_net *net, mg_net_pair *self);
void mg_net_pair_close(mg_net *net, mg_net_pair *self);

#endif
