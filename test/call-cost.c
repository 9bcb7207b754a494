/* Usage: call-cost host|gpu
 * A benchmark: the calls of bench/python-calls.py, made from C. What Python adds is the difference.
 */
#include <stdio.h>

#include "rig/rig.h"
#include "table.h"

enum { SIDE = 8, CELLS = SIDE * SIDE, NUMBER = 200, SAMPLES = 101 };
enum call { SEND, RECV, SENDRECV, EXCHANGE, ALLREDUCE, GATHER, CALLS };

static const char *const call_names[CALLS] = {
    "Send", "Recv", "Sendrecv", "Exchange of 2", "Allreduce in place", "Halo gather"};
static MPIX_GpuRequest requests[2];
static MPIX_GpuHalo halo;

/* Microseconds for each call. */
static double time_call(MPIX_GpuQueue queue, enum call call, double *a, double *b)
{
    void *const fields[] = {a};
    MPIX_GpuQueue_wait(queue);
    const double began = MPI_Wtime();
    for (int i = 0; i < NUMBER; i++) {
        if (call == SEND)
            MPIX_GpuSend(a, CELLS, MPI_DOUBLE, MPI_PROC_NULL, 0, queue);
        if (call == RECV)
            MPIX_GpuRecv(a, CELLS, MPI_DOUBLE, MPI_PROC_NULL, 0, queue, MPI_STATUS_IGNORE);
        if (call == SENDRECV)
            MPIX_GpuSendrecv(a, CELLS, MPI_DOUBLE, MPI_PROC_NULL, 0, b, CELLS, MPI_DOUBLE,
                             MPI_PROC_NULL, 0, queue, MPI_STATUS_IGNORE);
        if (call == EXCHANGE)
            MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE);
        if (call == ALLREDUCE)
            MPIX_GpuAllreduce(MPI_IN_PLACE, a, CELLS, MPI_DOUBLE, MPI_SUM, queue);
        if (call == GATHER)
            MPIX_GpuHalo_gather(halo, fields);
    }
    return (MPI_Wtime() - began) * 1e6 / NUMBER;
}

int main(int argc, char **argv)
{
    const int ones[] = {1, 1}, zeros[] = {0, 0};
    const int sizes[] = {SIDE, SIDE}, owned[] = {SIDE - 2, SIDE - 2};
    MPI_Comm alone;
    rig stream;
    MPI_Init(&argc, &argv);
    MPI_Cart_create(MPI_COMM_SELF, 2, ones, zeros, 0, &alone);
    if (argc != 2 || rig_open(&stream, rig_kind_named(argv[1]), alone, MPI_INFO_NULL))
        rig_die("usage: call-cost host|gpu");
    double *a = (double *)rig_alloc(&stream, RIG_NATIVE, sizeof(double[2][CELLS])), *b = a + CELLS;
    MPIX_GpuHalo_create_grid(2, sizes, owned, ones, MPI_ORDER_C, ones, ones, 0, MPI_DOUBLE, 1,
                             MPI_INFO_NULL, stream.queue, &halo);
    MPIX_GpuSend_init(a, CELLS, MPI_DOUBLE, MPI_PROC_NULL, 0, stream.queue, &requests[0]);
    MPIX_GpuRecv_init(b, CELLS, MPI_DOUBLE, MPI_PROC_NULL, 0, stream.queue, &requests[1]);
    MPIX_GpuMatchall(2, requests);
    puts("arrays,queue,call,us");
    for (enum call call = 0; call < CALLS; call++) {
        double times[SAMPLES];
        for (int i = 0; i < SAMPLES; i++)
            times[i] = time_call(stream.queue, call, a, b);
        printf("C,%s,%s,%.2f\n", stream.kind == MPIX_GPU_STREAM_HOST ? "host" : "gpu",
               call_names[call], summarise(times, SAMPLES).median);
    }
    MPIX_GpuQueue_wait(stream.queue);
    MPIX_GpuRequest_free(&requests[0]);
    MPIX_GpuRequest_free(&requests[1]);
    MPIX_GpuHalo_free(&halo);
    rig_free(&stream, RIG_NATIVE, (char *)a);
    rig_close(&stream);
    MPI_Comm_free(&alone);
    return MPI_Finalize();
}
