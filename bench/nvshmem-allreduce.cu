// The allreduce of `mpix-gpu-bench collectives` by NVSHMEM's on-stream reduce, as a peer:
//     nvcc -ccbin mpicxx -rdc=true -arch=native -I$NVSHMEM_HOME/include nvshmem-allreduce.cu
//         -L$NVSHMEM_HOME/lib -lnvshmem_host -lnvshmem_device
// Ranks that share a GPU need CUDA_MPS_ACTIVE_THREAD_PERCENTAGE at their share, or less.
#include <mpi.h>
#include <nvshmem.h>
#include <nvshmemx.h>

#include <algorithm>
#include <cstdio>

enum { MOST_BYTES = 1 << 20, STEPS = 200, SAMPLES = 7 };

__global__ void step(double *in)
{
    if (threadIdx.x == 0)
        *in = 1;
}

int main()
{
    MPI_Comm world = MPI_COMM_WORLD;
    nvshmemx_init_attr_t attributes = NVSHMEMX_INIT_ATTR_INITIALIZER;
    cudaStream_t stream;
    MPI_Init(nullptr, nullptr);
    cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking);
    attributes.mpi_comm = &world;
    if (nvshmemx_init_attr(NVSHMEMX_INIT_WITH_MPI_COMM, &attributes))
        MPI_Abort(world, 1);
    double *in = (double *)nvshmem_calloc(MOST_BYTES, 1),
           *out = (double *)nvshmem_calloc(MOST_BYTES, 1);
    for (const size_t bytes : {8, +MOST_BYTES})
        for (const bool captures : {false, true}) {
            const auto run_steps = [&] {
                for (int i = 0; i < STEPS; i++) {
                    step<<<1, 32, 0, stream>>>(in);
                    nvshmemx_double_sum_reduce_on_stream(NVSHMEM_TEAM_WORLD, out, in,
                                                         bytes / sizeof *in, stream);
                }
            };
            cudaGraph_t graph;
            cudaGraphExec_t ready = nullptr;
            if (captures) {
                cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
                run_steps();
                cudaStreamEndCapture(stream, &graph);
                cudaGraphInstantiateWithFlags(&ready, graph, 0);
            }
            double times[SAMPLES], sum = 0;
            for (double &time : times) {
                MPI_Barrier(world);
                time = -MPI_Wtime();
                if (captures)
                    cudaGraphLaunch(ready, stream);
                else
                    run_steps();
                cudaStreamSynchronize(stream);
                time += MPI_Wtime();
            }
            if (cudaMemcpy(&sum, out, sizeof sum, cudaMemcpyDefault) || sum != nvshmem_n_pes())
                MPI_Abort(world, 1);
            std::sort(times, times + SAMPLES);
            if (nvshmem_my_pe() == 0)
                std::printf("%zu bytes%s: %.2f us a step\n", bytes, captures ? ", as a graph" : "",
                            times[SAMPLES / 2] * 1e6 / STEPS);
        }
    nvshmem_finalize();
    return MPI_Finalize();
}
