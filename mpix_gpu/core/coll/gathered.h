/* A nonblocking reduction with a user-defined operation. The calling thread must apply that, but a
 * start may not wait. So the start gathers all ranks' vectors, and the wait reduces them. */
#pragma once

#include "core/coll/call.h"

/* For a call that has been checked. Takes its workspace, and describes the gather into that. */
int mg_gathered_begin(mg_collective *call, mg_collective *gather);
/* The queue's stream must be behind the gather. The caller then gives the workspace back. */
int mg_gathered_reduce(const mg_collective *call);
