/* The MPI collectives of set-up. They wait with mg_pause, since an MPI's own spinning takes whole
 * time slices when there are more ranks than cores. */
#ifndef MG_UTIL_BOOTSTRAP_H
#define MG_UTIL_BOOTSTRAP_H

#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"

typedef struct mg_bootstrap {
    MPI_Comm comm;
    /* May be null. It pauses in the place of mg_pause, and its error ends the wait. MPI cannot take
     * a collective back, so the company is then of no more use. */
    int (*pause)(void *context, uint32_t polls);
    void *context;
    int given_up; /* that error */
} mg_bootstrap;

/* Between MPI_Init and MPI_Finalize. */
bool mg_world_is_running(void);

/* The pause must not end this one. */
int mg_bootstrap_duplicate(mg_bootstrap *bootstrap, MPI_Comm *copy);
int mg_bootstrap_allgather(mg_bootstrap *bootstrap, const void *mine, int bytes, void *all);
/* Sends each rank its own `bytes` of `out`. */
int mg_bootstrap_alltoall(mg_bootstrap *bootstrap, const void *out, int bytes, void *in);
int mg_bootstrap_min(mg_bootstrap *bootstrap, int *value);
int mg_bootstrap_first_error(mg_bootstrap *bootstrap, int status);

/* Gives every rank the error and message of the first rank that has one. A rank that has an error
 * of its own keeps it. */
static inline int mg_bootstrap_agree(mg_bootstrap *bootstrap, int status)
{
    const int first = mg_bootstrap_first_error(bootstrap, status);
    return status != MPI_SUCCESS ? status : first;
}

#endif
