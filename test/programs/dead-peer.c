/* Usage: mpiexec -n 2 sh -c 'dead-peer host|gpu [unused]; sleep ...'
 * Rank 1 is killed while rank 0 waits for it. Rank 0 prints what it is told. The shell keeps the
 * launcher from ending the job first. With `unused`, rank 0 is then the first to use a further
 * queue. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "harness/harness.h"

int main(int argc, char **argv)
{
    int rank;
    harness stream;
    MPIX_GpuRequest request;
    MPIX_GpuQueue further = MPIX_GPU_QUEUE_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc < 2 ||
        harness_open(&stream, harness_kind_named(argv[1]), MPI_COMM_WORLD, MPI_INFO_NULL))
        return 2;
    if (argc > 2 &&
        MPIX_GpuQueue_create(MPI_COMM_WORLD, stream.kind, stream.stream, MPI_INFO_NULL, &further))
        return 2;
    if (rank == 0)
        MPIX_GpuRecv_init(NULL, 0, MPI_BYTE, 1, 0, stream.queue, &request);
    else
        MPIX_GpuSend_init(NULL, 0, MPI_BYTE, 0, 0, stream.queue, &request);
    MPIX_GpuMatchall(1, &request);
    if (rank == 0)
        MPIX_GpuExchange(1, &request, MPI_STATUSES_IGNORE);
    harness_barrier(MPI_COMM_WORLD);
    if (rank == 1)
        raise(SIGKILL);

    int status = MPIX_GpuQueue_wait(stream.queue);
    if (further)
        status = MPIX_GpuSend(NULL, 0, MPI_BYTE, 1, 0, further);
    printf("%s: %s\n", status == MPI_ERR_OTHER ? "MPI_ERR_OTHER" : "wrong class",
           MPIX_GpuLast_error());
    if ((!further || MPIX_GpuQueue_free(&further) == MPI_SUCCESS) &&
        MPIX_GpuQueue_free(&stream.queue) == MPI_SUCCESS)
        puts("freed");
    fflush(stdout);
    _exit(0);
}
