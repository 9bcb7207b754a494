/* The queues that a program has not freed yet, and what is said of each at its end. */
#ifndef MG_CORE_QUEUE_REGISTRY_H
#define MG_CORE_QUEUE_REGISTRY_H

#include "core/queue/queue.h"

void mg_registry_add(mg_queue *queue);
/* Logs its statistics and its leftovers. */
void mg_registry_remove(mg_queue *queue, bool is_freed);
/* Any thread. No queue ends while `visit` has it. */
void mg_registry_visit(void (*visit)(mg_queue *queue, void *context), void *context);
/* Collective over each one's ranks. What their streams have not done by now is given up. */
void mg_registry_end_all(void);

#endif
