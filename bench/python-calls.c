/* The calls of python-calls.py, made from C. That program builds this file and loads it. */
#include <mpi.h>
#include <string.h>

enum { SIDE = 8, CELLS = SIDE * SIDE, MANY = 52 };

static MPIX_GpuQueue queue;
static MPIX_GpuRequest requests[MANY];
static MPIX_GpuHalo halo;
static void *a, *b;

/* These three return an error class. */
int begin(MPI_Fint comm, int kind, void *stream, void *first, void *second);
int repeat(const char *name, int number, double *seconds);
int end(void);

int begin(MPI_Fint comm, int kind, void *stream, void *first, void *second)
{
    const int ones[] = {1, 1}, sizes[] = {SIDE, SIDE}, owned[] = {SIDE - 2, SIDE - 2};
    a = first;
    b = second;
    int status = MPIX_GpuQueue_create(MPI_Comm_f2c(comm), kind, stream, MPI_INFO_NULL, &queue);
    if (!status)
        status = MPIX_GpuHalo_create_grid(2, sizes, owned, ones, MPI_ORDER_C, ones, ones, 0,
                                          MPI_DOUBLE, 1, MPI_INFO_NULL, queue, &halo);
    for (int i = 0; i < MANY && !status; i++)
        status = MPIX_GpuSend_init(a, CELLS, MPI_DOUBLE, MPI_PROC_NULL, 0, queue, &requests[i]);
    return status ? status : MPIX_GpuMatchall(MANY, requests);
}

#define OUT a, CELLS, MPI_DOUBLE
#define INTO b, CELLS, MPI_DOUBLE
#define NOBODY MPI_PROC_NULL, 0
#define TIME(title, call)                                                                          \
    if (!status && strcmp(name, title) == 0) {                                                     \
        const double began = MPI_Wtime();                                                          \
        for (int i = 0; i < number && !status; i++)                                                \
            status = (call);                                                                       \
        *seconds = MPI_Wtime() - began;                                                            \
    }

int repeat(const char *name, int number, double *seconds)
{
    const MPI_Count counts[] = {CELLS};
    const MPI_Aint places[] = {0};
    MPIX_GpuRequest request;
    MPI_Status received;
    int done, status = MPIX_GpuQueue_wait(queue);
    *seconds = 0;
    TIME("Send", MPIX_GpuSend(OUT, NOBODY, queue))
    TIME("Send with a datatype", MPIX_GpuSend(OUT, NOBODY, queue))
    TIME("Recv with a status", MPIX_GpuRecv(INTO, NOBODY, queue, &received))
    TIME("Sendrecv", MPIX_GpuSendrecv(OUT, NOBODY, INTO, NOBODY, queue, MPI_STATUS_IGNORE))
    TIME("Isend and Wait", MPIX_GpuIsend(OUT, NOBODY, queue, &request) ||
                               MPIX_GpuWaitall(1, &request, MPI_STATUSES_IGNORE))
    TIME("Exchange of 52", MPIX_GpuExchange(MANY, requests, MPI_STATUSES_IGNORE))
    TIME("Halo gather", MPIX_GpuHalo_gather(halo, &a))
    TIME("Allreduce", MPIX_GpuAllreduce(a, INTO, MPI_SUM, queue))
    TIME("Alltoallv",
         MPIX_GpuAlltoallv_c(a, counts, places, MPI_DOUBLE, b, counts, places, MPI_DOUBLE, queue))
    TIME("test", MPIX_GpuQueue_test(queue, &done))
    TIME("Allreduce and wait",
         MPIX_GpuAllreduce(a, INTO, MPI_SUM, queue) || MPIX_GpuQueue_wait(queue))
    return status ? status : *seconds ? MPIX_GpuQueue_wait(queue) : MPI_ERR_ARG;
}

int end(void)
{
    int status = MPIX_GpuHalo_free(&halo);
    for (int i = 0; i < MANY && !status; i++)
        status = MPIX_GpuRequest_free(&requests[i]);
    return status ? status : MPIX_GpuQueue_free(&queue);
}
