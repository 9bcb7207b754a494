/* Prepares a launch of direct calls for the batch kernel (kernel/batch.h). */
#pragma once

#include "kernel/abi/abi.h"

bool mg_batch_suits(const mg_step steps[], uint32_t count);
/* Orders the steps, completes them and the head, and returns the threads that a block could use.
 * The launch has between so many blocks. */
uint64_t mg_batch_arrange(mg_step steps[], mg_launch_head *head, uint32_t least_blocks,
                          uint32_t most_blocks);
