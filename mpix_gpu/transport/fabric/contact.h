/* The far ranks that this one knows, and how each stands. */
#ifndef MG_TRANSPORT_FABRIC_CONTACT_H
#define MG_TRANSPORT_FABRIC_CONTACT_H

#include "transport/fabric/fabric.h"

/* Any thread. Makes it if there is none. */
int mg_contact_find(mg_fabric *fabric, int rank, mg_contact **contact);
void mg_contacts_destroy(mg_fabric *fabric);

/* These two are under the setup lock. The first counts it among `max_peers`; the second tells the
 * stream if it has failed. */
int mg_contact_admit(mg_fabric *fabric, mg_contact *contact);
int mg_contact_mark(mg_fabric *fabric, const mg_contact *contact);
/* Its word among the failures, for pairs. */
uint16_t mg_contact_failure_word(const mg_fabric *fabric, const mg_contact *contact);

/* For the progress thread: sends this rank's standing, the rumours and the heartbeats. */
void mg_contacts_tell(mg_fabric *fabric, uint64_t now);
/* Any thread. */
void mg_contacts_spread(mg_fabric *fabric, int rank, unsigned standing);

#endif
