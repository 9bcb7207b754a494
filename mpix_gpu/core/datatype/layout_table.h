/* A finished, reference-counted table of layouts. Any thread may hold or drop it. */
#pragma once

#include <stdatomic.h>

#include "core/datatype/layout_builder.h"

typedef struct mg_layout_table {
    uint64_t *words;
    size_t bytes;
    mg_layout_ref one, many;  /* a datatype's layouts for a count of 1, and of 2 or more */
    atomic_uint holders;      /* references that may still enqueue it */
    atomic_uint weak_holders; /* references that only keep it allocated, plus 1 for `holders` */
} mg_layout_table;

/* Takes the table from the builder, or returns the builder's error. The caller gets a reference. */
int mg_layout_table_create(mg_layout_builder *builder, mg_layout_table **layout_table);
/* The same for a datatype, one element of which is `one`. It destroys the builder. */
int mg_layout_table_of_type(mg_layout_builder *builder, mg_layout_ref one, int64_t extent,
                            mg_layout_table **layout_table);
/* These two accept null. */
mg_layout_table *mg_layout_table_hold(mg_layout_table *layout_table);
void mg_layout_table_drop(mg_layout_table *layout_table);
void mg_layout_table_hold_weakly(mg_layout_table *layout_table);
void mg_layout_table_drop_weakly(mg_layout_table *layout_table);
