/* From a buffer, a count and a datatype to the bytes that they name. */
#ifndef MG_CORE_DATATYPE_H
#define MG_CORE_DATATYPE_H

#include <stdint.h>

#include "util/error.h"

typedef struct mg_span {
    char *start;
    uint64_t bytes;
} mg_span;

/* Only data that lies in one run of memory, in the order in which MPI would send it. */
int mg_datatype_span(const void *buffer, MPI_Count count, MPI_Datatype type, mg_span *span);

#endif
