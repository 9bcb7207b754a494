/* Turns a buffer, a count and a datatype into a span: the bytes that they describe. */
#pragma once

#include "core/datatype/layout_table.h"
#include "util/error.h"

enum { MG_FIRST_PAGE_BYTES = 4096 }; /* a smaller offset from MPI_BOTTOM is no address */

typedef struct mg_span {
    char *start; /* the first byte in MPI's order */
    uint64_t bytes;
    mg_layout_table *layout_table; /* null for contiguous data; the datatype holds the reference */
    mg_layout_ref ref;
    bool derived; /* if so, even contiguous data may cross adjacent allocations */
} mg_span;

/* The element type of a halo's fields. */
typedef struct mg_cell {
    uint64_t bytes;
    mg_number number;
} mg_cell;

/* A derived type is flattened at its first use, and the result is cached as its attribute. */
int mg_datatype_span(const void *buffer, MPI_Count count, MPI_Datatype type, mg_span *span);
int mg_datatype_cell(MPI_Datatype type, mg_cell *cell);
/* Frees the attribute's key and the library's types when MPI ends, since a later MPI session would
 * reissue their handles. */
void mg_datatype_end(void);

static inline const mg_layout *mg_span_layout(const mg_span *span)
{
    return span->layout_table ? mg_layout_at(span->layout_table->words, span->ref) : NULL;
}
