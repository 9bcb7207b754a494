#include "trial.h"

#include <stdio.h>

enum { BATCH = 20 };

finding trial_say(enum result result, const char *detail)
{
    finding said = {result, ""};
    snprintf(said.detail, sizeof said.detail, "%s", detail);
    return said;
}

info_value trial_ask(const trial *self, const char *key)
{
    return info_get(self->stream.queue, self->to, key);
}

finding trial_result_of(int status)
{
    return status == MPI_SUCCESS ? trial_say(HOLDS, "") : trial_say(FAILS, MPIX_GpuLast_error());
}

finding trial_check_data(trial *self, int status)
{
    if (status != MPI_SUCCESS || MPIX_GpuQueue_wait(self->stream.queue) != MPI_SUCCESS)
        return trial_say(FAILS, MPIX_GpuLast_error());
    return harness_mismatches(&self->stream) ? trial_say(FAILS, "wrong bytes have arrived")
                                             : trial_say(HOLDS, "");
}

int trial_pair_up(trial *self, int bytes)
{
    MPIX_GpuQueue queue = self->stream.queue;
    for (int i = 0; i < 2; i++)
        if (self->requests[i] != MPIX_GPU_REQUEST_NULL)
            MPIX_GpuRequest_free(&self->requests[i]);
    int status = MPIX_GpuRecv_init(self->in, bytes, MPI_BYTE, self->from, 0, queue,
                                   &self->requests[RECEIVE]);
    if (status == MPI_SUCCESS)
        status = MPIX_GpuSend_init(self->out, bytes, MPI_BYTE, self->to, 0, queue,
                                   &self->requests[SEND]);
    return status == MPI_SUCCESS ? MPIX_GpuMatchall(2, self->requests) : status;
}

static int start_then_wait(trial *self)
{
    const int status = MPIX_GpuStartall(2, self->requests);
    return status == MPI_SUCCESS ? MPIX_GpuWaitall(2, self->requests, MPI_STATUSES_IGNORE) : status;
}

/* The ranks take turns as the root. */
static int broadcast(trial *self, int bytes)
{
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    const int root = (int)(self->round % (uint64_t)size);
    if (self->rank == root)
        harness_copy(&self->stream, self->in, self->out, (size_t)bytes);
    return MPIX_GpuBcast(self->in, bytes, MPI_BYTE, root, self->stream.queue);
}

static int enqueue_batch(trial *self, int bytes, enum style style, void *graph)
{
    int status = MPI_SUCCESS;
    for (int i = 0; i < BATCH && status == MPI_SUCCESS; i++) {
        harness_fill(&self->stream, self->out, (size_t)bytes, ++self->round);
        if (style == GRAPH)
            harness_replay(&self->stream, graph);
        else if (style == PERSISTENT)
            status = MPIX_GpuExchange(2, self->requests, MPI_STATUSES_IGNORE);
        else if (style == START_THEN_WAIT)
            status = start_then_wait(self);
        else if (style == BROADCAST)
            status = broadcast(self, bytes);
        else
            status =
                MPIX_GpuSendrecv(self->out, bytes, MPI_BYTE, self->to, 0, self->in, bytes, MPI_BYTE,
                                 self->from, 0, self->stream.queue, MPI_STATUS_IGNORE);
        harness_check(&self->stream, self->in, (size_t)bytes, self->round, 0);
    }
    return status;
}

bool trial_all_say(bool yes)
{
    int all = yes;
    harness_allreduce(&all, 1, MPI_INT, MPI_LAND);
    return all;
}

finding trial_run_under_load(trial *self, int smaller, int larger, enum style style)
{
    finding found = trial_say(HOLDS, "");
    for (int half = 0; half < 2 && trial_all_say(found.result == HOLDS); half++) {
        const int bytes = half ? larger : smaller;
        const double end = MPI_Wtime() + self->seconds / 2;
        const uint64_t last_round = self->round + self->least_rounds;
        void *graph = NULL;
        found = trial_result_of(style == DIRECT || style == BROADCAST ? MPI_SUCCESS
                                                                      : trial_pair_up(self, bytes));
        if (!trial_all_say(found.result == HOLDS))
            break;
        if (style == GRAPH) {
            harness_capture(&self->stream);
            MPIX_GpuExchange(2, self->requests, MPI_STATUSES_IGNORE);
            graph = harness_capture_end(&self->stream);
        }
        do
            found = trial_check_data(self, enqueue_batch(self, bytes, style, graph));
        while (trial_all_say(found.result == HOLDS &&
                             (MPI_Wtime() < end || self->round < last_round)));
        if (graph)
            harness_graph_free(&self->stream, graph);
    }
    return found;
}

enum result trial_report(int rank, const char *text, finding mine)
{
    static const char *const words[] = {"unused", "holds", "FAILS", "FAILS"};
    struct {
        int result, rank;
    } worst = {(int)mine.result, rank};
    harness_allreduce(&worst, 1, MPI_2INT, MPI_MAXLOC);
    MPI_Bcast(mine.detail, sizeof mine.detail, MPI_CHAR, worst.rank, MPI_COMM_WORLD);
    if (rank == 0) {
        printf("  %-7s%s", words[worst.result], text);
        if (worst.result >= SLOWS)
            printf("\n         on rank %d: %s%s", worst.rank, mine.detail,
                   worst.result == SLOWS ? "\n         Messages are still right, but slower." : "");
        else if (*mine.detail)
            printf(" (%s)", mine.detail);
        putchar('\n');
        fflush(stdout);
    }
    return (enum result)worst.result;
}

finding trial_open(trial *self, int kind, const char *ordered)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "ordered", ordered);
    const finding opened = trial_result_of(harness_open(&self->stream, kind, MPI_COMM_WORLD, info));
    MPI_Info_free(&info);
    if (opened.result != HOLDS)
        return opened;
    self->requests[RECEIVE] = self->requests[SEND] = MPIX_GPU_REQUEST_NULL;
    self->out = harness_alloc(&self->stream, HARNESS_NATIVE, LARGEST);
    self->in = harness_alloc(&self->stream, HARNESS_NATIVE, LARGEST);
    return opened;
}

void trial_close(trial *self)
{
    MPIX_GpuQueue_free(&self->stream.queue);
    harness_free(&self->stream, HARNESS_NATIVE, self->out);
    harness_free(&self->stream, HARNESS_NATIVE, self->in);
    harness_close(&self->stream);
}
