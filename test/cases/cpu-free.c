/* Messages need no CPU: they go on while all processes are stopped. */
#include "stop.h"
#include "support.h"

typedef struct workload {
    void (*enqueue)(ring *);
    ring link;
} workload;

static void enqueue_rounds(void *context)
{
    workload *self = context;
    for (int round = 0; round < 8; round++) {
        ring_fill(&self->link, round);
        self->enqueue(&self->link);
        ring_check(&self->link, round);
    }
}

static void run_stopped(void (*enqueue)(ring *), size_t bytes)
{
    run_while_stopped(enqueue_rounds,
                      &(workload){enqueue, ring_create(HARNESS_NATIVE, HARNESS_NATIVE, bytes, 0)});
}

/* Uses a wildcard, and has an unexpected message on the way. */
static void direct_calls(ring *link)
{
    const MPI_Count count = (MPI_Count)link->in.bytes;
    MPIX_GpuRequest send;
    OK(MPIX_GpuSend(NULL, 0, MPI_BYTE, next, 1, QUEUE));
    OK(MPIX_GpuIsend(link->out, count, MPI_BYTE, next, 2, QUEUE, &send));
    OK(MPIX_GpuRecv(link->in.data, count, MPI_BYTE, MPI_ANY_SOURCE, 2, QUEUE, MPI_STATUS_IGNORE));
    OK(MPIX_GpuRecv(NULL, 0, MPI_BYTE, previous, MPI_ANY_TAG, QUEUE, MPI_STATUS_IGNORE));
    OK(MPIX_GpuWait(&send, MPI_STATUS_IGNORE));
}

static void persistent_calls(ring *link)
{
    OK(MPIX_GpuStartall(2, link->requests));
    OK(MPIX_GpuWaitall(2, link->requests, MPI_STATUSES_IGNORE));
    OK(MPIX_GpuExchange(2, link->requests, MPI_STATUSES_IGNORE));
}

/* Sends more than the FIFO holds, to ranks that are in a persistent wait. */
static void flood(ring *link)
{
    enum { MESSAGES = 36 };
    for (int i = 0; rank == 0 && i < MESSAGES; i++)
        OK(MPIX_GpuSend(link->out, 16 * KIB, MPI_BYTE, 1, 0, QUEUE));
    OK(MPIX_GpuExchange(2, link->requests, MPI_STATUSES_IGNORE));
    for (int i = 0; rank == 1 && i < MESSAGES; i++)
        OK(MPIX_GpuRecv(link->in.data, 16 * KIB, MPI_BYTE, 0, 0, QUEUE, MPI_STATUS_IGNORE));
}

TEST(a_persistent_wait_takes_direct_messages_with_no_cpu)
{
    NEED_CPU_FREE();
    run_stopped(flood, 16 * KIB);
}

TEST(small_direct_messages_need_no_cpu)
{
    NEED_CPU_FREE();
    run_stopped(direct_calls, 16);
}

TEST(large_direct_messages_need_no_cpu)
{
    NEED_CPU_FREE();
    run_stopped(direct_calls, 24 * MIB);
}

TEST(small_persistent_messages_need_no_cpu)
{
    NEED_CPU_FREE();
    run_stopped(persistent_calls, 16);
}

TEST(large_persistent_messages_need_no_cpu)
{
    NEED_CPU_FREE();
    run_stopped(persistent_calls, 24 * MIB);
}

GROUP(cpu_free, CASE(small_direct_messages_need_no_cpu), CASE(large_direct_messages_need_no_cpu),
      CASE(small_persistent_messages_need_no_cpu), CASE(large_persistent_messages_need_no_cpu),
      CASE(a_persistent_wait_takes_direct_messages_with_no_cpu));
