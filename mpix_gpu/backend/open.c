/* Chooses the back end for a kind of stream. */
#include "backend/device.h"
#include "mpix_gpu.h"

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
