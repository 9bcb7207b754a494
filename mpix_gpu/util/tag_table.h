/* Things that wait for a match, found by peer and tag in constant time, the oldest first. All zero
 * is an empty roster. */
#ifndef MG_UTIL_TAG_TABLE_H
#define MG_UTIL_TAG_TABLE_H

#include "util/map.h"

typedef struct mg_tag_node {
    void *owner;
    int peer, tag;                       /* the peer is from -1 on */
    uint64_t age;                        /* the lower is the older */
    struct mg_tag_node *older, *younger; /* in a circle, with those of the same peer and tag */
} mg_tag_node;

typedef struct mg_tag_table {
    mg_map oldest;
} mg_tag_table;

/* The caller has set all but the circle. */
int mg_tag_table_add(mg_tag_table *table, mg_tag_node *tag_node);
/* Does nothing unless it is listed. */
void mg_tag_table_remove(mg_tag_table *table, mg_tag_node *tag_node);
/* These know no wildcards, and return null at the end. */
mg_tag_node *mg_tag_table_first(const mg_tag_table *table, int peer, int tag);
mg_tag_node *mg_tag_table_next(const mg_tag_node *tag_node);
void mg_tag_table_destroy(mg_tag_table *table);

#endif
