/* The differences between the releases of MPICH from 4.0 to 5.0. */
#ifndef MG_MPICH_VERSIONS_H
#define MG_MPICH_VERSIONS_H

#include "mpiimpl.h"

/* From 5.0 on, a request holds an internal handle instead of a predefined datatype. */
static inline MPI_Datatype mg_mpich_public_type(MPI_Datatype type)
{
#ifdef MPIR_DATATYPE_GET_ORIG_BUILTIN
    if (HANDLE_IS_BUILTIN(type))
        return MPIR_DATATYPE_GET_ORIG_BUILTIN(type);
#endif
    return type;
}

#endif
