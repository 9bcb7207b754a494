/* From a datatype to a form, through every constructor of MPI. */
#ifndef MG_CORE_TYPES_DECODE_H
#define MG_CORE_TYPES_DECODE_H

#include "core/types/form.h"
#include "util/error.h"

enum { MG_MAX_TYPE_DEPTH = 256 };

/* One element. `number` is opaque unless all of it is of one kind. Errors go to `forms`. */
mg_form mg_type_decode(mg_forms *forms, MPI_Datatype type, mg_number *number);
int64_t mg_type_extent(MPI_Datatype type);

#endif
