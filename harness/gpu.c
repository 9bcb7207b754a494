/* The harness on a GPU's stream. */
#include "kernels.h"
#include "ops.h"
#include "user-kernel.h"
#include "vendor.h"

#define MUST(call) must((int)(call), #call)

static void must(int error, const char *call)
{
    if (error)
        harness_die("%s: %s", call, GPU(GetErrorString)((GPU(Error_t))error));
}

static void gpu_open(harness *self, int local_rank)
{
    int devices;
    GPU(Stream_t) stream;
    MUST(GPU(GetDeviceCount)(&devices));
    MUST(GPU(SetDevice)(local_rank % devices));
    MUST(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking)));
    MUST(harness_kernels_load());
    MUST(user_kernel_launch_on_gpu(stream, (user_kernel){0}));
    self->stream = stream;
}

static void gpu_close(harness *self)
{
    MUST(GPU(StreamDestroy)(self->stream));
}

static char *gpu_alloc(harness *self, enum harness_memory memory, size_t bytes)
{
    void *buffer = NULL;
    MUST(memory == HARNESS_NATIVE    ? GPU(Malloc)(&buffer, bytes)
         : memory == HARNESS_PINNED  ? GPU_MALLOC_HOST(&buffer, bytes)
         : memory == HARNESS_MANAGED ? GPU(MallocManaged)(&buffer, bytes, GPU(MemAttachGlobal))
                                     : GPU(MallocAsync)(&buffer, bytes, self->stream));
    return buffer;
}

static void gpu_free(harness *self, enum harness_memory memory, char *buffer)
{
    MUST(memory == HARNESS_PINNED ? GPU_FREE_HOST(buffer)
         : memory == HARNESS_POOL ? GPU(FreeAsync)(buffer, self->stream)
                                  : GPU(Free)(buffer));
}

static size_t gpu_used_bytes(void)
{
    size_t left, total;
    MUST(GPU(MemGetInfo)(&left, &total));
    return total - left;
}

static bool gpu_reaches(const char *buffer)
{
#ifdef MG_WITH_CUDA
    struct cudaPointerAttributes attributes;
    MUST(cudaPointerGetAttributes(&attributes, buffer));
    return attributes.type != cudaMemoryTypeUnregistered;
#else
    hipPointerAttribute_t attributes;
    const bool known = hipPointerGetAttributes(&attributes, buffer) == hipSuccess;
    (void)hipGetLastError();
    return known && attributes.devicePointer;
#endif
}

static void gpu_fill(harness *self, char *buffer, size_t bytes, uint64_t seed)
{
    MUST(harness_kernel_fill(self->stream, buffer, bytes, seed));
}

static void gpu_check(harness *self, const char *buffer, size_t bytes, uint64_t seed, size_t skip)
{
    MUST(harness_kernel_check(self->stream, buffer, bytes, seed, skip, self->mismatches + 1));
}

static void gpu_step(harness *self, char *out, const char *in)
{
    MUST(harness_kernel_step(self->stream, out, in));
}

static void gpu_copy(harness *self, char *to, const char *from, size_t bytes)
{
    MUST(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), self->stream));
}

static void gpu_delay(harness *self, unsigned microseconds)
{
    MUST(harness_kernel_delay(self->stream, microseconds));
}

static void gpu_sync(harness *self)
{
    MUST(GPU(StreamSynchronize)(self->stream));
}

static void gpu_capture(harness *self)
{
    MUST(GPU(StreamBeginCapture)(self->stream, GPU(StreamCaptureModeGlobal)));
}

static void *gpu_capture_end(harness *self)
{
    GPU(Graph_t) graph;
    GPU(GraphExec_t) ready;
    MUST(GPU(StreamEndCapture)(self->stream, &graph));
    MUST(GPU(GraphInstantiateWithFlags)(&ready, graph, 0));
    MUST(GPU(GraphDestroy)(graph));
#ifdef MG_WITH_CUDA
    MUST(cudaGraphUpload(ready, self->stream));
#endif
    return ready;
}

static void gpu_replay(harness *self, void *graph)
{
    MUST(GPU(GraphLaunch)(graph, self->stream));
}

static void gpu_graph_free(void *graph)
{
    MUST(GPU(GraphExecDestroy)(graph));
}

const struct harness_ops *harness_gpu_ops(void)
{
    static const struct harness_ops ops = {
        gpu_open,    gpu_close,       gpu_alloc,  gpu_free,      gpu_used_bytes, gpu_reaches,
        gpu_fill,    gpu_check,       gpu_step,   gpu_copy,      gpu_delay,      gpu_sync,
        gpu_capture, gpu_capture_end, gpu_replay, gpu_graph_free};
    int devices = 0;
    return GPU(GetDeviceCount)(&devices) == GPU(Success) && devices ? &ops : NULL;
}
