/* A table of items that wait for a match. It finds the oldest item with a given peer and tag in
 * constant time. A zeroed mg_tag_table is empty. */
#pragma once

#include "util/map.h"

typedef struct mg_tag_node {
    void *owner;
    int peer, tag;                       /* the peer is at least -1 */
    uint64_t age;                        /* a lower value is older */
    struct mg_tag_node *older, *younger; /* a circular list of those with this peer and tag */
} mg_tag_node;

typedef struct mg_tag_table {
    mg_map oldest;
} mg_tag_table;

/* The caller has set all of the node's fields but `older` and `younger`. */
int mg_tag_table_add(mg_tag_table *table, mg_tag_node *tag_node);
/* Does nothing if the node is not in the table. */
void mg_tag_table_remove(mg_tag_table *table, mg_tag_node *tag_node);
/* These iterate from the oldest node, and return null at the end. They take no wildcards. */
mg_tag_node *mg_tag_table_first(const mg_tag_table *table, int peer, int tag);
mg_tag_node *mg_tag_table_next(const mg_tag_node *tag_node);
void mg_tag_table_destroy(mg_tag_table *table);
