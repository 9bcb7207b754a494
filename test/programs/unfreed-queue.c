/* Usage: mpiexec -n 1 unfreed-queue
 * Sends itself a message, and ends MPI with a queue and a request that have not been freed. */
#include <stddef.h>

#include "mpix_gpu.h"

int main(int argc, char **argv)
{
    int out = 5, in = 0;
    MPIX_GpuQueue queue;
    MPIX_GpuRequest request;
    MPI_Init(&argc, &argv);
    MPIX_GpuQueue_create(MPI_COMM_WORLD, MPIX_GPU_STREAM_HOST, NULL, MPI_INFO_NULL, &queue);
    MPIX_GpuSendrecv(&out, 1, MPI_INT, 0, 0, &in, 1, MPI_INT, 0, 0, queue, MPI_STATUS_IGNORE);
    MPIX_GpuSend_init(&out, 1, MPI_INT, 0, 12, queue, &request);
    MPIX_GpuQueue_wait(queue);
    MPI_Finalize();
    return in != out;
}
