/* How a queue's network is doing: what has failed, and what `get_info` says of it. These are the
 * operations of the same names in transport.h. */
#ifndef MG_TRANSPORT_OFI_STATUS_H
#define MG_TRANSPORT_OFI_STATUS_H

#include "transport/transport.h"

void mg_ofi_announce(mg_net *net, enum mg_peer_state state);
int mg_ofi_find_lost(mg_net *net, int rank);
bool mg_ofi_is_broken(mg_net *net);
int mg_ofi_check(mg_net *net);
void mg_ofi_describe(mg_net *net, int rank, MPI_Info info);

#endif
