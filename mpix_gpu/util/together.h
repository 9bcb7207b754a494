/* The MPI collectives of set-up. They wait with mg_pause, since an MPI's own spinning takes whole
 * time slices when there are more ranks than cores. */
#ifndef MG_UTIL_TOGETHER_H
#define MG_UTIL_TOGETHER_H

#include <stdbool.h>
#include <stdint.h>

#include "util/error.h"

typedef struct mg_company {
    MPI_Comm comm;
    /* May be null. It pauses in the place of mg_pause, and its error ends the wait. MPI cannot take
     * a collective back, so the company is then of no more use. */
    int (*pause)(void *context, uint32_t polls);
    void *context;
    int given_up; /* that error */
} mg_company;

/* Between MPI_Init and MPI_Finalize. */
bool mg_world_is_running(void);

/* The pause must not end this one. */
int mg_together_duplicate(mg_company *company, MPI_Comm *copy);
int mg_together_gather(mg_company *company, const void *mine, int bytes, void *all);
/* Sends each rank its own `bytes` of `out`. */
int mg_together_trade(mg_company *company, const void *out, int bytes, void *in);
int mg_together_least(mg_company *company, int *value);
int mg_together_first_error(mg_company *company, int status);

/* Gives every rank the error and message of the first rank that has one. A rank that has an error
 * of its own keeps it. */
static inline int mg_together_agree(mg_company *company, int status)
{
    const int first = mg_together_first_error(company, status);
    return status != MPI_SUCCESS ? status : first;
}

#endif
