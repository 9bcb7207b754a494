/* The progress engine: takes frames from the rings, checks them, and acts on them. */
#ifndef MG_CXL_PROVIDER_PROGRESS_H
#define MG_CXL_PROVIDER_PROGRESS_H

#include "cxl/provider/objects.h"

/* Polls once. Returns true if the endpoint has been idle so long that the caller should yield. */
bool mg_pool_progress(mg_pool_endpoint *endpoint);

#endif
