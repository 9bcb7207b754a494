// Each rank adds 1 to a number and passes it on, 100 times. The CPU waits only at the end.
#include <mpi.h>
#include <stdio.h>

__global__ void add_one(int *out, const int *in)
{
    *out = *in + 1;
}

int main(int argc, char **argv)
{
    int rank, size, result, *data;
    MPIX_GpuQueue queue;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPIX_GpuQueue_create(MPI_COMM_WORLD, MPIX_GPU_STREAM_CUDA, NULL, MPI_INFO_NULL, &queue);
    cudaMalloc(&data, 2 * sizeof(int));
    cudaMemset(data, 0, 2 * sizeof(int));

    for (int step = 0; step < 100; step++) {
        add_one<<<1, 1>>>(data + 1, data);
        MPIX_GpuSend(data + 1, 1, MPI_INT, (rank + 1) % size, 0, queue); // no stream sync
        MPIX_GpuRecv(data, 1, MPI_INT, (rank + size - 1) % size, 0, queue, MPI_STATUS_IGNORE);
    }
    cudaMemcpy(&result, data, sizeof result, cudaMemcpyDeviceToHost);
    printf("rank %d has %d\n", rank, result);
    MPIX_GpuQueue_free(&queue);
    return MPI_Finalize();
}
