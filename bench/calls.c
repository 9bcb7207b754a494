/* Times, counts and checks for the cases of the benchmark of calls. */
#include "calls.h"

#include "harness/queue-info.h"
#include "timing.h"

/* The library maps a buffer at its second use, and NCCL connects at the first. */
enum { WARM_UP_STEPS = 4 };

typedef struct step {
    harness *stream;
    char *spare;
    void (*call)(void *context);
    void *context;
} step;

static void enqueue_steps(void *context, int steps)
{
    const step *self = context;
    for (int i = 0; i < steps; i++) {
        harness_step(self->stream, self->spare, self->spare);
        self->call(self->context);
    }
}

summary call_time(call_row *row, void (*call)(void *context), void *context)
{
    step each = {row->stream, harness_alloc(row->stream, HARNESS_NATIVE, 1), call, context};
    timing job = {row->stream, row->comm, false, enqueue_steps, &each};
    run_steps(&job, WARM_UP_STEPS);
    const long long before = info_number(row->stream->queue, row->rank, "launches");
    run_steps(&job, 1);
    row->launches = info_number(row->stream->queue, row->rank, "launches") - before;
    job.captures = row->captures;
    const summary time = time_steps(&job, row->samples, &row->steps);
    harness_free(row->stream, HARNESS_NATIVE, each.spare);
    return time;
}

void call_verify(const call_row *row, size_t wrong)
{
    if (wrong)
        harness_die("mpix-gpu-bench: the case %s has %zu wrong results on rank %d in mode %s",
                    pattern_names[row->pattern], wrong, row->rank, mode_names[row->mode]);
    harness_barrier(row->comm);
}

char *call_upload(const call_row *row, const void *values, size_t bytes)
{
    char *buffer = harness_alloc(row->stream, HARNESS_NATIVE, bytes);
    harness_copy(row->stream, buffer, values, bytes);
    harness_sync(row->stream);
    return buffer;
}

void *call_download(const call_row *row, const char *buffer, size_t bytes)
{
    void *values = harness_calloc(bytes, 1);
    harness_copy(row->stream, values, buffer, bytes);
    harness_sync(row->stream);
    return values;
}
