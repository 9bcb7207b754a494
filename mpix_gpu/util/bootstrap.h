/* The MPI collectives that set-up uses.
 * They wait with mg_pause, since MPI's own spinning wastes time slices if ranks outnumber cores. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"

typedef struct mg_bootstrap {
    MPI_Comm comm;
    /* If set, this is called instead of mg_pause, and an error from it ends the wait. MPI cannot
     * cancel a collective, so every later call on the bootstrap then returns that error. */
    int (*pause)(void *context, uint32_t polls);
    void *context;
    int given_up; /* the error that ended a wait */
} mg_bootstrap;

/* True between MPI_Init and MPI_Finalize. */
bool mg_world_is_running(void);

/* These calls block. `pause` must not return an error during mg_bootstrap_duplicate. */
int mg_bootstrap_duplicate(mg_bootstrap *bootstrap, MPI_Comm *copy);
int mg_bootstrap_allgather(mg_bootstrap *bootstrap, const void *mine, int bytes, void *all);
int mg_bootstrap_alltoall(mg_bootstrap *bootstrap, const void *out, int bytes, void *in);
/* The words for each rank lie back to back, and are at most INT_MAX in all. */
int mg_bootstrap_alltoallv(mg_bootstrap *bootstrap, const uint64_t out[],
                           const uint64_t out_counts[], uint64_t in[], const uint64_t in_counts[]);
int mg_bootstrap_min_each(mg_bootstrap *bootstrap, int count, int values[]);
int mg_bootstrap_first_error(mg_bootstrap *bootstrap, int status);

static inline int mg_bootstrap_min(mg_bootstrap *bootstrap, int *value)
{
    return mg_bootstrap_min_each(bootstrap, 1, value);
}

/* Collective. Gives every rank the error and message of the lowest rank that has one. A rank that
 * has an error of its own keeps it. */
static inline int mg_bootstrap_agree(mg_bootstrap *bootstrap, int status)
{
    const int first = mg_bootstrap_first_error(bootstrap, status);
    return status != MPI_SUCCESS ? status : first;
}
