/* Finds out whether the stream can ring the NIC's doorbells. */
#pragma once

#include "transport/ofi/memory.h"

/* A mapping may succeed and still lead nowhere. So a kernel rings once, and the counter is read.
 * The process keeps the result for each device. */
int mg_doorbell_try(const mg_ofi_memory *memory);
