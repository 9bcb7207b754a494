/* A plan in the form that the program's kernels start and wait for (kernel/abi/device_request.h).
 */
#pragma once

#include "core/plan/plan.h"

/* What follows the plan's wait. Each may be null. */
typedef struct mg_device_ending {
    const mg_launch_head *merge;       /* a scatter's */
    const mg_combination *combination; /* a collective's */
    void *next;                        /* that one's next stage */
    bool
        is_all_to_all; /* it is the only stage: a send to each rank, and then a receive from each */
} mg_device_ending;

/* Stores the plan of some pairs with its fields as they are now. The new table joins the list
 * `*issued`, at its head, and its address is the handle. */
int mg_device_request_create(const mg_plan *plan, mg_device_ending ending, mg_table **issued);

#define MG_REFUSE_PAGEABLE() MG_FAIL(MPI_ERR_BUFFER, "a kernel cannot reach pageable host memory")
