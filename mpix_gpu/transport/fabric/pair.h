/* The network's side of a persistent pair: its bounce buffers or their copies, its terminal, and
 * the feed of its data or its credits. These are the operations of the same names in net.h. */
#ifndef MG_TRANSPORT_FABRIC_PAIR_H
#define MG_TRANSPORT_FABRIC_PAIR_H

#include "transport/net.h"

int mg_far_pair_open(mg_net *net, mg_step *step, mg_far_name *name, mg_far_pair **pair);
void mg_far_pair_join(mg_net *net, mg_far_pair *pair, const mg_far_name *theirs);
void mg_far_pair_plan(mg_net *net, mg_far_pair *pair, bool captured);
bool mg_far_pair_finish(mg_net *net, mg_far_pair *pair);
void mg_far_pair_close(mg_net *net, mg_far_pair *pair);

#endif
