/* Carries out an RMA operation on a window in the pool, with no help from the target. */
#ifndef MG_MPICH_RMA_ACCESS_H
#define MG_MPICH_RMA_ACCESS_H

#include "mpich/rma/windows.h"

typedef struct mg_buffer {
    const void *start;
    MPI_Count count;
    MPI_Datatype type;
} mg_buffer;

/* An operation whose arguments have been checked. A buffer that it does not have is null. */
typedef struct mg_access {
    int rank;
    MPI_Aint displacement;
    MPI_Count count;
    MPI_Datatype type;
    const mg_buffer *source, *result;
    MPI_Op op; /* 0 unless the operation is atomic */
    const mg_buffer *expected;
} mg_access;

/* Returns an error class. */
int mg_access_run(mg_pooled *window, const mg_access *access);

#endif
