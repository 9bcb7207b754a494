/* A module of its own, which nothing loads before its launch. */
#include <cuda_runtime_api.h>

static __device__ int launches;

static __global__ void late()
{
    launches++;
}

extern "C" int launch_late_kernel(void *stream)
{
    late<<<1, 1, 0, (cudaStream_t)stream>>>();
    return cudaGetLastError();
}
