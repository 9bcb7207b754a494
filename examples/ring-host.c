/* ring.cu with no GPU, and with persistent requests: the stream is a thread, and the kernel is a
 * function. */
#include <mpi.h>
#include <stdio.h>

static int in, out;

static void add_one(void *unused)
{
    (void)unused;
    out = in + 1;
}

int main(int argc, char **argv)
{
    int rank, size;
    MPIX_GpuQueue queue;
    MPIX_GpuRequest requests[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPIX_GpuQueue_create(MPI_COMM_WORLD, MPIX_GPU_STREAM_HOST, NULL, MPI_INFO_NULL, &queue);
    MPIX_GpuSend_init(&out, 1, MPI_INT, (rank + 1) % size, 0, queue, &requests[0]);
    MPIX_GpuRecv_init(&in, 1, MPI_INT, (rank + size - 1) % size, 0, queue, &requests[1]);
    MPIX_GpuMatchall(2, requests);

    for (int step = 0; step < 100; step++) {
        MPIX_GpuQueue_call(queue, add_one, NULL);
        MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE);
    }
    MPIX_GpuQueue_free(&queue);
    printf("rank %d has %d\n", rank, in);
    return MPI_Finalize();
}
