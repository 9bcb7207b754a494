/* Takes frames from the rings, checks them, and acts on them. */
#ifndef MG_CXL_PROVIDER_PROGRESS_H
#define MG_CXL_PROVIDER_PROGRESS_H

#include "cxl/provider/objects.h"

/* One round. Returns whether it has been idle for so long that others should have the core. */
bool mg_pool_progress(mg_pool_endpoint *endpoint);

#endif
