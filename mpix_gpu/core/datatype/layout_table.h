/* A finished table of shapes, shared by all that use it. Any thread may hold or drop it. */
#ifndef MG_CORE_DATATYPE_LAYOUT_TABLE_H
#define MG_CORE_DATATYPE_LAYOUT_TABLE_H

#include <stdatomic.h>

#include "core/datatype/layout_builder.h"

typedef struct mg_layout_table {
    uint64_t *words;
    size_t bytes;
    mg_layout_ref one, many;  /* of a datatype: one element, and the first two of several */
    atomic_uint holders;      /* that may still enqueue it */
    atomic_uint weak_holders; /* that only keep it from being freed, and one for all the holders */
} mg_layout_table;

/* Takes the table out of `forms`, or returns their error. The caller is its first holder. */
int mg_layout_table_create(mg_layout_builder *builder, mg_layout_table **layout_table);
/* These two take null too. */
mg_layout_table *mg_layout_table_hold(mg_layout_table *layout_table);
void mg_layout_table_drop(mg_layout_table *layout_table);
void mg_layout_table_hold_weakly(mg_layout_table *layout_table);
void mg_layout_table_drop_weakly(mg_layout_table *layout_table);

#endif
