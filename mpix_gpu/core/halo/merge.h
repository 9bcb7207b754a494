/* The tables by which a scatter's merge reduces its inbox into the owned cells. */
#pragma once

#include "core/context/context.h"
#include "core/halo/pattern.h"

typedef struct mg_merger {
    mg_table *table; /* null if no cell is owned for a neighbour */
    mg_launch_head head;
    char *inbox; /* the pattern says what lies where */
} mg_merger;

int mg_merger_create(mg_context *context, const mg_halo_pattern *pattern, mg_merger *merger);
