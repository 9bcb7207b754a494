/* From a datatype to a form, through every constructor of MPI. */
#ifndef MG_CORE_DATATYPE_DECODE_H
#define MG_CORE_DATATYPE_DECODE_H

#include "core/datatype/layout_builder.h"
#include "util/error.h"

enum { MG_MAX_TYPE_DEPTH = 256 };

/* One element. `number` is opaque unless all of it is of one kind. Errors go to `forms`. */
mg_layout_ref mg_type_decode(mg_layout_builder *builder, MPI_Datatype type, mg_number *number);
int64_t mg_type_extent(MPI_Datatype type);

/* The dimension of an array in this order that is `rank`-th from the one that varies fastest. */
static inline int64_t mg_order_dimension(int64_t order, int64_t dimensions, int64_t rank)
{
    return order == MPI_ORDER_FORTRAN ? rank : dimensions - 1 - rank;
}

#endif
