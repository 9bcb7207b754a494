/* Turns a list of steps into one launch: which kernel, how many blocks, and how many threads. */
#ifndef MG_CORE_PLAN_LAUNCH_H
#define MG_CORE_PLAN_LAUNCH_H

#include "core/queue/queue.h"

/* The caller has set the steps and their count. Leaves the operation empty. */
int mg_launch_enqueue(mg_queue *queue, mg_launch *launch);

/* The same for the look at ready sends. */
int mg_launch_check(mg_queue *queue, mg_launch *launch);

/* The same choices for persistent steps that will lie in the stream's memory, which it may reorder,
 * and for a merge of so many numbers. The caller sets the head's `plan` or `merge`. */
mg_launch_head mg_launch_plan(const mg_queue *queue, mg_step steps[], uint16_t count);
mg_launch_head mg_launch_plan_merge(const mg_queue *queue, uint64_t numbers);
int mg_launch_stored(mg_queue *queue, const mg_launch_head *head, char *const fields[],
                     uint32_t count);

/* In the queue's stream, or in one beside it. */
int mg_launch_copy_engine(mg_queue *queue, mg_device *device, const mg_step *step,
                          unsigned actions);
/* For steps that one group of the program's runs, as if it had all seats. */
mg_launch_head mg_launch_plan_device_request(const mg_queue *queue, const mg_step steps[],
                                             uint16_t count);

/* The caller has set the team, the kernel and the seats. */
int mg_launch_team(mg_queue *queue, mg_launch *launch, uint64_t threads);
int mg_launch_combination(mg_queue *queue, const mg_combination *job);

/* Such a start has nothing to do, and is left to its wait. */
static inline bool mg_start_is_idle(const mg_step *step)
{
    return step->role == MG_RECV && !step->pair.my_wait_flag &&
           (step->route == MG_ROUTE_LL || step->route == MG_ROUTE_STAGED);
}

#endif
