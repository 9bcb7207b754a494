/* Making a pool. */
#ifndef MG_CXL_FORMAT_H
#define MG_CXL_FORMAT_H

#include "cxl/medium.h"

enum { MG_POOL_USUAL_HOSTS = 32 };

/* Makes the file if there is none. Only with `forces` does it overwrite anything but zeros, and
 * never a pool that is in use. */
int mg_pool_format(const char *path, uint64_t bytes, uint64_t hosts, bool forces);

#endif
