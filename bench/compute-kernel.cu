/* A kernel that only computes. As in a GEMM, each of its blocks takes all of an SM's shared memory.
 */
#include "compute.h"

#include "harness/vendor.h"

namespace
{

/* With this many waves, the last and partly empty one is under 1% of the time. */
enum { THREADS = 1024, WAVES = 128, ROUNDS = 1024, CHAINS = 4 };

#ifdef __HIP__
const auto PROCESSORS = hipDeviceAttributeMultiprocessorCount;
const auto MOST_SHARED_BYTES = hipDeviceAttributeMaxSharedMemoryPerBlock;
#else
const auto PROCESSORS = cudaDevAttrMultiProcessorCount;
const auto MOST_SHARED_BYTES = cudaDevAttrMaxSharedMemoryPerBlockOptin;
#endif

__global__ void __launch_bounds__(THREADS) multiply_add(float factor)
{
    extern __shared__ float results[];
    float chains[CHAINS];
    for (int i = 0; i < CHAINS; i++)
        chains[i] = (float)(threadIdx.x + i);
    for (int round = 0; round < ROUNDS; round++)
        for (float &value : chains)
            value = value * factor + 1;
    /* Volatile, or the compiler would drop the work. */
    for (const float value : chains)
        ((volatile float *)results)[threadIdx.x] = value;
}

} // namespace

int compute_gpu_open(compute *self)
{
    int device = 0, processors = 0;
    (void)GPU(GetDevice)(&device);
    (void)GPU(DeviceGetAttribute)(&processors, PROCESSORS, device);
    (void)GPU(DeviceGetAttribute)(&self->shared_bytes, MOST_SHARED_BYTES, device);
    (void)GPU(FuncSetAttribute)((const void *)multiply_add,
                                GPU(FuncAttributeMaxDynamicSharedMemorySize), self->shared_bytes);
    (void)GPU(StreamCreateWithFlags)((GPU(Stream_t) *)&self->stream, GPU(StreamNonBlocking));
    self->blocks = WAVES * processors;
    return GPU(GetLastError)();
}

int compute_gpu_run(const compute *self, int repeats)
{
    const auto stream = (GPU(Stream_t))self->stream;
    for (int repeat = 0; repeat < repeats; repeat++)
        multiply_add<<<self->blocks, THREADS, self->shared_bytes, stream>>>(0.5F);
    const int error = GPU(GetLastError)();
    return error ? error : GPU(StreamSynchronize)(stream);
}

int compute_gpu_close(const compute *self)
{
    return GPU(StreamDestroy)((GPU(Stream_t))self->stream);
}
