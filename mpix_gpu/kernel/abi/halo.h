/* What the merge at the end of a halo's scatter reads. */
#pragma once

#include "kernel/abi/layout.h"
#include "kernel/abi/reduce.h"

/* One ghost cell that has been received. */
typedef struct mg_source {
    uint32_t cell;   /* in the inbox, for the first field */
    uint32_t stride; /* in cells, from one field to the next */
} mg_source;

/* For fields that have the same cells. A target is an owned cell that has ghosts at other ranks. */
typedef struct mg_merge {
    const uint64_t *offsets; /* of the targets, in a field */
    const uint32_t *ends;    /* of each target's sources, after the start of the first's */
    const mg_source *sources;
    const char *inbox;
    mg_divisor targets;
    mg_divisor numbers; /* in a cell */
    uint32_t first_field, fields;
    mg_number number;
} mg_merge;
