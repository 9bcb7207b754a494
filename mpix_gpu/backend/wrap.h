/* MPIX_GPU_WRAP: the state of channels and pairs just before their flags of 32 bits wrap,
 * which otherwise takes hours or years. */
#ifndef MG_BACKEND_WRAP_H
#define MG_BACKEND_WRAP_H

#include "backend/device.h"

/* The round before a pair's first. The two that follow fill both bounce buffers. */
#define MG_WRAP_ROUND (UINT32_MAX - UINT64_C(2))

/* Sets a new channel's books, and writes this rank's memory to go with them. */
int mg_wrap_channel(mg_device *device, mg_channel *channel);
/* What the host holds of a far one, after that. */
void mg_wrap_channel_signals(const mg_channel *channel, mg_channel_signals *in,
                             mg_channel_signals *out);
mg_pair_signals mg_wrap_pair_signals(const mg_step *step);
int mg_wrap_slices(mg_device *device, mg_slice *slices, uint32_t count);

#endif
