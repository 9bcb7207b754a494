/* The arithmetic that predefined datatypes and operations stand for. */
#ifndef MG_CORE_DATATYPE_NUMBER_H
#define MG_CORE_DATATYPE_NUMBER_H

#include "kernel/abi/abi.h"
#include "util/error.h"

/* Opaque if MPI does no sums with this predefined type. */
mg_number mg_number_of(MPI_Datatype type, int combiner);
/* MPI_ERR_OP unless the operation is MPI_SUM, MPI_MIN, MPI_MAX or MPI_REPLACE, and suits. */
int mg_reduction_of(MPI_Op op, mg_number number, bool on_gpu, enum mg_reduction *reduction);

#endif
