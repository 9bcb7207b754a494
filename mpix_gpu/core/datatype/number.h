/* Maps predefined datatypes to number types, and a halo scatter's MPI_Op to a reduction. */
#pragma once

#include "kernel/abi/abi.h"
#include "util/error.h"

/* The result is MG_OPAQUE if MPI_SUM is not defined for this predefined type. */
mg_number mg_number_of(MPI_Datatype type, int combiner);
/* MPI_ERR_OP unless `op` is MPI_SUM, MPI_MIN, MPI_MAX or MPI_REPLACE, and suits the number. */
int mg_reduction_of(MPI_Op op, mg_number number, bool on_gpu, enum mg_reduction *reduction);
