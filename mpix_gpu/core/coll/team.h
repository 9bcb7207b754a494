/* Node collectives: one launch for a collective among the ranks of this node, which are its team.
 */
#pragma once

#include "core/coll/call.h"

/* Sets the part of the argument that is the same in all of a queue's node collectives. */
int mg_team_init(mg_team *team, mg_context *context);

/* Which members send and receive. A member is known by its index among the local ranks. */
typedef struct mg_team_args {
    int sender, receiver; /* the only one, or MG_ANY */
    bool spreads, gathers, keeps_own, reduces;
    uint64_t piece;
    mg_span in, out; /* empty where this member has none */
    /* `in` is `out`, from `in_offset` on. Of a reduction, `out` is the start of `in`. */
    bool in_place;
    uint64_t in_offset;
} mg_team_args;

int mg_team_enqueue(const mg_collective *call, const mg_team_args *args);
