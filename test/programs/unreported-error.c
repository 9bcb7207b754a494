/* Usage: mpiexec -n 2 unreported-error host|gpu timeout|truncation|nothing SECONDS
 * That goes wrong on rank 0, under the fatal error handler. The program then makes no call on the
 * queue for so long, and ends MPI without freeing it. Rank 0 outlives the other by two seconds. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "harness/harness.h"

int main(int argc, char **argv)
{
    int rank;
    harness stream;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc != 4)
        harness_die("usage: unreported-error host|gpu timeout|truncation|nothing SECONDS");
    harness_open(&stream, harness_kind_named(argv[1]), MPI_COMM_WORLD, MPI_INFO_NULL);
    char *data = harness_alloc(&stream, HARNESS_NATIVE, 8);
    if (rank == 0)
        MPIX_GpuRecv(data, strcmp(argv[2], "truncation") ? 8 : 4, MPI_BYTE, 1, 5, stream.queue,
                     MPI_STATUS_IGNORE);
    else if (strcmp(argv[2], "timeout") != 0)
        MPIX_GpuSend(data, 8, MPI_BYTE, 0, 5, stream.queue);
    usleep((useconds_t)(strtod(argv[3], NULL) * 1e6));
    MPI_Finalize();
    sleep(rank ? 0 : 2);
    printf("rank %d has come to its end\n", rank);
    return 0;
}
