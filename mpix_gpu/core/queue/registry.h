/* The queues that a program has not freed yet, and what is said of each at its end. */
#pragma once

#include "core/queue/queue.h"

/* mg_registry_add does this itself. */
void mg_registry_watch_for_the_end(void);
void mg_registry_add(mg_queue *queue);
/* Logs its statistics and its leftovers. */
void mg_registry_remove(mg_queue *queue, bool is_freed);
/* Any thread. No queue ends while `visit` has it. */
void mg_registry_visit(void (*visit)(mg_queue *queue, void *context), void *context);
/* For the end of MPI: the first logs each queue's unreported errors, and the second returns the
 * oldest. */
void mg_registry_conclude(void);
mg_queue *mg_registry_first(void);
