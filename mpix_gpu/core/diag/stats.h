/* MPIX_GPU_STATS: the memory in which the stream keeps each peer's traffic, and the lines at the
 * end.
 */
#ifndef MG_CORE_DIAG_STATS_H
#define MG_CORE_DIAG_STATS_H

#include "backend/device.h"

struct mg_queue;

typedef struct mg_stats {
    mg_region kept, shown; /* all zero without the setting */
} mg_stats;

/* Sets the engine's part too. */
int mg_stats_create(struct mg_queue *queue, mg_device_state_head *head);
/* It calls neither MPI nor the driver. */
void mg_stats_print(const struct mg_queue *queue);
void mg_stats_destroy(mg_stats *stats, mg_device *device);

#endif
