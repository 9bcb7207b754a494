/* Wait records: what a kernel or the host is waiting for. */
#pragma once

#include "kernel/abi/coll_kinds.h"

typedef struct mg_phrase {
    char text[96];
} mg_phrase;

/* Whether it is of the pairs that a persistent collective has to itself. */
static inline bool mg_is_init_tag(int32_t tag)
{
    return tag <= MG_INIT_TAG && tag > MG_COLLECTIVE_TAG;
}

mg_wait_record mg_wait_record_read(const mg_wait_record *shared);
/* Whether the stream or the host has given up. */
bool mg_report_has_failure(const mg_report *report);

static inline bool mg_wait_record_is_direct(const mg_wait_record *record)
{
    return record->route == MG_ROUTE_DIRECT;
}

static inline bool mg_wait_record_is_match(const mg_wait_record *record)
{
    return !mg_wait_record_is_direct(record) && !record->number &&
           (int32_t)record->tag > MG_COLLECTIVE_TAG;
}

/* Either for a direct message of a collective, or in a node collective. */
static inline bool mg_wait_record_is_collective(const mg_wait_record *record)
{
    return (int32_t)record->tag <= MG_COLLECTIVE_TAG;
}

static inline bool mg_wait_record_is_of_team(const mg_wait_record *record)
{
    return record->team_call;
}

/* Whether two records are of the same wait. */
bool mg_wait_record_is_same(const mg_wait_record *one, const mg_wait_record *other);

/* Such as "a persistent receive from rank 1 with tag 7". */
mg_phrase mg_phrase_request(bool persistent, bool receives, int peer, int tag);
mg_phrase mg_phrase_wait_record(const mg_wait_record *record);
