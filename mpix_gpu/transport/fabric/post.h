/* Letters between the threads of far ranks, as libfabric's messages. */
#ifndef MG_TRANSPORT_FABRIC_POST_H
#define MG_TRANSPORT_FABRIC_POST_H

#include "transport/fabric/fabric.h"

void mg_post_init(mg_fabric *fabric);
/* Any thread. */
int mg_post_send(mg_fabric *fabric, mg_contact *contact, const mg_letter *letter);
/* The next of those that the progress thread cannot deal with itself. */
bool mg_post_receive(mg_fabric *fabric, enum mg_line line, mg_letter *letter);
/* For the progress thread. Returns whether any letter has moved. */
bool mg_post_advance(mg_fabric *fabric);

void mg_letters_destroy(struct mg_letters *letters);

#endif
