/* From a buffer, a count and a datatype to the bytes that they name. */
#ifndef MG_CORE_DATATYPE_DATATYPE_H
#define MG_CORE_DATATYPE_DATATYPE_H

#include "core/datatype/layout_table.h"
#include "util/error.h"

typedef struct mg_span {
    char *start; /* the first byte in MPI's order */
    uint64_t bytes;
    mg_layout_table *layout_table; /* null for a plain run; the datatype holds it */
    mg_layout_ref ref;
    bool derived; /* so even a plain run may be blocks of allocations that lie end to end */
} mg_span;

/* What a halo's fields are arrays of. */
typedef struct mg_cell {
    uint64_t bytes;
    mg_number number;
} mg_cell;

/* A derived type is decoded at its first use, and keeps the result as an attribute. */
int mg_datatype_span(const void *buffer, MPI_Count count, MPI_Datatype type, mg_span *span);
int mg_datatype_cell(MPI_Datatype type, mg_cell *cell);
/* When MPI ends. A later session gives the attribute's key to another. */
void mg_datatype_end(void);

static inline const mg_layout *mg_span_layout(const mg_span *span)
{
    return span->layout_table ? mg_layout_at(span->layout_table->words, span->ref) : NULL;
}

#endif
