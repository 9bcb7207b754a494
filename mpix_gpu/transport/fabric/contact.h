/* The far ranks that this one knows, and how each stands. */
#ifndef MG_TRANSPORT_FABRIC_CONTACT_H
#define MG_TRANSPORT_FABRIC_CONTACT_H

#include "transport/fabric/fabric.h"

/* Any thread. Makes it if there is none. */
int mg_contact_find(mg_fabric *fabric, int rank, mg_contact **contact);
void mg_contacts_destroy(mg_fabric *fabric);

/* Under the admission lock. Counts it among `max_peers`. */
int mg_contact_admit(mg_fabric *fabric, mg_contact *contact);
/* For the progress thread: it has said how it stands. */
void mg_contact_hear(mg_fabric *fabric, mg_contact *contact, unsigned standing);

/* For the progress thread: sends this rank's standing, the rumours and the heartbeats. */
void mg_contacts_tell(mg_fabric *fabric, uint64_t now);
/* Any thread. */
void mg_contacts_spread(mg_fabric *fabric, int rank, unsigned standing);

#endif
