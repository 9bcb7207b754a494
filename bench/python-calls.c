/* The calls of python-calls.py, made from C. That program builds this file and loads it. */
#include <mpi.h>
#include <string.h>

enum { SIDE = 8, CELLS = SIDE * SIDE, MANY = 52, CUBE = 66 };

static MPIX_GpuQueue queue;
static MPIX_GpuRequest requests[MANY];
static MPIX_GpuHalo halo;
static void *a, *b, *cube;
static MPI_Datatype column, face, block;

/* These three return an error class. */
int begin(MPI_Fint comm, int kind, void *stream, void *first, void *second, void *third);
int repeat(const char *name, int number, double *seconds);
int end(void);

/* A box of the cube, whose sides are given. */
static MPI_Datatype make_box(int planes, int rows, int columns)
{
    const int sizes[] = {CUBE, CUBE, CUBE}, box[] = {planes, rows, columns}, starts[] = {0, 0, 0};
    MPI_Datatype type;
    MPI_Type_create_subarray(3, sizes, box, starts, MPI_ORDER_C, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    return type;
}

/* The box goes from the cube's first columns to those from the middle on. */
static int move(MPI_Datatype box)
{
    return MPIX_GpuSendrecv(cube, 1, box, 0, 0, (double *)cube + CUBE / 2, 1, box, 0, 0, queue,
                            MPI_STATUS_IGNORE);
}

int begin(MPI_Fint comm, int kind, void *stream, void *first, void *second, void *third)
{
    const int ones[] = {1, 1}, sizes[] = {SIDE, SIDE}, owned[] = {SIDE - 2, SIDE - 2};
    a = first;
    b = second;
    cube = third;
    column = make_box(1, CUBE - 2, 1);
    face = make_box(CUBE - 2, CUBE - 2, 1);
    block = make_box(CUBE - 2, CUBE - 2, 8);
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
    TIME("Send of a view", MPIX_GpuSend(cube, 1, face, NOBODY, queue))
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
    TIME("Column and wait", move(column) || MPIX_GpuQueue_wait(queue))
    TIME("Face and wait", move(face) || MPIX_GpuQueue_wait(queue))
    TIME("Four faces and wait",
         move(face) || move(face) || move(face) || move(face) || MPIX_GpuQueue_wait(queue))
    TIME("Block and wait", move(block) || MPIX_GpuQueue_wait(queue))
    return status ? status : *seconds ? MPIX_GpuQueue_wait(queue) : MPI_ERR_ARG;
}

int end(void)
{
    MPI_Type_free(&column);
    MPI_Type_free(&face);
    MPI_Type_free(&block);
    int status = MPIX_GpuHalo_free(&halo);
    for (int i = 0; i < MANY && !status; i++)
        status = MPIX_GpuRequest_free(&requests[i]);
    return status ? status : MPIX_GpuQueue_free(&queue);
}
