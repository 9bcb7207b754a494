/* Loads libfabric when a queue first needs it, so that a job on one node neither needs it installed
 * nor pays for its providers' start-up. Its other calls go through the objects that it returns. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include "util/error.h"

extern struct mg_libfabric {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
    uint32_t version; /* of the loaded library */
} mg_libfabric;

/* Not thread-safe. An empty path means the default. The first library that loads is kept. */
int mg_libfabric_load(const char *path);

/* Turns libfabric's result into an error class, with a message that says what was being done. */
static inline int mg_fi_check(ssize_t result, const char *doing)
{
    if (result == 0)
        return MPI_SUCCESS;
    return MG_FAIL(result == -FI_ENOMEM ? MPI_ERR_NO_MEM : MPI_ERR_OTHER,
                   "libfabric failed while %s: %s", doing, mg_libfabric.strerror((int)-result));
}
