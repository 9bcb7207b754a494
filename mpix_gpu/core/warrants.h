/* Handles with which the program's kernels start and wait (device/protocol/warrant.h). */
#ifndef MG_CORE_WARRANTS_H
#define MG_CORE_WARRANTS_H

#include "core/halo/halo.h"
#include "core/request.h"

/* A request has one, which ends with it. */
int mg_warrant_of_request(mg_request *request, void **warrant);
/* Each call makes another, and all end with the halo. `op` is a scatter's. */
int mg_warrant_of_halo(mg_halo *halo, enum mg_flow flow, void *const fields[], MPI_Op op,
                       void **warrant);

#endif
