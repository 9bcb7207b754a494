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

mg_phrase mg_phrase_request(bool persistent, bool receives, int peer, int tag)
{
    char rank_text[24] = "any rank", tag_text[24] = "any tag";
    if (peer != MG_ANY)
        snprintf(rank_text, sizeof rank_text, "rank %d", peer);
    if (tag != MG_ANY)
        snprintf(tag_text, sizeof tag_text, "tag %d", tag);
    mg_phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "a %s%s %s with %s", persistent ? "persistent " : "",
             receives ? "receive from" : "send to", rank_text, tag_text);
    return phrase;
}

mg_phrase mg_phrase_incident(const mg_incident *shared)
{
    const mg_incident incident = mg_incident_read(shared);
    const bool persistent = incident.route != MG_ROUTE_RING, receives = incident.role == MG_RECV;
    mg_phrase phrase =
        mg_phrase_request(persistent, receives, (int)incident.peer, (int)incident.tag);
    const char *cause = persistent  ? "the peer's stream has not reached its start"
                        : !receives ? "the peer's stream is not waiting in this queue, or has no "
                                      "receive that matches"
                        : incident.length
                            ? "it has matched, but the sender's stream is not waiting "
                              "in this queue"
                        : incident.store_full
                            ? "the store of unmatched messages is full, so later ones cannot match"
                            : "no message that matches has come";
    const size_t used = strlen(phrase.text);
    snprintf(phrase.text + used, sizeof phrase.text - used, " (%s)", cause);
    return phrase;
}
