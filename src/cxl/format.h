/* Formats a pool. */
#ifndef MG_CXL_FORMAT_H
#define MG_CXL_FORMAT_H

#include "cxl/medium.h"

enum { MG_POOL_USUAL_HOSTS = 32 };

/* Creates the file if there is none. Unless `forces` is set, it overwrites only zeros. It never
 * overwrites a pool that is in use. */
int mg_pool_format(const char *path, uint64_t bytes, uint64_t hosts, bool forces);

#endif
