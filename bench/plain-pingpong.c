/* Usage: mpiexec -n 2 plain-pingpong BYTES
 * Prints MPI's own one-way time between host buffers, in nanoseconds: the fastest of some batches.
 * It has no call of ours, so one binary runs on the unpatched and on the patched MPICH. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { BATCHES = 50, MOST_BYTES = 1 << 20 };

static double time_batch(char *data, int bytes, int rank)
{
    const int trips = 10 + 5000 / (1 + bytes / 1024);
    const double began = MPI_Wtime();
    for (int i = 0; i < 2 * trips; i++)
        if (i % 2 == rank)
            MPI_Send(data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        else
            MPI_Recv(data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return (MPI_Wtime() - began) * 1e9 / (2 * trips);
}

int main(int argc, char **argv)
{
    static _Alignas(4096) char data[MOST_BYTES];
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const long bytes = argc == 2 ? strtol(argv[1], NULL, 10) : 0;
    if (size != 2 || bytes < 1 || bytes > MOST_BYTES) {
        fprintf(stderr, "usage: mpiexec -n 2 plain-pingpong BYTES, from 1 to %d\n", MOST_BYTES);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    double best = time_batch(data, (int)bytes, rank);
    for (int i = 1; i < BATCHES; i++) {
        const double time = time_batch(data, (int)bytes, rank);
        best = time < best ? time : best;
    }
    if (rank == 0)
        printf("%.1f\n", best);
    return MPI_Finalize();
}
