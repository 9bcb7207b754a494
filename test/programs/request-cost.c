/* Usage: mpiexec -n 2 request-cost host|gpu
 * A benchmark: what one request costs among 1,000 and among 10,000. Each has a tag of its own, and
 * the sends go through the tags in another order than the receives. */
#include <stdio.h>
#include <stdlib.h>

#include "harness/harness.h"
#include "table.h"

enum { MOST = 10000, SAMPLES = 9, PRIME = 7919 };
enum phase { DIRECT, MATCH, EXCHANGE, FREE, PHASES };

static const char *const phase_names[PHASES] = {"Isend, Irecv and Waitall", "init and Matchall",
                                                "Exchange", "Request_free"};
static MPIX_GpuRequest requests[MOST];

static void make_requests(MPIX_GpuQueue queue, int peer, int *data, int count, bool persistent)
{
    const int pairs = count / 2;
    for (int i = 0; i < pairs; i++)
        (persistent ? MPIX_GpuRecv_init : MPIX_GpuIrecv)(data + i, 1, MPI_INT, peer, i, queue,
                                                         &requests[i]);
    for (int i = pairs; i < count; i++)
        (persistent ? MPIX_GpuSend_init : MPIX_GpuIsend)(data + i, 1, MPI_INT, peer,
                                                         i * PRIME % pairs, queue, &requests[i]);
}

/* Microseconds for each request. */
static double run_phase(MPIX_GpuQueue queue, int peer, int *data, int count, enum phase phase)
{
    harness_barrier(MPI_COMM_WORLD);
    const double began = MPI_Wtime();
    if (phase <= MATCH)
        make_requests(queue, peer, data, count, phase == MATCH);
    if (phase == DIRECT)
        MPIX_GpuWaitall(count, requests, MPI_STATUSES_IGNORE);
    if (phase == MATCH)
        MPIX_GpuMatchall(count, requests);
    if (phase == EXCHANGE)
        MPIX_GpuExchange(count, requests, MPI_STATUSES_IGNORE);
    for (int i = 0; phase == FREE && i < count; i++)
        MPIX_GpuRequest_free(&requests[i]);
    MPIX_GpuQueue_wait(queue);
    return (MPI_Wtime() - began) * 1e6 / count;
}

int main(int argc, char **argv)
{
    int rank;
    harness stream;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc != 2 ||
        harness_open(&stream, harness_kind_named(argv[1]), MPI_COMM_WORLD, MPI_INFO_NULL))
        harness_die("usage: mpiexec -n 2 request-cost host|gpu");
    char *data = harness_alloc(&stream, HARNESS_NATIVE, MOST * sizeof(int));
    for (int count = MOST / 10; count <= MOST; count *= 10) {
        double times[PHASES][SAMPLES];
        for (int i = 0; i < SAMPLES; i++)
            for (enum phase phase = 0; phase < PHASES; phase++)
                times[phase][i] = run_phase(stream.queue, !rank, (int *)data, count, phase);
        for (enum phase phase = 0; rank == 0 && phase < PHASES; phase++)
            printf("%5d requests: %6.2f us each for %s\n", count,
                   summarise(times[phase], SAMPLES).median, phase_names[phase]);
    }
    harness_free(&stream, HARNESS_NATIVE, data);
    harness_close(&stream);
    return MPI_Finalize();
}
