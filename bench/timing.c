/* Times a step that all ranks take together. */
#include "timing.h"

#include "options.h"

enum { MOST_STEPS = 200, SAMPLE_US = 100000 };

/* Microseconds a step, after a sample to warm up. */
static void sample(const timing *job, int steps, int samples, double times[])
{
    void *graph = NULL;
    if (job->captures) {
        harness_capture(job->stream);
        job->enqueue(job->context, steps);
        graph = harness_capture_end(job->stream);
    }
    for (int i = -1; i < samples; i++) {
        harness_sync(job->stream);
        harness_barrier(job->comm);
        const double start = MPI_Wtime();
        if (graph)
            harness_replay(job->stream, graph);
        else
            job->enqueue(job->context, steps);
        harness_sync(job->stream);
        harness_barrier(job->comm);
        if (i >= 0)
            times[i] = (MPI_Wtime() - start) * 1e6 / steps;
    }
    if (graph)
        harness_graph_free(job->stream, graph);
}

void run_steps(const timing *job, int steps)
{
    sample(job, steps, 0, NULL);
}

summary time_steps(const timing *job, int samples, int *steps)
{
    double times[MOST_SAMPLES];
    if (!*steps) {
        sample(job, 2, 1, times);
        const double fitting = SAMPLE_US / times[0];
        *steps = fitting > MOST_STEPS ? MOST_STEPS : fitting < 2 ? 2 : (int)fitting;
        MPI_Bcast(steps, 1, MPI_INT, 0, job->comm);
    }
    sample(job, *steps, samples, times);
    return summarise(times, samples);
}
