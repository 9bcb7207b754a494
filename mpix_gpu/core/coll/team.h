/* The launch of a collective among the ranks of this node. */
#ifndef MG_CORE_COLL_TEAM_H
#define MG_CORE_COLL_TEAM_H

#include "core/coll/collective.h"

/* What all of a queue's launches have in common. */
int mg_team_init(mg_queue *queue);

/* Who has what for whom. The members are known by their places on the node. */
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

#endif
