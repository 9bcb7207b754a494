// cg.cu in one kernel, which exchanges the halo, sums the dot products and tests for convergence
// itself. As in resident.cu, it has one block, for which each start and wait is a barrier.
#include <mpix_gpu_device.h>

#include "poisson.h"

// The two take turns, so the barriers of one lie between the other's clearing and its next use.
enum { R_DOT_R, P_DOT_Q, DOTS };

struct problem {
    tile<2> grid;
    double *x, *r, *p, *q, *terms, *dots, *iterations;
    MPIX_GpuDeviceRequest gather, sums[DOTS];
};

// This and the next return false if the queue has failed. MPIX_GpuQueue_free reports the cause.
// The calls are long, so the kernel compiles much faster with one copy of them.
KERNEL __attribute__((noinline)) static bool complete(MPIX_GpuDeviceRequest request)
{
    return !START(request) && !WAIT(request);
}

// Adds the terms of all threads of all ranks into dots[which].
KERNEL static bool sum(const problem &job, int which, double term, int thread)
{
    add(&job.terms[which], term);
    const bool done = complete(job.sums[which]);
    if (thread == 0)
        job.terms[which] = 0;
    return done;
}

// Sets q to the matrix times p, and returns this thread's part of p.q.
KERNEL static double multiply(const problem &job, int thread)
{
    double term = 0;
    for (int i = thread; i < job.grid.cells; i += BLOCK) {
        job.q[i] = product(job.grid, job.p, i);
        term += job.p[i] * job.q[i];
    }
    return term;
}

// Moves x along p, and returns this thread's part of r.r.
KERNEL static double advance(const problem &job, double length, int thread)
{
    double term = 0;
    for (int i = thread; i < job.grid.cells; i += BLOCK) {
        job.x[i] += length * job.p[i];
        job.r[i] -= length * job.q[i];
        term += job.r[i] * job.r[i];
    }
    return term;
}

KERNEL static void solve(const problem &job, int thread)
{
    double length = 0, last = 0;
    for (int done = 0; sum(job, R_DOT_R, advance(job, length, thread), thread); done++) {
        // Every rank has the same bits, so all stop together.
        const double residual = job.dots[R_DOT_R];
        if (thread == 0)
            *job.iterations = done;
        if (residual < 1e-22 || done == MOST_ITERATIONS)
            return;
        for (int i = thread; i < job.grid.cells; i += BLOCK)
            job.p[i] = job.r[i] + (done ? residual / last : 0) * job.p[i];
        if (!complete(job.gather) || !sum(job, P_DOT_Q, multiply(job, thread), thread))
            return;
        length = residual / job.dots[P_DOT_Q];
        last = residual;
    }
}

int main()
{
    const tile<2> grid(SIDE, false);
    const int cells = grid.cells;
    double *x = allocate(cells), *r = allocate(cells), *p = allocate(cells), *q = allocate(cells);
    problem job = {grid, x, r, p, q, allocate(DOTS), allocate(DOTS), allocate(1), {}, {}};
    void *fields[] = {p};

    MPIX_GpuHalo halo;
    MPIX_GpuRequest sums[DOTS];
    MPIX_GpuQueue_create(grid.comm, STREAM_KIND, stream, MPI_INFO_NULL, &queue);
    MPIX_GpuHalo_create_grid(2, grid.sizes, grid.owned, ones, MPI_ORDER_C, ones, ones, 0,
                             MPI_DOUBLE, 1, MPI_INFO_NULL, queue, &halo);
    MPIX_GpuHalo_get_device_gather(halo, fields, &job.gather);
    for (int i = 0; i < DOTS; i++) {
        MPIX_GpuAllreduce_init(&job.terms[i], &job.dots[i], 1, MPI_DOUBLE, MPI_SUM, queue,
                               MPI_INFO_NULL, &sums[i]);
        MPIX_GpuRequest_get_device(sums[i], &job.sums[i]);
    }

    // The right-hand side is that of the known solution.
    for_each(cells, [=] KERNEL(int i) { p[i] = solution(grid, i); });
    MPIX_GpuHalo_gather(halo, fields);
    for_each(cells, [=] KERNEL(int i) { r[i] = product(grid, p, i); });
    for_each(BLOCK, [=] KERNEL(int thread) { solve(job, thread); });
    for (MPIX_GpuRequest &request : sums)
        MPIX_GpuRequest_free(&request);
    MPIX_GpuHalo_free(&halo);
    MPIX_GpuQueue_free(&queue);

    const bool solved = report_error(grid, x, static_cast<int>(to_host(job.iterations, 1)[0]));
    MPI_Finalize();
    return solved ? 0 : 1;
}
