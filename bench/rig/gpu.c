/* The rig on a GPU's stream. */
#include "driver.h"
#include "kernels.h"
#include "ops.h"
#include "routine.h"
#include "vendor.h"

#define MUST(call) must((int)(call), #call)

static void must(int error, const char *call)
{
    if (error)
        rig_die("%s: %s", call, GPU(GetErrorString)((GPU(Error_t))error));
}

static void gpu_open(rig *self, int local_rank)
{
    int devices;
    GPU(Stream_t) stream;
    MUST(GPU(GetDeviceCount)(&devices));
    MUST(GPU(SetDevice)(local_rank % devices));
    MUST(GPU(StreamCreateWithFlags)(&stream, GPU(StreamNonBlocking)));
    MUST(rig_kernels_load());
    MUST(rig_gpu_perform(stream, (rig_routine){0}));
    self->stream = stream;
}

static void gpu_close(rig *self)
{
    MUST(GPU(StreamDestroy)(self->stream));
}

static char *gpu_alloc(rig *self, enum rig_memory memory, size_t bytes)
{
    void *buffer = NULL;
#ifdef MG_WITH_CUDA
    if (memory >= RIG_VMM)
        return rig_driver_map(bytes, memory == RIG_SHAREABLE);
#endif
    MUST(memory == RIG_NATIVE    ? GPU(Malloc)(&buffer, bytes)
         : memory == RIG_PINNED  ? GPU_MALLOC_HOST(&buffer, bytes)
         : memory == RIG_MANAGED ? GPU(MallocManaged)(&buffer, bytes, GPU(MemAttachGlobal))
                                 : GPU(MallocAsync)(&buffer, bytes, self->stream));
    return buffer;
}

static void gpu_free(rig *self, enum rig_memory memory, char *buffer)
{
#ifdef MG_WITH_CUDA
    if (memory >= RIG_VMM) {
        rig_driver_unmap(buffer);
        return;
    }
#endif
    MUST(memory == RIG_PINNED ? GPU_FREE_HOST(buffer)
         : memory == RIG_POOL ? GPU(FreeAsync)(buffer, self->stream)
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

static void gpu_fill(rig *self, char *buffer, size_t bytes, uint64_t seed)
{
    MUST(rig_kernel_fill(self->stream, buffer, bytes, seed));
}

static void gpu_check(rig *self, const char *buffer, size_t bytes, uint64_t seed, size_t skip)
{
    MUST(rig_kernel_check(self->stream, buffer, bytes, seed, skip, self->mismatches + 1));
}

static void gpu_step(rig *self, char *out, const char *in)
{
    MUST(rig_kernel_step(self->stream, out, in));
}

static void gpu_copy(rig *self, char *to, const char *from, size_t bytes)
{
    MUST(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), self->stream));
}

static void gpu_delay(rig *self, unsigned microseconds)
{
    MUST(rig_kernel_delay(self->stream, microseconds));
}

static void gpu_sync(rig *self)
{
    MUST(GPU(StreamSynchronize)(self->stream));
}

static void gpu_capture(rig *self)
{
    MUST(GPU(StreamBeginCapture)(self->stream, GPU(StreamCaptureModeGlobal)));
}

static void *gpu_capture_end(rig *self)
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

static void gpu_replay(rig *self, void *graph)
{
    MUST(GPU(GraphLaunch)(graph, self->stream));
}

static void gpu_graph_free(void *graph)
{
    MUST(GPU(GraphExecDestroy)(graph));
}

const struct rig_ops *rig_gpu_ops(void)
{
    static const struct rig_ops ops = {gpu_open,       gpu_close,       gpu_alloc,  gpu_free,
                                       gpu_used_bytes, gpu_reaches,     gpu_fill,   gpu_check,
                                       gpu_step,       gpu_copy,        gpu_delay,  gpu_sync,
                                       gpu_capture,    gpu_capture_end, gpu_replay, gpu_graph_free};
    int devices = 0;
    return GPU(GetDeviceCount)(&devices) == GPU(Success) && devices ? &ops : NULL;
}
