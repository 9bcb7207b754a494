// Waves in a shallow basin with walls, on a staggered grid: the height is in the cells, and the two
// velocities are on their faces. The three arrays differ in shape, and share one joined halo.
#include <utility>

#include "tiles.h"

enum { SIDE = 67, STEPS = 60 };
enum { FLOW_Y, FLOW_X, HEIGHT, FIELDS }; // velocity d is on the faces across dimension d

struct field {
    double *now, *next;
    int sizes[2], owned[2];

    // The owned cells begin at 0, and the ghosts are around them.
    ANYWHERE int at(int y, int x) const
    {
        return (y + 1) * sizes[1] + x + 1;
    }

    ANYWHERE double operator()(int y, int x) const
    {
        return now[at(y, x)];
    }
};

// A rank owns the face below each of its cells. The last rank also owns the face at the wall.
static field make_field(const tile<2> &grid, int which)
{
    field made;
    for (int d = 0; d < 2; d++) {
        made.owned[d] = grid.owned[d] + (d == which && grid.origin[d] + grid.owned[d] == SIDE);
        made.sizes[d] = made.owned[d] + 2;
    }
    made.now = allocate(made.sizes[0] * made.sizes[1]);
    made.next = allocate(made.sizes[0] * made.sizes[1]);
    return made;
}

// No exchange touches the ghosts beyond a wall, so the water is at rest there.
static void accelerate(const tile<2> &grid, int d, field flow, field height)
{
    for_each(flow.owned[0] * flow.owned[1], [=] KERNEL(int i) {
        const int y = i / flow.owned[1], x = i % flow.owned[1];
        if ((grid.origin[d] + (d ? x : y)) % SIDE == 0) // nothing flows through a wall
            return;
        const double slope = height(y, x) - height(y - (d == 0), x - (d == 1));
        const double around = flow(y - 1, x) + flow(y + 1, x) + flow(y, x - 1) + flow(y, x + 1);
        flow.next[flow.at(y, x)] = flow(y, x) / 2 + around / 8 - slope / 4;
    });
}

static void fill_cells(field height, field v, field u)
{
    for_each(height.owned[0] * height.owned[1], [=] KERNEL(int i) {
        const int y = i / height.owned[1], x = i % height.owned[1];
        const double outflow = v(y + 1, x) - v(y, x) + u(y, x + 1) - u(y, x);
        height.next[height.at(y, x)] = height(y, x) - outflow / 4;
    });
}

int main()
{
    const tile<2> grid(SIDE, false);
    field all[FIELDS];
    MPIX_GpuHalo parts[FIELDS], halo;
    MPIX_GpuQueue_create(grid.comm, STREAM_KIND, stream, MPI_INFO_NULL, &queue);
    for (int i = 0; i < FIELDS; i++) {
        all[i] = make_field(grid, i);
        MPIX_GpuHalo_create_grid(2, all[i].sizes, all[i].owned, ones, MPI_ORDER_C, ones, ones, 0,
                                 MPI_DOUBLE, 1, MPI_INFO_NULL, queue, &parts[i]);
    }
    MPIX_GpuHalo_join(FIELDS, parts, MPI_INFO_NULL, &halo);
    for (MPIX_GpuHalo &part : parts)
        MPIX_GpuHalo_free(&part);

    double *const start = all[HEIGHT].now;
    for_each(grid.cells, [=] KERNEL(int i) { start[i] = grid.global(i) % 100 == 0; });
    for (int step = 0; step < STEPS; step++) {
        void *fields[] = {all[FLOW_Y].now, all[FLOW_X].now, all[HEIGHT].now};
        MPIX_GpuHalo_gather(halo, fields);
        for (int d = 0; d < 2; d++)
            accelerate(grid, d, all[d], all[HEIGHT]);
        fill_cells(all[HEIGHT], all[FLOW_Y], all[FLOW_X]);
        for (field &each : all)
            std::swap(each.now, each.next);
    }
    MPIX_GpuHalo_free(&halo);
    MPIX_GpuQueue_free(&queue);
    grid.report("water", all[HEIGHT].now);
    return MPI_Finalize();
}
