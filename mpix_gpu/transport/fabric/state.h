/* How a queue's network is doing: what has failed, and what `get_info` says of it. These are the
 * operations of the same names in net.h. */
#ifndef MG_TRANSPORT_FABRIC_STATE_H
#define MG_TRANSPORT_FABRIC_STATE_H

#include "transport/net.h"

void mg_state_announce(mg_net *net, enum mg_standing standing);
int mg_state_find_lost(mg_net *net, int rank);
bool mg_state_is_broken(mg_net *net);
int mg_state_check(mg_net *net);
void mg_state_describe(mg_net *net, int rank, MPI_Info info);

#endif
