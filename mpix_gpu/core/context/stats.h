/* MPIX_GPU_STATS: the memory in which the stream counts each peer's traffic, and the lines at the
 * end. */
#pragma once

#include "core/context/context.h"

typedef struct mg_stats {
    mg_region kept, shown; /* all zero without the setting */
} mg_stats;

/* Sets their part of the device state's head too. */
int mg_stats_create(mg_stats *stats, const mg_context *context, mg_device_state_head *head);
/* It calls neither MPI nor the driver. */
void mg_stats_print(const mg_stats *stats, const mg_context *context);
void mg_stats_destroy(mg_stats *stats, mg_device *device);
