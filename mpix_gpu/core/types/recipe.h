/* How a datatype was made, as MPI tells it, in one form for the ordinary and the large-count
 * constructors. */
#ifndef MG_CORE_TYPES_RECIPE_H
#define MG_CORE_TYPES_RECIPE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "util/error.h"

typedef struct mg_recipe {
    int combiner;
    int64_t *numbers; /* the arguments but the types, in their order; null for a predefined type */
    MPI_Datatype *types;
    size_t type_count;
} mg_recipe;

bool mg_type_is_predefined(MPI_Datatype type);
/* mg_recipe_destroy must follow, whatever the result. */
int mg_recipe_read(MPI_Datatype type, mg_recipe *recipe);
void mg_recipe_destroy(mg_recipe *recipe);

#endif
