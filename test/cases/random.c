/* Random legal programs, run once with plain MPI and once with a queue. The bytes and the
 * statuses must be the same. TEST_SEED and TEST_PROGRAMS in the environment choose other programs.
 */
#include <stdlib.h>
#include <string.h>

#include "harness/pattern.h"
#include "random-program.h"
#include "support.h"

enum { RUNS = 2 };

typedef struct outcome {
    char *memory[RUNS];
    MPI_Status statuses[RUNS][2 * MOST_TRANSFERS]; /* as program.order */
} outcome;

static uint64_t content(int run)
{
    return (uint64_t)run * size + rank;
}

static void begin_plain(const transfer *self, char *memory, MPI_Comm comm, MPI_Request *request)
{
    if (self->sends)
        MPI_Isend(memory + self->offset, (int)self->bytes, MPI_BYTE, self->peer, self->tag, comm,
                  request);
    else
        MPI_Irecv(memory + self->offset, (int)self->bytes, MPI_BYTE, self->peer, self->tag, comm,
                  request);
}

/* Persistent transfers pair up apart from the others, and in the order of their match. No transfer
 * reads what another writes, so they may as well all begin first. */
static void run_plain(const program *self, int run, MPI_Comm apart, outcome *result)
{
    MPI_Request requests[MOST_TRANSFERS];
    MPI_Status statuses[MOST_TRANSFERS];
    char *memory = result->memory[run];
    for (size_t i = 0; i < self->bytes; i++)
        memory[i] = (char)harness_pattern(content(run), i);
    for (int i = 0; i < self->transfer_count; i++)
        begin_plain(&self->transfers[i], memory,
                    self->transfers[i].persistent ? apart : MPI_COMM_WORLD, &requests[i]);
    for (int i = 0; i < self->transfer_count; i++)
        harness_await(&requests[i], &statuses[i]);
    for (int i = 0; i < self->order_count; i++)
        result->statuses[run][i] = statuses[self->order[i]];
}

static void make_request(const transfer *self, char *memory, MPIX_GpuRequest *request)
{
    const MPI_Count count = (MPI_Count)self->bytes;
    if (self->sends)
        OK((self->persistent ? MPIX_GpuSend_init : MPIX_GpuIsend)(
            memory + self->offset, count, MPI_BYTE, self->peer, self->tag, QUEUE, request));
    else
        OK((self->persistent ? MPIX_GpuRecv_init : MPIX_GpuIrecv)(
            memory + self->offset, count, MPI_BYTE, self->peer, self->tag, QUEUE, request));
}

static void block(const transfer *first, const transfer *last, char *memory, MPI_Status *status)
{
    if (first != last)
        OK(MPIX_GpuSendrecv(memory + first->offset, (MPI_Count)first->bytes, MPI_BYTE, first->peer,
                            first->tag, memory + last->offset, (MPI_Count)last->bytes, MPI_BYTE,
                            last->peer, last->tag, QUEUE, status));
    else if (first->sends)
        OK(MPIX_GpuSend(memory + first->offset, (MPI_Count)first->bytes, MPI_BYTE, first->peer,
                        first->tag, QUEUE));
    else
        OK(MPIX_GpuRecv(memory + first->offset, (MPI_Count)first->bytes, MPI_BYTE, first->peer,
                        first->tag, QUEUE, status));
}

static void perform(const program *self, const program_step *step, char *memory,
                    MPIX_GpuRequest *requests, MPI_Status *statuses)
{
    if (step->action == DELAY || step->count == 0) {
        harness_delay(stream, (unsigned)step->count);
        return;
    }
    const int *order = self->order + step->first;
    const transfer *first = &self->transfers[order[0]];
    MPIX_GpuRequest some[MOST_TRANSFERS];
    for (int i = 0; i < step->count; i++)
        some[i] = requests[order[i]];
    statuses += step->first;
    if (step->action == BLOCK)
        block(first, &self->transfers[order[step->count - 1]], memory, &statuses[step->count - 1]);
    else if (step->action == BEGIN && !first->persistent)
        make_request(first, memory, &some[0]);
    else if (step->action == BEGIN)
        OK(MPIX_GpuStartall(step->count, some));
    else
        OK((step->action == WAIT ? MPIX_GpuWaitall : MPIX_GpuExchange)(step->count, some,
                                                                       statuses));
    for (int i = 0; i < step->count; i++)
        requests[order[i]] = some[i];
}

static void run_queued(const program *self, enum harness_memory kind_of_memory, outcome *result)
{
    char *memory = alloc_memory(kind_of_memory, self->bytes);
    MPIX_GpuRequest requests[MOST_TRANSFERS] = {MPIX_GPU_REQUEST_NULL};
    for (int i = 0; i < self->transfer_count; i++)
        if (self->transfers[i].persistent)
            make_request(&self->transfers[i], memory, &requests[i]);
    OK(MPIX_GpuMatchall(self->transfer_count, requests));
    for (int run = 0; run < RUNS; run++) {
        harness_fill(stream, memory, self->bytes, content(run));
        for (int i = 0; i < self->step_count; i++)
            perform(self, &self->steps[i], memory, requests, result->statuses[run]);
        harness_copy(stream, result->memory[run], memory, self->bytes);
    }
    for (int i = 0; i < self->transfer_count; i++)
        if (requests[i])
            OK(MPIX_GpuRequest_free(&requests[i]));
    OK(MPIX_GpuQueue_wait(QUEUE));
    free_memory(kind_of_memory, memory);
}

static void compare(const program *self, uint64_t seed, const outcome *plain, const outcome *queued)
{
    for (int run = 0; run < RUNS; run++) {
        if (memcmp(plain->memory[run], queued->memory[run], self->bytes) != 0)
            harness_die("program %llu gave other bytes on rank %d", (unsigned long long)seed, rank);
        for (const program_step *step = self->steps; step < self->steps + self->step_count; step++)
            for (int i = step->first; step->action != DELAY && i < step->first + step->count; i++) {
                const MPI_Status *wanted = &plain->statuses[run][i];
                int bytes;
                if (step->action == BEGIN || self->transfers[self->order[i]].sends)
                    continue;
                MPI_Get_count(wanted, MPI_BYTE, &bytes);
                EXPECT_STATUS(&queued->statuses[run][i], wanted->MPI_SOURCE, wanted->MPI_TAG,
                              (size_t)bytes);
            }
    }
}

TEST(random_programs_agree_with_plain_mpi)
{
    static program drawn;
    static outcome plain, queued;
    const size_t most = (size_t)MOST_TRANSFERS * 650 * KIB;
    MPI_Comm apart;
    MPI_Comm_dup(MPI_COMM_WORLD, &apart);
    for (int run = 0; run < RUNS; run++) {
        plain.memory[run] = buffer_of(HARNESS_PAGEABLE, most);
        queued.memory[run] = buffer_of(HARNESS_PINNED, most);
    }
    const uint64_t first = setting("TEST_SEED", 1);
    const uint64_t count = setting("TEST_PROGRAMS", 10 + (uint64_t)rounds(60));
    for (uint64_t seed = first; seed < first + count; seed++) {
        program_draw(seed, &drawn);
        for (int run = 0; run < RUNS; run++)
            run_plain(&drawn, run, apart, &plain);
        run_queued(&drawn, (seed + (uint64_t)rank) % 5 ? HARNESS_NATIVE : HARNESS_PINNED, &queued);
        compare(&drawn, seed, &plain, &queued);
    }
    MPI_Comm_free(&apart);
}

GROUP(random, CASE(random_programs_agree_with_plain_mpi));
