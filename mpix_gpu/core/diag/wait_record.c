/* Reads wait records, and words them for reports. */
#include "core/diag/wait_record.h"

#include <stdio.h>

mg_wait_record mg_wait_record_read(const mg_wait_record *shared)
{
    mg_wait_record copy;
    for (size_t i = 0; i < sizeof copy / sizeof(uint64_t); i++)
        ((uint64_t *)&copy)[i] = __atomic_load_n((const uint64_t *)shared + i, __ATOMIC_RELAXED);
    return copy;
}

bool mg_report_has_failure(const mg_report *report)
{
    return __atomic_load_n(&report->fault, __ATOMIC_ACQUIRE) ||
           __atomic_load_n(&report->abort, __ATOMIC_ACQUIRE);
}

bool mg_wait_record_is_same(const mg_wait_record *one, const mg_wait_record *other)
{
    return one->peer == other->peer && one->tag == other->tag && one->role == other->role &&
           one->number == other->number && one->slices == other->slices;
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
    else if (mg_is_init_tag(tag))
        snprintf(phrase.text, sizeof phrase.text, "%s_init's %s %s",
                 mg_pattern_of((uint32_t)(MG_INIT_TAG - tag))->name,
                 receives ? "receive from" : "send to", rank_text);
    else if (tag <= MG_HALO_TAG)
        snprintf(phrase.text, sizeof phrase.text, "a halo's %s %s",
                 receives ? "receive from" : "send to", rank_text);
    else
        snprintf(phrase.text, sizeof phrase.text, "a %s%s %s with %s",
                 persistent ? "persistent " : "", receives ? "receive from" : "send to", rank_text,
                 tag_text);
    return phrase;
}

mg_phrase mg_phrase_wait_record(const mg_wait_record *record)
{
    return mg_phrase_request(!mg_wait_record_is_direct(record), record->role == MG_RECV,
                             (int)record->peer, (int)record->tag);
}
