/* Usage: mpiexec -n 2 entry-cost host|gpu, under the checker with MPIX_GPU_TRANSPORT=dwq
 * A benchmark: what the host spends on a deferred work request, outside the provider. That is the
 * time of calls whose work requests the checker only records, less that of the same calls to the
 * rank itself. */
#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

#include "checker/checker.h"
#include "harness/harness.h"
#include "harness/queue-info.h"
#include "table.h"

enum { PAIRS = 22, ROUNDS = 10, SAMPLES = 41 };

static atomic_bool gate;

static void await_gate(void *unused)
{
    (void)unused;
    while (!gate)
        usleep(200);
}

/* Microseconds for each request, behind a stream that is held back. */
static double sample(harness *stream, MPIX_GpuRequest requests[], checker_controls *controls)
{
    while (info_number(stream->queue, 0, "slots_used"))
        usleep(200);
    gate = false;
    MPIX_GpuQueue_call(stream->queue, await_gate, NULL);
    harness_barrier(MPI_COMM_WORLD);
    controls->holding = true;
    const double began = MPI_Wtime();
    for (int round = 0; round < ROUNDS; round++)
        MPIX_GpuExchange(2 * PAIRS, requests, MPI_STATUSES_IGNORE);
    const double spent = MPI_Wtime() - began;
    controls->holding = false;
    gate = true;
    MPIX_GpuQueue_wait(stream->queue);
    return spent * 1e6 / (ROUNDS * 2 * PAIRS);
}

static double measure(harness *stream, int peer, char *data, checker_controls *controls)
{
    MPIX_GpuRequest requests[2 * PAIRS];
    for (size_t i = 0; i < PAIRS; i++) {
        MPIX_GpuSend_init(data + 16 * i, 8, MPI_BYTE, peer, 0, stream->queue, &requests[2 * i]);
        MPIX_GpuRecv_init(data + 16 * i + 8, 8, MPI_BYTE, peer, 0, stream->queue,
                          &requests[2 * i + 1]);
    }
    MPIX_GpuMatchall(2 * PAIRS, requests);
    double times[SAMPLES];
    for (int i = 0; i < SAMPLES; i++)
        times[i] = sample(stream, requests, controls);
    return summarise(times, SAMPLES).median;
}

int main(int argc, char **argv)
{
    int rank;
    harness stream;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const char *path = getenv("MPIX_GPU_LIBFABRIC");
    if (argc != 2 || !path ||
        harness_open(&stream, harness_kind_named(argv[1]), MPI_COMM_WORLD, MPI_INFO_NULL))
        harness_die("usage: mpiexec -n 2 entry-cost host|gpu, under the checker");
    checker_controls *controls = dlsym(dlopen(path, RTLD_NOW), "checker");
    char *data = harness_alloc(&stream, HARNESS_NATIVE, (size_t)2 * PAIRS * 8);
    const double own = measure(&stream, rank, data, controls),
                 remote = measure(&stream, !rank, data, controls);
    if (info_number(stream.queue, 0, "entries_deferred") != (long long)SAMPLES * ROUNDS * 2 * PAIRS)
        harness_die("not every request has taken one deferred entry");
    if (rank == 0)
        printf("%.2f us an entry: %.2f a request with it, and %.2f without\n", remote - own, remote,
               own);
    MPIX_GpuQueue_free(&stream.queue);
    harness_free(&stream, HARNESS_NATIVE, data);
    harness_close(&stream);
    MPI_Finalize();
    return 0;
}
