// Particles drift along a periodic line, and migrate to the rank that owns their cell. Only the GPU
// knows how many there are, so the CPU waits only at the end.
#include <utility>

#include "tiles.h"

enum { SIDE = 67, PARTICLES_IN_A_CELL = 16, CAPACITY = SIDE * PARTICLES_IN_A_CELL, STEPS = 40 };
enum { DOWN, UP, STAYS }; // the first two are MPI's order of neighbours

// Positions and speeds are multiples of 1/16, so they are exact.
struct particle {
    double x, speed, id;
};

// Each step has its own, so that none needs clearing.
struct counts {
    MPI_Count present, going[3], placed[3], arriving[2];
};

ANYWHERE static int direction(const tile<1> &line, double x)
{
    return x < line.origin[0] ? DOWN : x >= line.origin[0] + line.owned[0] ? UP : STAYS;
}

int main()
{
    const tile<1> line(SIDE, true);
    particle *now = allocate<particle>(CAPACITY), *next = allocate<particle>(CAPACITY);
    particle *out = allocate<particle>(CAPACITY), *in = allocate<particle>(CAPACITY);
    counts *count = allocate<counts>(STEPS + 1);
    double *density = allocate(line.cells), *ids = allocate(line.cells);
    MPI_Datatype type;
    MPI_Type_contiguous(3, MPI_DOUBLE, &type);
    MPI_Type_commit(&type);
    MPIX_GpuQueue_create(line.comm, STREAM_KIND, stream, MPI_INFO_NULL, &queue);

    for_each(line.owned[0] * PARTICLES_IN_A_CELL, [=] KERNEL(int i) {
        const int id = line.origin[0] * PARTICLES_IN_A_CELL + i;
        now[take(&count->present)] = {id / 16.0, (id * id % 31 - 15) / 16.0, id + 1.0};
    });

    // The host does not know the counts, so each kernel covers the capacity.
    for (int step = 0; step < STEPS; step++, count++) {
        for_each(CAPACITY, [=] KERNEL(int i) {
            if (i < count->present)
                take(&count->going[direction(line, now[i].x += now[i].speed)]);
        });
        // The particles for the two neighbours lie back to back.
        for_each(CAPACITY, [=] KERNEL(int i) {
            if (i >= count->present)
                return;
            const int to = direction(line, now[i].x);
            particle *first = to == STAYS ? next : to == DOWN ? out : out + count->going[DOWN];
            first[take(&count->placed[to])] = now[i];
        });
        MPIX_GpuNeighbor_alltoallv_counted(out, count->going, CAPACITY, in, count->arriving,
                                           CAPACITY, type, queue);
        for_each(CAPACITY, [=] KERNEL(int i) {
            const MPI_Count arrived = count->arriving[DOWN] + count->arriving[UP];
            if (i == 0)
                count[1].present = count->going[STAYS] + arrived;
            if (i >= arrived)
                return;
            in[i].x += in[i].x < 0 ? SIDE : in[i].x >= SIDE ? -SIDE : 0;
            next[count->going[STAYS] + i] = in[i];
        });
        std::swap(now, next);
    }

    for_each(CAPACITY, [=] KERNEL(int i) {
        if (i >= count->present || direction(line, now[i].x) != STAYS)
            return;
        const int cell = static_cast<int>(now[i].x) - line.origin[0] + 1;
        add(&density[cell], 1);
        add(&ids[cell], now[i].id);
    });
    MPIX_GpuQueue_free(&queue);
    MPI_Type_free(&type);
    line.report("particles", density);
    line.report("ids", ids);
    return MPI_Finalize();
}
