/* Makes one exchange of each size that mpix-gpu-model prices, so that the library logs its entries.
 * Usage: mpiexec -n 2 model-traffic BYTES...  or  mpiexec -n 27 model-traffic XxYxZ... */
#include <stdio.h>
#include <stdlib.h>

#include "harness/harness.h"

/* The model reads rank 0's lines from here to the next mark. */
static void mark(const char *text)
{
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0)
        fprintf(stderr, "case: %s\n", text);
}

static void exchange(harness *stream, const char *size)
{
    int rank;
    const MPI_Count bytes = strtol(size, NULL, 10);
    char *data = harness_alloc(stream, HARNESS_NATIVE, 2 * (size_t)bytes);
    MPIX_GpuRequest requests[2];
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPIX_GpuSend_init(data, bytes, MPI_BYTE, !rank, 0, stream->queue, &requests[0]);
    MPIX_GpuRecv_init(data + bytes, bytes, MPI_BYTE, !rank, 0, stream->queue, &requests[1]);
    MPIX_GpuMatchall(2, requests);
    mark(size);
    MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE);
    MPIX_GpuRequest_free(&requests[0]);
    MPIX_GpuRequest_free(&requests[1]);
    MPIX_GpuQueue_wait(stream->queue);
    harness_free(stream, HARNESS_NATIVE, data);
}

static void gather(harness *stream, char *tile)
{
    static const int ones[] = {1, 1, 1};
    int owned[3], sizes[3];
    size_t bytes = sizeof(double);
    char *rest = tile - 1;
    for (int i = 0; i < 3; i++) {
        owned[i] = (int)strtol(rest + 1, &rest, 10);
        sizes[i] = owned[i] + 2;
        bytes *= (size_t)sizes[i];
    }
    void *field = harness_alloc(stream, HARNESS_NATIVE, bytes);
    MPIX_GpuHalo halo;
    MPIX_GpuHalo_create_grid(3, sizes, owned, ones, MPI_ORDER_C, ones, ones, true, MPI_DOUBLE, 1,
                             MPI_INFO_NULL, stream->queue, &halo);
    mark(tile);
    MPIX_GpuHalo_gather(halo, &field);
    MPIX_GpuHalo_free(&halo);
    MPIX_GpuQueue_wait(stream->queue);
    harness_free(stream, HARNESS_NATIVE, field);
}

int main(int argc, char **argv)
{
    int size;
    MPI_Comm comm = MPI_COMM_WORLD;
    harness stream;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(comm, &size);
    if (size != 2)
        MPI_Cart_create(comm, 3, (int[]){3, 3, 3}, (int[]){1, 1, 1}, false, &comm);
    harness_open(&stream, MPIX_GPU_STREAM_HOST, comm, MPI_INFO_NULL);
    for (int i = 1; i < argc; i++)
        if (size == 2)
            exchange(&stream, argv[i]);
        else
            gather(&stream, argv[i]);
    harness_close(&stream);
    return MPI_Finalize();
}
