/* The tables by which a scatter's merge reduces its inbox into the owned cells. */
#pragma once

#include "core/context/context.h"
#include "core/halo/pattern.h"

typedef struct mg_merger {
    mg_table *table; /* null if no cell is owned for a neighbour */
    mg_launch_head head;
    char *inbox; /* the links' messages, one after the other */
} mg_merger;

/* `layout_table` has the pattern's layouts. */
int mg_merger_create(mg_context *context, const mg_halo_pattern *pattern,
                     const mg_layout_table *layout_table, mg_merger *merger);
