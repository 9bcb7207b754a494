/* The two ends of an inquiry: what a waiting rank asks, and what its peer answers. Both are for the
 * watchdog's thread. */
#ifndef MG_CORE_WATCH_TESTIMONY_H
#define MG_CORE_WATCH_TESTIMONY_H

#include "core/queue.h"

mg_query mg_testimony_ask(mg_queue *queue, const mg_incident *wait);
mg_testimony mg_testimony_give(mg_queue *queue, int peer, const mg_query *query);

#endif
