/* Turns a reduction's MPI_Op and datatype into the arithmetic that the kernels run. */
#pragma once

#include "core/datatype/number.h"

bool mg_op_is_user_defined(MPI_Op op);
/* The type must be predefined, or a contiguous run of one kind of number. `element_bytes` is the
 * smallest unit that can be reduced by itself. Errors: MPI_ERR_TYPE, MPI_ERR_OP. */
int mg_arithmetic_of(MPI_Op op, MPI_Datatype type, bool on_gpu, mg_arithmetic *how,
                     uint64_t *element_bytes);
