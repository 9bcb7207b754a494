/* The network's side of a persistent pair: its bounce buffers or their copies, its terminal, and
 * the feed of its data or its credits. These are the operations of the same names in transport.h.
 */
#ifndef MG_TRANSPORT_OFI_PAIR_H
#define MG_TRANSPORT_OFI_PAIR_H

#include "transport/transport.h"

int mg_net_pair_open(mg_net *net, mg_step *step, mg_net_address *name, mg_net_pair **pair);
void mg_net_pair_join(mg_net *net, mg_net_pair *pair, const mg_net_address *theirs);
void mg_net_pair_plan(mg_net *net, mg_net_pair *pair, bool captured);
bool mg_net_pair_finish(mg_net *net, mg_net_pair *pair);
void mg_net_pair_close(mg_net *net, mg_net_pair *pair);

#endif
