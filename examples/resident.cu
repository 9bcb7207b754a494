// jacobi.cu in one kernel, which exchanges the halo itself and works on the interior meanwhile. It
// has one block, so its barriers are cheap. With more blocks, one would make the calls, between
// barriers of the whole grid.
#include <mpix_gpu_device.h>

#include "tiles.h"

struct problem {
    double *fields[2];
    MPIX_GpuDeviceRequest gathers[2];
    int rows, columns;
};

KERNEL static void relax(const problem &job, int from, bool rim, int thread, int threads)
{
    const double *u = job.fields[from];
    const int row = job.columns + 2;
    for (int i = thread; i < job.rows * job.columns; i += threads) {
        const int y = i / job.columns + 1, x = i % job.columns + 1, at = y * row + x;
        if (rim == (y == 1 || y == job.rows || x == 1 || x == job.columns))
            job.fields[1 - from][at] = 0.25 * (u[at - 1] + u[at + 1] + u[at - row] + u[at + row]);
    }
}

// Both calls are barriers of the block. After a failure, MPIX_GpuQueue_free reports the cause.
KERNEL static void solve(const problem &job, int thread, int threads)
{
    for (int step = 0; step < 300; step++) {
        if (START(job.gathers[step % 2]))
            return;
        relax(job, step % 2, false, thread, threads);
        if (WAIT(job.gathers[step % 2]))
            return;
        relax(job, step % 2, true, thread, threads);
    }
}

int main()
{
    const tile<2> grid(101, false);
    double *u = allocate(grid.cells), *next = allocate(grid.cells);
    problem job = {{u, next}, {}, grid.owned[0], grid.owned[1]};
    if (grid.origin[0] == 0)
        for_each(grid.sizes[1], [=] KERNEL(int x) { u[x] = next[x] = 1; });

    MPIX_GpuHalo halo;
    MPIX_GpuQueue_create(grid.comm, STREAM_KIND, stream, MPI_INFO_NULL, &queue);
    MPIX_GpuHalo_create_grid(2, grid.sizes, grid.owned, ones, MPI_ORDER_C, ones, ones, 0,
                             MPI_DOUBLE, 1, MPI_INFO_NULL, queue, &halo);
    for (int which = 0; which < 2; which++) {
        void *fields[] = {job.fields[which]};
        MPIX_GpuHalo_get_device_gather(halo, fields, &job.gathers[which]);
    }
    for_each(BLOCK, [=] KERNEL(int thread) { solve(job, thread, BLOCK); });
    MPIX_GpuHalo_free(&halo);
    MPIX_GpuQueue_free(&queue);
    grid.report("heat", u);
    return MPI_Finalize();
}
