/* Letters between the threads of far ranks, as libfabric's messages. */
#ifndef MG_TRANSPORT_OFI_CTRL_H
#define MG_TRANSPORT_OFI_CTRL_H

#include "transport/ofi/ofi.h"

void mg_ctrl_init(mg_ofi *ofi);
/* Any thread. */
int mg_ctrl_send(mg_ofi *ofi, mg_ofi_peer *peer, const mg_ctrl_msg *msg);
/* The next of those that the progress thread cannot deal with itself. */
bool mg_ctrl_receive(mg_ofi *ofi, enum mg_ctrl_line line, mg_ctrl_msg *msg);
/* For the progress thread. Returns whether any letter has moved. */
bool mg_ctrl_advance(mg_ofi *ofi);

void mg_ctrl_list_destroy(struct mg_ctrl_list *msgs);

#endif
