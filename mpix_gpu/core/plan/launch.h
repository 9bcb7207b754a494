/* Chooses the kernel, the blocks and the threads of a launch. */
#pragma once

#include "core/context/context.h"

/* A wait for this many bytes is launched twice (kernel/grid.h), which takes a small part of the
 * time of their copy. */
enum { MG_SUSPEND_BYTES = 16 << 20 };

/* Returns the head for these steps, which it may reorder. If they are `stored`, the caller puts
 * them into device memory and sets the head's `plan`. */
mg_launch_head mg_launch_for_steps(const mg_context *context, mg_step steps[], uint16_t count,
                                   bool stored);
/* For a kernel that waits. It wants so many threads in a block, and moves so many bytes in all. */
mg_launch_head mg_launch_head_of(const mg_context *context, enum mg_kernel kernel, uint32_t blocks,
                                 uint64_t threads, uint64_t bytes);
/* The most full blocks of a fast kernel for LL pairs. */
uint32_t mg_launch_most_ll_blocks(const mg_context *context);
/* The most blocks of a kernel whose blocks have half the usual size. */
uint32_t mg_launch_most_half_blocks(const mg_context *context);
/* For a kernel that never waits, and has a thread for each item if the device has room. */
mg_launch_head mg_launch_for_items(const mg_context *context, enum mg_kernel kernel,
                                   uint64_t items);

const char *mg_kernel_name(enum mg_kernel kernel);
/* Turns the launch of empty direct calls into that of a counted exchange. `steps` has room for one
 * more. */
mg_launch_head mg_launch_for_counts(const mg_context *context, mg_launch_head head, mg_step steps[],
                                    const mg_counted *counted);
