/* Things that wait for a match, found by peer and tag in constant time, the oldest first. All zero
 * is an empty roster. */
#ifndef MG_UTIL_ROSTER_H
#define MG_UTIL_ROSTER_H

#include "util/map.h"

typedef struct mg_listing {
    void *owner;
    int peer, tag;                      /* the peer is from -1 on */
    uint64_t age;                       /* the lower is the older */
    struct mg_listing *older, *younger; /* in a circle, with those of the same peer and tag */
} mg_listing;

typedef struct mg_roster {
    mg_map oldest;
} mg_roster;

/* The caller has set all but the circle. */
int mg_roster_add(mg_roster *roster, mg_listing *listing);
/* Does nothing unless it is listed. */
void mg_roster_remove(mg_roster *roster, mg_listing *listing);
/* These know no wildcards, and return null at the end. */
mg_listing *mg_roster_first(const mg_roster *roster, int peer, int tag);
mg_listing *mg_roster_next(const mg_listing *listing);
void mg_roster_destroy(mg_roster *roster);

#endif
