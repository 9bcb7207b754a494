/* Wraps MPI_Type_get_contents, with one result for the ordinary and large-count constructors. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

typedef struct mg_type_contents {
    int combiner;
    int64_t *numbers; /* the other arguments, in the constructor's order; null if predefined */
    MPI_Datatype *types;
    size_t type_count;
} mg_type_contents;

bool mg_type_is_predefined(MPI_Datatype type);
/* mg_type_contents_destroy must follow, whatever the result. */
int mg_type_contents_read(MPI_Datatype type, mg_type_contents *contents);
void mg_type_contents_destroy(mg_type_contents *contents);
