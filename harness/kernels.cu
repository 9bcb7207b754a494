/* The harness's small GPU kernels: fill, check, step and delay. */
#include "kernels.h"

#include "kernel/arch/arch.h"
#include "pattern.h"
#include "vendor.h"

namespace
{

enum { THREADS = 256, BYTES_PER_BLOCK = 4096, MOST_BLOCKS = 1024 };

unsigned blocks_for(size_t bytes)
{
    return bytes / BYTES_PER_BLOCK < MOST_BLOCKS ? bytes / BYTES_PER_BLOCK + 1 : +MOST_BLOCKS;
}

__global__ void fill(char *buffer, size_t bytes, uint64_t seed)
{
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < bytes; i += gridDim.x * THREADS)
        buffer[i] = (char)harness_pattern(seed, i);
}

__global__ void check(const char *buffer, size_t bytes, uint64_t seed, size_t skip, uint64_t *count)
{
    unsigned long long wrong = 0;
    for (size_t i = blockIdx.x * THREADS + threadIdx.x; i < bytes; i += gridDim.x * THREADS)
        wrong += buffer[i] != (char)harness_pattern(seed, skip + i);
    if (wrong)
        atomicAdd((unsigned long long *)count, wrong);
}

__global__ void step(char *out, const char *in)
{
    if (threadIdx.x == 0)
        *out = (char)(*in + 1);
}

__global__ void delay(unsigned microseconds)
{
    for (const uint64_t start = mg_now(); mg_now() - start < microseconds * UINT64_C(1000);)
        continue;
}

} // namespace

int harness_kernels_load(void)
{
    const void *const kernels[] = {(void *)fill, (void *)check, (void *)step, (void *)delay};
    GPU(FuncAttributes) attributes;
    for (const void *kernel : kernels)
        (void)GPU(FuncGetAttributes)(&attributes, kernel);
    return GPU(GetLastError)();
}

int harness_kernel_fill(void *stream, char *buffer, size_t bytes, uint64_t seed)
{
    fill<<<blocks_for(bytes), THREADS, 0, (GPU(Stream_t))stream>>>(buffer, bytes, seed);
    return GPU(GetLastError)();
}

int harness_kernel_check(void *stream, const char *buffer, size_t bytes, uint64_t seed, size_t skip,
                         uint64_t *count)
{
    check<<<blocks_for(bytes), THREADS, 0, (GPU(Stream_t))stream>>>(buffer, bytes, seed, skip,
                                                                    count);
    return GPU(GetLastError)();
}

int harness_kernel_step(void *stream, char *out, const char *in)
{
    step<<<1, 32, 0, (GPU(Stream_t))stream>>>(out, in);
    return GPU(GetLastError)();
}

int harness_kernel_delay(void *stream, unsigned microseconds)
{
    delay<<<1, 1, 0, (GPU(Stream_t))stream>>>(microseconds);
    return GPU(GetLastError)();
}
