/* The MPI collectives of set-up. They wait with mg_pause, since an MPI's own spinning takes whole
 * time slices when there are more ranks than cores. */
#ifndef MG_UTIL_TOGETHER_H
#define MG_UTIL_TOGETHER_H

#include "util/error.h"

int mg_together_duplicate(MPI_Comm comm, MPI_Comm *copy);
int mg_together_gather(MPI_Comm comm, const void *mine, int bytes, void *all);
int mg_together_first_error(MPI_Comm comm, int status);

/* Gives every rank the error and message of the first rank that has one. A rank that has an error
 * of its own keeps it. */
static inline int mg_together_agree(MPI_Comm comm, int status)
{
    const int first = mg_together_first_error(comm, status);
    return status != MPI_SUCCESS ? status : first;
}

#endif
