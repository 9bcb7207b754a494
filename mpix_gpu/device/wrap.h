/* MPIX_GPU_WRAP: the state of a node's channels and pairs just before their flags of 32 bits wrap,
 * which otherwise takes hours or years. */
#ifndef MG_DEVICE_WRAP_H
#define MG_DEVICE_WRAP_H

#include "device/device.h"

/* The round before a pair's first. The two that follow fill both bounce buffers. */
#define MG_WRAP_ROUND (UINT32_MAX - UINT64_C(2))

/* Sets a new channel's books, and writes this rank's memory to go with them. */
int mg_wrap_channel(mg_device *device, mg_channel *channel);
int mg_wrap_lanes(mg_device *device, mg_lane *lanes, uint32_t count);

#endif
