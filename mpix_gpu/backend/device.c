#include "backend/device.h"

#include "mpix_gpu.h"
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
    device->copy_blocks = (uint32_t)settings->blocks;
    device->max_blocks = settings->blocks ? (uint32_t)settings->blocks : MG_MAX_BLOCKS;
}

int mg_device_write(mg_device *device, void *address, const void *data, uint64_t bytes)
{
    bool settled;
    MG_TRY(device->ops->write(device, address, data, bytes));
    return device->ops->settle(device, true, &settled);
}

int mg_device_open(int kind, void *stream, const mg_settings *settings, mg_device **device)
{
    switch (kind) {
    case MPIX_GPU_STREAM_HOST:
        return mg_host_open(stream, settings, device);
    case MPIX_GPU_STREAM_CUDA:
#ifdef MG_WITH_CUDA
        return mg_cuda_open(stream, settings, device);
#else
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "this build has no CUDA back end: configure it --with-cuda");
#endif
    case MPIX_GPU_STREAM_HIP:
#ifdef MG_WITH_HIP
        return mg_hip_open(stream, settings, device);
#else
        return MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                       "this build has no HIP back end: configure it --with-hip");
#endif
    default:
        return MG_FAIL(MPI_ERR_ARG,
                       "the stream kind is %d, but must be MPIX_GPU_STREAM_HOST, _CUDA or _HIP",
                       kind);
    }
}
