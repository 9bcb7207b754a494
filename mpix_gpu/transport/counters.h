/* The starting values of the counters in channels and slices. They follow from
 * mg_config.first_round. That is 0, except in tests of the wrap of 32-bit flags, which would
 * otherwise take hours or years. */
#pragma once

#include "backend/pool.h"
#include "transport/config.h"

/* Sets a new channel's positions, and writes this rank's memory to go with them. */
int mg_channel_start(const mg_config *config, mg_device *device, mg_channel *channel);
int mg_slices_start(const mg_config *config, mg_device *device, mg_slice *slices, uint32_t count);
/* Takes a pair's slices from a pool, with room for more bytes from mg_slices_bytes on. */
int mg_slices_take(const mg_config *config, mg_pool *pool, mg_step *step, uint64_t more_bytes,
                   mg_piece *piece);
uint64_t mg_slices_bytes(const mg_step *step);
