/* A finished table of shapes, shared by all that use it. Any thread may hold or drop it. */
#ifndef MG_CORE_TYPES_LAYOUT_H
#define MG_CORE_TYPES_LAYOUT_H

#include <stdatomic.h>

#include "core/types/form.h"

typedef struct mg_layout {
    uint64_t *words;
    size_t bytes;
    mg_form one, many;    /* of a datatype: one element, and the first two of several */
    atomic_uint holders;  /* that may still enqueue it */
    atomic_uint watchers; /* that only keep it from being freed, and one for all the holders */
} mg_layout;

/* Takes the table out of `forms`, or returns their error. The caller is its first holder. */
int mg_layout_create(mg_forms *forms, mg_layout **layout);
/* These two take null too. */
mg_layout *mg_layout_hold(mg_layout *layout);
void mg_layout_drop(mg_layout *layout);
void mg_layout_watch(mg_layout *layout);
void mg_layout_unwatch(mg_layout *layout);

#endif
