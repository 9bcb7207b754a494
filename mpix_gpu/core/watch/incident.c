#include "core/watch/incident.h"

#include <stdio.h>

mg_incident mg_incident_read(const mg_incident *shared)
{
    mg_incident copy;
    for (size_t i = 0; i < sizeof copy / sizeof(uint64_t); i++)
        ((uint64_t *)&copy)[i] = __atomic_load_n((const uint64_t *)shared + i, __ATOMIC_RELAXED);
    return copy;
}

bool mg_report_has_failure(const mg_report *report)
{
    return __atomic_load_n(&report->fault, __ATOMIC_ACQUIRE) ||
           __atomic_load_n(&report->abort, __ATOMIC_ACQUIRE);
}

bool mg_incident_is_same(const mg_incident *one, const mg_incident *other)
{
    return one->peer == other->peer && one->tag == other->tag && one->role == other->role &&
           one->number == other->number && one->lanes == other->lanes;
}

mg_phrase mg_phrase_request(bool persistent, bool receives, int peer, int tag)
{
    char rank_text[24] = "any rank", tag_text[24] = "any tag";
    if (peer != MG_ANY)
        snprintf(rank_text, sizeof rank_text, "rank %d", peer);
    if (tag != MG_ANY)
        snprintf(tag_text, sizeof tag_text, "tag %d", tag);
    mg_phrase phrase;
    if (tag <= MG_COLLECTIVE_TAG)
        snprintf(phrase.text, sizeof phrase.text, "%s's wait for %s", mg_collective_name(tag),
                 rank_text);
    else if (tag <= MG_HALO_TAG)
        snprintf(phrase.text, sizeof phrase.text, "a halo's %s %s",
                 receives ? "receive from" : "send to", rank_text);
    else
        snprintf(phrase.text, sizeof phrase.text, "a %s%s %s with %s",
                 persistent ? "persistent " : "", receives ? "receive from" : "send to", rank_text,
                 tag_text);
    return phrase;
}

mg_phrase mg_phrase_incident(const mg_incident *incident)
{
    return mg_phrase_request(!mg_incident_is_direct(incident), incident->role == MG_RECV,
                             (int)incident->peer, (int)incident->tag);
}
