/* Handles with which the program's kernels start and wait (kernel/abi/device_request.h). */
#ifndef MG_CORE_PLAN_DEVICE_REQUEST_H
#define MG_CORE_PLAN_DEVICE_REQUEST_H

#include "core/halo/halo.h"
#include "core/p2p/request.h"

/* A request has one, which ends with it. */
int mg_device_request_of_request(mg_request *request, void **device_request);
/* Each call makes another, and all end with the halo. `op` is a scatter's. */
int mg_device_request_of_halo(mg_halo *halo, enum mg_flow flow, void *const fields[], MPI_Op op,
                              void **device_request);

#endif
