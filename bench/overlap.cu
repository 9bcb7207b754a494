// Usage: nvcc -ccbin mpicxx overlap.cu -o overlap && mpiexec -n 2 ./overlap
// What a transfer of 256 MiB costs a kernel that only computes, and fills the GPU. Rank 1 receives
// and computes, and rank 0 sends. The last rows ask whether a plain copy within the GPU needs an
// SM.
#include <mpi.h>

#include <algorithm>
#include <cstdio>

enum { BYTES = 256 << 20, THREADS = 256, SAMPLES = 21 };

static cudaStream_t stream;
static int rank, resident_blocks;

static void must(cudaError_t error)
{
    if (!error)
        return;
    std::fprintf(stderr, "overlap: %s\n", cudaGetErrorString(error));
    MPI_Abort(MPI_COMM_WORLD, 1);
}

__global__ void compute(float *sink, int rounds)
{
    float a = threadIdx.x, b = blockIdx.x;
    for (int i = 0; i < rounds; i++) {
        a = a * 0.999f + b;
        b = b * 0.999f - a;
    }
    if (a == 12345)
        *sink = b;
}

// The median, in microseconds, of what rank 1's stream takes between the two events.
template <typename Step> static double measure(Step step)
{
    float times[SAMPLES];
    cudaEvent_t begin, end;
    must(cudaEventCreate(&begin));
    must(cudaEventCreate(&end));
    for (float &time : times) {
        must(cudaDeviceSynchronize());
        MPI_Barrier(MPI_COMM_WORLD);
        step(begin, end);
        must(cudaDeviceSynchronize());
        must(cudaEventElapsedTime(&time, begin, end));
    }
    std::sort(times, times + SAMPLES);
    return 1000.0 * times[SAMPLES / 2];
}

static void time_messages(const char *threshold, char *buffer, int waves, int rounds)
{
    MPI_Info info;
    MPIX_GpuQueue queue;
    MPIX_GpuRequest request;
    MPI_Info_create(&info);
    MPI_Info_set(info, "copy_engine", threshold);
    MPIX_GpuQueue_create(MPI_COMM_WORLD, MPIX_GPU_STREAM_CUDA, stream, info, &queue);
    MPI_Info_free(&info);
    if (rank)
        MPIX_GpuRecv_init(buffer, BYTES, MPI_BYTE, 0, 0, queue, &request);
    else
        MPIX_GpuSend_init(buffer, BYTES, MPI_BYTE, 1, 0, queue, &request);
    MPIX_GpuMatchall(1, &request);
    const auto run = [&](bool moves, bool computes) {
        return measure([&](cudaEvent_t begin, cudaEvent_t end) {
            must(cudaEventRecord(begin, stream));
            if (moves)
                MPIX_GpuStart(&request);
            if (computes && rank)
                compute<<<waves * resident_blocks, THREADS, 0, stream>>>((float *)buffer, rounds);
            MPIX_GpuWait(&request, MPI_STATUS_IGNORE);
            must(cudaEventRecord(end, stream));
        });
    };
    const double kernel = run(false, true), transfer = run(true, false), both = run(true, true);
    if (rank)
        std::printf("copy_engine=%s: kernel %.0f us, transfer %.0f us, both %.0f us (%+.1f%%)\n",
                    threshold, kernel, transfer, both, 100 * (both / kernel - 1));
    MPIX_GpuRequest_free(&request);
    MPIX_GpuQueue_free(&queue);
}

// Behind a kernel of one wave, a copy that needs an SM has to wait for its end.
static void time_plain_copy(char *buffer, int rounds)
{
    char *other;
    cudaStream_t beside;
    must(cudaMalloc(&other, BYTES));
    must(cudaStreamCreateWithFlags(&beside, cudaStreamNonBlocking));
    for (const bool busy : {false, true}) {
        const double time = measure([&](cudaEvent_t begin, cudaEvent_t end) {
            if (busy && rank)
                compute<<<resident_blocks, THREADS, 0, stream>>>((float *)buffer, rounds);
            must(cudaEventRecord(begin, beside));
            if (rank)
                must(cudaMemcpyAsync(other, buffer, BYTES, cudaMemcpyDefault, beside));
            must(cudaEventRecord(end, beside));
        });
        if (rank)
            std::printf("cudaMemcpyAsync, %s: %.0f us\n",
                        busy ? "while one wave holds all SMs" : "alone", time);
    }
}

int main()
{
    enum { WAVES = 32, ROUNDS = 4096 };
    int size, processors, blocks;
    char *buffer;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    must(size == 2 ? cudaSuccess : cudaErrorInvalidConfiguration);
    must(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    must(cudaMalloc(&buffer, BYTES));
    must(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 0));
    must(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, compute, THREADS, 0));
    resident_blocks = processors * blocks;
    time_messages("0", buffer, WAVES, ROUNDS);
    time_messages("1", buffer, WAVES, ROUNDS);
    time_plain_copy(buffer, WAVES * ROUNDS);
    return MPI_Finalize();
}
