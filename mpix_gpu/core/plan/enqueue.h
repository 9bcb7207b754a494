/* Hands launches to a stream. */
#pragma once

#include "core/plan/launch.h"

int mg_launch_enqueue(mg_context *context, const mg_launch *launch);
/* The same into a side stream. */
int mg_launch_beside(mg_context *context, mg_device *beside, mg_launch *launch);
/* The same for a head and what is to follow it. Does nothing if the head has no blocks. */
int mg_launch_with(mg_context *context, const mg_launch_head *head, const void *argument,
                   size_t bytes);

/* Whether this is a GPU's queue, and another such of the process has launched something. */
bool mg_launch_shares_driver(const mg_context *context);
/* At the queue's end. */
void mg_launch_forget(const mg_context *context);
