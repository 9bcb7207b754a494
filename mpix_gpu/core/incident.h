/* Puts into words what an operation is waiting for. */
#ifndef MG_CORE_INCIDENT_H
#define MG_CORE_INCIDENT_H

#include "device/protocol/layout.h"

typedef struct mg_phrase {
    char text[320];
} mg_phrase;

mg_incident mg_incident_read(const mg_incident *shared);
/* Whether the stream or the host has given up. */
bool mg_report_has_failure(const mg_report *report);

/* Such as "a persistent receive from rank 1 with tag 7". */
mg_phrase mg_phrase_request(bool persistent, bool receives, int peer, int tag);
/* The request, and why it may be waiting. */
mg_phrase mg_phrase_incident(const mg_incident *shared);

#endif
