/* Chooses the kernel, the blocks and the threads of a launch, and hands it to the stream. */
#pragma once

#include "core/context/context.h"

/* Returns the head for these steps, which it may reorder. If they are `stored`, the caller puts
 * them into device memory and sets the head's `plan`. */
mg_launch_head mg_launch_for_steps(const mg_context *context, mg_step steps[], uint16_t count,
                                   bool stored);
/* For a kernel that waits. It wants so many threads in a block, and moves so many bytes in all. */
mg_launch_head mg_launch_head_of(const mg_context *context, enum mg_kernel kernel, uint32_t blocks,
                                 uint64_t threads, uint64_t bytes);
/* The most blocks of a kernel whose blocks have half the usual size. */
uint32_t mg_launch_most_half_blocks(const mg_context *context);
/* For a kernel that never waits, and has a thread for each item if the device has room. */
mg_launch_head mg_launch_for_items(const mg_context *context, enum mg_kernel kernel,
                                   uint64_t items);

int mg_launch_enqueue(mg_context *context, const mg_launch *launch);
/* The same into a side stream. */
int mg_launch_beside(mg_context *context, mg_device *beside, mg_launch *launch);
/* The same for a head and what is to follow it. Does nothing if the head has no blocks. */
int mg_launch_with(mg_context *context, const mg_launch_head *head, const void *argument,
                   size_t bytes);

const char *mg_kernel_name(enum mg_kernel kernel);
