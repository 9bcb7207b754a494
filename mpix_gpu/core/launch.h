/* Turns a list of steps into one launch: which kernel, how many blocks, and how many threads. */
#ifndef MG_CORE_LAUNCH_H
#define MG_CORE_LAUNCH_H

#include "core/queue.h"

/* The caller has set the steps and their count. Leaves the operation empty. */
int mg_launch(mg_queue *queue, mg_op *op);

#endif
