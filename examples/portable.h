// Lets one source run on a GPU, or on a host queue if there is none:
//     nvcc -ccbin mpicxx --extended-lambda jacobi.cu -o jacobi
//     hipcc $(pkg-config --cflags mpix-gpu) jacobi.cu -o jacobi $(pkg-config --libs mpix-gpu)
//     mpicxx -x c++ jacobi.cu -o jacobi
#ifndef EXAMPLES_PORTABLE_H
#define EXAMPLES_PORTABLE_H

#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <vector>

static MPIX_GpuQueue queue; // the program makes it, if it wants one

[[noreturn]] inline void die(const char *why)
{
    std::fprintf(stderr, "%s\n", why);
    MPI_Abort(MPI_COMM_WORLD, 1);
    std::abort();
}

// GPU(Malloc) is cudaMalloc or hipMalloc.
#if defined __HIP__
#include <hip/hip_runtime.h>
#define GPU(name) hip##name
#define STREAM_KIND MPIX_GPU_STREAM_HIP
#define MALLOC_HOST hipHostMalloc
#define SHUFFLE_DOWN(value, lanes) __shfl_down(value, lanes)
#elif defined __CUDACC__
#define GPU(name) cuda##name
#define STREAM_KIND MPIX_GPU_STREAM_CUDA
#define MALLOC_HOST cudaMallocHost
#define SHUFFLE_DOWN(value, lanes) __shfl_down_sync(~0U, value, lanes)
#endif

#ifdef GPU
#define KERNEL __device__
#define ANYWHERE __host__ __device__
#define START MPIX_GpuDevice_start_block // of mpix_gpu_device.h, for a block of for_each
#define WAIT MPIX_GpuDevice_wait_block
static GPU(Stream_t) stream;
enum { BLOCK = 256 }; // so many consecutive iterations of for_each form a block

inline void must(GPU(Error_t) error)
{
    if (error)
        die(GPU(GetErrorString)(error));
}

inline void open_device(int rank)
{
    int devices;
    must(GPU(GetDeviceCount)(&devices));
    must(GPU(SetDevice)(rank % devices));
    must(GPU(StreamCreate)(&stream));
}

template <typename Body> __global__ void __launch_bounds__(BLOCK) run(int count, Body body)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < count)
        body(i);
}

// Runs body(i) for each i below count, as one kernel in stream order.
template <typename Body> void for_each(int count, Body body)
{
    run<<<count / BLOCK + 1, BLOCK, 0, stream>>>(count, body);
    must(GPU(GetLastError)());
}

template <typename Body> __global__ void run_and_sum(int count, double *sum, Body body)
{
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    double value = i < count ? body(i) : 0;
    for (int half = warpSize / 2; half; half /= 2)
        value += SHUFFLE_DOWN(value, half);
    if (threadIdx.x % warpSize == 0)
        atomicAdd(sum, value);
}

// Does the same, and adds what the body returns to the sum.
template <typename Body> void sum_each(int count, double *sum, Body body)
{
    run_and_sum<<<count / BLOCK + 1, BLOCK, 0, stream>>>(count, sum, body);
    must(GPU(GetLastError)());
}

__device__ inline void add(double *sum, double value)
{
    atomicAdd(sum, value);
}

// Adds 1 to the counter, and returns what it was.
__device__ inline MPI_Count take(MPI_Count *counter)
{
    return atomicAdd(reinterpret_cast<unsigned long long *>(counter), 1);
}

inline void synchronize()
{
    must(GPU(StreamSynchronize)(stream));
}

// Allocates zeros that last until the program ends. Even an MPI with no GPU support can send pinned
// memory.
template <typename T = double> T *allocate(int count, bool pinned = false)
{
    T *memory;
    must(pinned ? MALLOC_HOST(&memory, count * sizeof(T))
                : GPU(Malloc)(&memory, count * sizeof(T)));
    must(GPU(MemsetAsync)(memory, 0, count * sizeof(T), stream));
    return memory;
}

// The caller must have waited for the stream.
inline std::vector<double> to_host(const double *field, int count)
{
    std::vector<double> copy(count);
    must(GPU(Memcpy)(copy.data(), field, count * sizeof(double), GPU(MemcpyDefault)));
    return copy;
}
#else
#define KERNEL
#define ANYWHERE
#define START MPIX_GpuDevice_start
#define WAIT MPIX_GpuDevice_wait
#define STREAM_KIND MPIX_GPU_STREAM_HOST
static void *const stream = nullptr;
enum { BLOCK = 1 };

inline void open_device(int /*rank*/)
{
}

template <typename Body> void for_each(int count, Body body)
{
    struct job {
        int count;
        Body body;
    };
    const auto run = [](void *argument) {
        const job *work = static_cast<job *>(argument);
        for (int i = 0; i < work->count; i++)
            work->body(i);
        delete work;
    };
    if (queue)
        MPIX_GpuQueue_call(queue, run, new job{count, body});
    else
        run(new job{count, body});
}

template <typename Body> void sum_each(int count, double *sum, Body body)
{
    for_each(count, [=](int i) { *sum += body(i); });
}

inline void add(double *sum, double value)
{
    *sum += value;
}

inline MPI_Count take(MPI_Count *counter)
{
    return (*counter)++;
}

inline void synchronize()
{
    if (queue)
        MPIX_GpuQueue_wait(queue);
}

template <typename T = double> T *allocate(int count, bool /*pinned*/ = false)
{
    static std::vector<std::vector<T>> all;
    all.emplace_back(count);
    return all.back().data();
}

inline std::vector<double> to_host(const double *field, int count)
{
    return {field, field + count};
}
#endif

#endif
