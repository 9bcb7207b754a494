/* Flattens a datatype, made by any of MPI's constructors, into a layout. */
#pragma once

#include "core/datatype/layout_builder.h"
#include "util/error.h"

enum { MG_MAX_TYPE_DEPTH = 256 };

/* Flattens one element. `number` is opaque if it mixes kinds. Errors go to `builder->status`. */
mg_layout_ref mg_type_decode(mg_layout_builder *builder, MPI_Datatype type, mg_number *number);
int64_t mg_type_extent(MPI_Datatype type);

/* Returns the dimension that varies `rank`-th fastest in an array of this order. */
static inline int64_t mg_order_dimension(int64_t order, int64_t dimensions, int64_t rank)
{
    return order == MPI_ORDER_FORTRAN ? rank : dimensions - 1 - rank;
}
