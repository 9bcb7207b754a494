/* For buffers that come with no queue: which GPU holds one, and a device to copy it with. The
 * build's GPU back end defines these. */
#pragma once

#include "backend/device.h"

enum { MG_NO_OWNER = -1 };

/* The vendor's driver, for dlopen. */
extern const char mg_gpu_driver_file[];
/* Takes its handle, and starts nothing. The other functions need this to have returned true. */
bool mg_gpu_driver_attach(void *driver);
/* Returns the GPU's ordinal, or MG_NO_OWNER for host memory, pinned or not. Managed memory is a
 * GPU's. */
int mg_gpu_find_owner(const void *address);
/* The device's stream is the library's own, and nothing in it waits for a peer. */
int mg_gpu_open_owner(const void *address, const mg_settings *settings, mg_device **device);
