#include "backend/device.h"

#include "util/pause.h"

void mg_device_pause(const mg_device *device, uint32_t polls)
{
    if (device->pause)
        device->pause(device->pause_context, polls);
    else
        mg_pause(polls);
}

void mg_gpu_set_limits(mg_device *device, uint32_t warp, const mg_settings *settings)
{
    device->threads = settings->threads ? (uint32_t)mg_round_up((uint64_t)settings->threads, warp)
                                        : MG_MAX_THREADS;
    device->width = device->threads;
    device->warp = warp;
    device->has_ipc = true;
    device->max_steps = MG_SOME_STEPS;
    device->copy_blocks = (uint32_t)settings->blocks;
    device->max_blocks = settings->blocks ? (uint32_t)settings->blocks : MG_MAX_BLOCKS;
}

int mg_device_write(mg_device *device, void *address, const void *data, uint64_t bytes)
{
    bool settled;
    MG_TRY(device->ops->write(device, address, data, bytes));
    return device->ops->settle(device, true, &settled);
}
