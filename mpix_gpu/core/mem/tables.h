/* Tables: data in device memory that kernels only read, such as layouts and stored plans. A table
 * is written outside stream order, and is given back when the stream has passed its last use. */
#pragma once

#include "backend/pool.h"
#include "core/datatype/layout_table.h"
#include "core/mem/captures.h"

enum { MG_FIRST_TABLES_BYTES = 1 << 20 };

typedef struct mg_table {
    TAILQ_ENTRY(mg_table) link;
    mg_piece piece;
    mg_layout_table *layout_table; /* if it is the copy of a datatype's */
    uint64_t graphs;               /* holds of graphs that read such a copy */
    bool used_outside;             /* of any capture */
    mg_marker last_use;
    struct mg_table *sibling; /* is retired with it */
} mg_table;

typedef struct mg_tables {
    mg_pool pool;
    mg_captures *captures;
    TAILQ_HEAD(mg_table_list, mg_table) live;
    struct mg_table_list retiring;
    mg_map by_layout_table;
    uint64_t layout_bytes, sweep_at;
} mg_tables;

/* The first tables lie at `offset` in the region, so that most programs allocate none. */
int mg_tables_init(mg_tables *tables, mg_captures *captures, const mg_region *region,
                   uint64_t offset);
/* The stream must be idle. */
void mg_tables_destroy(mg_tables *tables);

int mg_table_create(mg_tables *tables, uint64_t bytes, mg_table **table);
/* Whole words, from the start, before the table's first use. */
int mg_table_write(mg_tables *tables, const mg_table *table, const void *data, uint64_t bytes);
/* For one that no enqueued work uses. */
void mg_table_discard(mg_tables *tables, mg_table *table);
/* Its last use must be enqueued. Does nothing to null. Not during a capture. */
int mg_table_retire(mg_tables *tables, mg_table *table);
/* Gives back those whose last use has passed. */
int mg_tables_reclaim(mg_tables *tables);
/* The layout's copy, which lasts while the layout has a holder, or a graph reads it. A persistent
 * request `outlasts_call`: it may be made in a capture and started outside. */
int mg_table_of_layout(mg_tables *tables, mg_layout_table *layout_table, bool outlasts_call,
                       const char **address);
