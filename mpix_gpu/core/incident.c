#include "core/incident.h"

#include <stdio.h>
#include <string.h>

mg_incident mg_incident_read(const mg_incident *shared)
{
    mg_incident copy;
    for (size_t i = 0; i < sizeof copy / sizeof(uint64_t); i++)
        ((uint64_t *)&copy)[i] = __atomic_load_n((const uint64_t *)shared + i, __ATOMIC_RELAXED);
    return copy;
}

bool mg_report_has_failure(const mg_report *report)
{
    return __atomic_load_n(&report->failures, __ATOMIC_ACQUIRE) ||
           __atomic_load_n(&report->abort, __ATOMIC_ACQUIRE);
}

mg_phrase mg_phrase_request(bool persistent, bool receives, int peer, int tag)
{
    char rank_text[24] = "any rank", tag_text[24] = "any tag";
    if (peer != MG_ANY)
        snprintf(rank_text, sizeof rank_text, "rank %d", peer);
    if (tag != MG_ANY)
        snprintf(tag_text, sizeof tag_text, "tag %d", tag);
    mg_phrase phrase;
    if (tag <= MG_HALO_TAG)
        snprintf(phrase.text, sizeof phrase.text, "a halo's %s %s",
                 receives ? "receive from" : "send to", rank_text);
    else
        snprintf(phrase.text, sizeof phrase.text, "a %s%s %s with %s",
                 persistent ? "persistent " : "", receives ? "receive from" : "send to", rank_text,
                 tag_text);
    return phrase;
}

static const char *cause_of(const mg_incident *incident)
{
    if (incident->peer_failed)
        return "the queue has failed on that rank, by a timeout or a dead peer";
    if (incident->route != MG_ROUTE_RING)
        return "the peer's stream has not reached its start";
    if (incident->role != MG_RECV)
        return "the peer's stream is not waiting in this queue, or has no receive that matches";
    if (incident->length)
        return "it has matched, but the sender's stream is not waiting in this queue";
    if (incident->store_full)
        return "the store of unmatched messages is full, so later ones cannot match";
    return "no message that matches has come";
}

mg_phrase mg_phrase_incident(const mg_incident *shared)
{
    const mg_incident incident = mg_incident_read(shared);
    const bool persistent = incident.route != MG_ROUTE_RING, receives = incident.role == MG_RECV;
    mg_phrase phrase =
        mg_phrase_request(persistent, receives, (int)incident.peer, (int)incident.tag);
    const char *cause = cause_of(&incident);
    const size_t used = strlen(phrase.text);
    snprintf(phrase.text + used, sizeof phrase.text - used, " (%s)", cause);
    return phrase;
}
