/* Usage: mpiexec -n 3 random-kill launcher|survivors SEED LOG
 * The ranks use host queues in every way until one, chosen by the seed, is killed at a moment
 * chosen by the seed. With "launcher" that may be inside a queue's creation, and the launcher ends
 * the job. With "survivors" a parent hides the death from it, and the others must end by
 * themselves. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "harness/harness.h"

enum { MOST_BYTES = 300000, LATEST_KILL_NS = 150000000 };

static int rank, next, previous, event_log;

static void plan_kill(unsigned seed, int size)
{
    rand_r(&seed);
    const int victim = rand_r(&seed) % size;
    const struct itimerspec when = {.it_value = {0, 1 + rand_r(&seed) % LATEST_KILL_NS}};
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGKILL};
    timer_t timer;
    if (rank != victim)
        return;
    dprintf(event_log, "rank %d will be killed\n", rank);
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) || timer_settime(timer, 0, &when, NULL))
        harness_die("cannot set a timer");
}

static int use_requests(MPIX_GpuQueue queue, char *out, char *in, MPI_Count bytes)
{
    MPIX_GpuRequest requests[2];
    return MPIX_GpuRecv_init(in, bytes, MPI_BYTE, previous, 0, queue, &requests[0]) ||
           MPIX_GpuSend_init(out, bytes, MPI_BYTE, next, 0, queue, &requests[1]) ||
           MPIX_GpuMatchall(2, requests) || MPIX_GpuExchange(2, requests, MPI_STATUSES_IGNORE) ||
           MPIX_GpuStartall(2, requests) || MPIX_GpuWaitall(2, requests, MPI_STATUSES_IGNORE) ||
           MPIX_GpuRequest_free(&requests[0]) || MPIX_GpuRequest_free(&requests[1]);
}

static int use_halo(MPIX_GpuQueue queue, void *field)
{
    MPIX_GpuHalo halo;
    return MPIX_GpuHalo_create_indexed(2, (int[]){next, previous}, (int[]){1, 0}, (MPI_Aint[]){0},
                                       (int[]){0, 1}, (MPI_Aint[]){1}, MPI_INT, 1, MPI_INFO_NULL,
                                       queue, &halo) ||
           MPIX_GpuHalo_gather(halo, &field) || MPIX_GpuHalo_free(&halo);
}

/* Returns whether a call has failed. Data that a wait has called good must be so. */
static bool run_round(harness *stream, char *out, char *in, int round)
{
    const size_t bytes = (size_t[]){8, 20000, MOST_BYTES}[round / 2 % 3];
    const MPI_Count count = (MPI_Count)bytes;
    if (use_halo(stream->queue, in) || MPIX_GpuQueue_wait(stream->queue))
        return true;
    for (size_t i = 0; i < bytes; i++)
        out[i] = (char)(i + round + rank);
    if ((round % 2 ? use_requests(stream->queue, out, in, count)
                   : MPIX_GpuSendrecv(out, count, MPI_BYTE, next, 0, in, count, MPI_BYTE, previous,
                                      0, stream->queue, MPI_STATUS_IGNORE)) ||
        MPIX_GpuQueue_wait(stream->queue))
        return true;
    for (size_t i = 0; i < bytes; i++)
        if (in[i] != (char)(i + round + previous)) {
            dprintf(event_log, "byte %zu is wrong in round %d on rank %d\n", i, round, rank);
            break;
        }
    return false;
}

/* Returns in the child. The parent of an odd seed leaves it a zombie. */
static void hide_death(unsigned seed)
{
    if (!fork())
        return;
    dprintf(event_log, "process %d\n", getpid());
    if (seed % 2 == 0)
        wait(NULL);
    for (;;)
        pause();
}

int main(int argc, char **argv)
{
    if (argc != 4 || (event_log = open(argv[3], O_WRONLY | O_APPEND)) < 0)
        return 2;
    const bool hidden = !strcmp(argv[1], "survivors");
    const unsigned seed = (unsigned)strtoul(argv[2], NULL, 10);
    if (hidden)
        hide_death(seed);
    dprintf(event_log, "process %d\n", getpid());
    int size;
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    next = (rank + 1) % size;
    previous = (rank + size - 1) % size;
    if (!hidden)
        plan_kill(seed, size);

    harness stream;
    char *memory, cause[1024];
    if (harness_open(&stream, MPIX_GPU_STREAM_HOST, MPI_COMM_WORLD, MPI_INFO_NULL) ||
        MPIX_GpuAlloc_mem((MPI_Aint)2 * MOST_BYTES, stream.queue, &memory))
        harness_die("%s", MPIX_GpuLast_error());
    harness_barrier(MPI_COMM_WORLD);
    if (hidden)
        plan_kill(seed, size);
    for (int round = 0; !run_round(&stream, memory, memory + MOST_BYTES, round);)
        round++;
    snprintf(cause, sizeof cause, "%s", MPIX_GpuLast_error());
    if (MPIX_GpuQueue_free(&stream.queue) == MPI_SUCCESS)
        dprintf(event_log, "rank %d has freed the queue: %s\n", rank, cause);
    _exit(1);
}
