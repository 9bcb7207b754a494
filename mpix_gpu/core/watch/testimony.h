/* This rank's answer to a peer that has waited long for it. For the watchdog's thread. */
#ifndef MG_CORE_WATCH_TESTIMONY_H
#define MG_CORE_WATCH_TESTIMONY_H

#include "core/queue.h"

/* The id of the partner of the pair that a wait is for, or 0 if that cannot be told now. */
uint64_t mg_testimony_find_partner(mg_queue *queue, const mg_incident *wait);
/* `pair` is such an id. */
mg_testimony mg_testimony_give(mg_queue *queue, int peer, const mg_incident *wait, uint64_t pair);

/* Reads what the environment says of the GPU's runtime, which only the program's thread may. */
mg_testimony mg_testimony_of_runtime(int kind);

#endif
