/* The plan by which a scatter combines its inbox into the owned cells. */
#ifndef MG_CORE_HALO_MERGE_H
#define MG_CORE_HALO_MERGE_H

#include "core/halo/pattern.h"
#include "core/queue/queue.h"

typedef struct mg_merger {
    mg_table *table; /* null if no cell is owned for a neighbour */
    mg_launch_head head;
    char *inbox; /* the links' messages, one after the other */
} mg_merger;

/* `layout` has the outline's forms. */
int mg_merger_create(mg_queue *queue, const mg_halo_pattern *pattern,
                     const mg_layout_table *layout_table, mg_merger *merger);

#endif
