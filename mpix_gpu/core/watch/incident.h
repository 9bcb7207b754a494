/* What an operation is waiting for, as the stream tells it and in words. */
#ifndef MG_CORE_WATCH_INCIDENT_H
#define MG_CORE_WATCH_INCIDENT_H

#include "core/collective/kinds.h"

typedef struct mg_phrase {
    char text[96];
} mg_phrase;

mg_incident mg_incident_read(const mg_incident *shared);
/* Whether the stream or the host has given up. */
bool mg_report_has_failure(const mg_report *report);

static inline bool mg_incident_is_direct(const mg_incident *incident)
{
    return incident->route == MG_ROUTE_RING;
}

static inline bool mg_incident_is_match(const mg_incident *incident)
{
    return !mg_incident_is_direct(incident) && !incident->number &&
           (int32_t)incident->tag > MG_COLLECTIVE_TAG;
}

/* It may be direct too. If not, it is a team's, and its capacity is the call's ordinal. */
static inline bool mg_incident_is_collective(const mg_incident *incident)
{
    return (int32_t)incident->tag <= MG_COLLECTIVE_TAG;
}

static inline bool mg_incident_is_of_team(const mg_incident *incident)
{
    return mg_incident_is_collective(incident) && !mg_incident_is_direct(incident);
}

/* Whether two are of the same wait. */
bool mg_incident_is_same(const mg_incident *one, const mg_incident *other);

/* Such as "a persistent receive from rank 1 with tag 7". */
mg_phrase mg_phrase_request(bool persistent, bool receives, int peer, int tag);
mg_phrase mg_phrase_incident(const mg_incident *incident);

#endif
