/* The rig on a CUDA stream. */
#include <cuda_runtime_api.h>

#include "kernels.h"
#include "ops.h"

#define MUST(call) must((int)(call), #call)

static void must(int error, const char *call)
{
    if (error)
        rig_die("%s: %s", call, cudaGetErrorString((cudaError_t)error));
}

static void cuda_open(rig *self, int local_rank)
{
    int devices;
    cudaStream_t stream;
    MUST(cudaGetDeviceCount(&devices));
    MUST(cudaSetDevice(local_rank % devices));
    MUST(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    MUST(rig_kernels_load());
    self->stream = stream;
}

static void cuda_close(rig *self)
{
    MUST(cudaStreamDestroy(self->stream));
}

static char *cuda_alloc(rig *self, enum rig_memory memory, size_t bytes)
{
    void *buffer = NULL;
    MUST(memory == RIG_NATIVE    ? cudaMalloc(&buffer, bytes)
         : memory == RIG_PINNED  ? cudaMallocHost(&buffer, bytes)
         : memory == RIG_MANAGED ? cudaMallocManaged(&buffer, bytes, cudaMemAttachGlobal)
                                 : cudaMallocAsync(&buffer, bytes, self->stream));
    return buffer;
}

static void cuda_free(rig *self, enum rig_memory memory, char *buffer)
{
    MUST(memory == RIG_PINNED ? cudaFreeHost(buffer)
         : memory == RIG_POOL ? cudaFreeAsync(buffer, self->stream)
                              : cudaFree(buffer));
}

static bool cuda_reaches(const char *buffer)
{
    struct cudaPointerAttributes attributes;
    MUST(cudaPointerGetAttributes(&attributes, buffer));
    return attributes.type != cudaMemoryTypeUnregistered;
}

static void cuda_fill(rig *self, char *buffer, size_t bytes, uint64_t seed)
{
    MUST(rig_kernel_fill(self->stream, buffer, bytes, seed));
}

static void cuda_check(rig *self, const char *buffer, size_t bytes, uint64_t seed, size_t skip)
{
    MUST(rig_kernel_check(self->stream, buffer, bytes, seed, skip, self->mismatches + 1));
}

static void cuda_step(rig *self, char *out, const char *in)
{
    MUST(rig_kernel_step(self->stream, out, in));
}

static void cuda_copy(rig *self, char *to, const char *from, size_t bytes)
{
    MUST(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, self->stream));
}

static void cuda_delay(rig *self, unsigned microseconds)
{
    MUST(rig_kernel_delay(self->stream, microseconds));
}

static void cuda_sync(rig *self)
{
    MUST(cudaStreamSynchronize(self->stream));
}

static void cuda_capture(rig *self)
{
    MUST(cudaStreamBeginCapture(self->stream, cudaStreamCaptureModeGlobal));
}

static void *cuda_capture_end(rig *self)
{
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    MUST(cudaStreamEndCapture(self->stream, &graph));
    MUST(cudaGraphInstantiate(&ready, graph, 0));
    MUST(cudaGraphDestroy(graph));
    MUST(cudaGraphUpload(ready, self->stream));
    return ready;
}

static void cuda_replay(rig *self, void *graph)
{
    MUST(cudaGraphLaunch(graph, self->stream));
}

static void cuda_graph_free(void *graph)
{
    MUST(cudaGraphExecDestroy(graph));
}

const struct rig_ops *rig_cuda_ops(void)
{
    static const struct rig_ops ops = {cuda_open,        cuda_close,  cuda_alloc,     cuda_free,
                                       cuda_reaches,     cuda_fill,   cuda_check,     cuda_step,
                                       cuda_copy,        cuda_delay,  cuda_sync,      cuda_capture,
                                       cuda_capture_end, cuda_replay, cuda_graph_free};
    int devices = 0;
    return cudaGetDeviceCount(&devices) == cudaSuccess && devices ? &ops : NULL;
}
