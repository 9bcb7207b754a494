/* A plan in the form that the program's kernels start and wait for (kernel/abi/device_request.h).
 */
#pragma once

#include "core/plan/plan.h"

/* Stores the plan of some pairs with its fields as they are now. `merge` is a scatter's, or null.
 * The new table joins the list `*issued`, at its head, and its address is the handle. */
int mg_device_request_create(const mg_plan *plan, const mg_launch_head *merge, mg_table **issued);

#define MG_REFUSE_PAGEABLE() MG_FAIL(MPI_ERR_BUFFER, "a kernel cannot reach pageable host memory")
