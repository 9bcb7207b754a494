/* What a reduction's operation does with its datatype. */
#ifndef MG_CORE_DATATYPE_ARITHMETIC_H
#define MG_CORE_DATATYPE_ARITHMETIC_H

#include "core/datatype/number.h"

bool mg_op_is_user_defined(MPI_Op op);
/* For a predefined type, or a contiguous run of one kind of number. `element_bytes` is the least
 * that can be reduced by itself. MPI_ERR_TYPE, MPI_ERR_OP. */
int mg_arithmetic_of(MPI_Op op, MPI_Datatype type, bool on_gpu, mg_arithmetic *how,
                     uint64_t *element_bytes);

#endif
