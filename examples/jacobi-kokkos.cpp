// jacobi.cu in Kokkos, on its default execution space. CMakeLists.txt builds it.
#include <mpix_gpu_kokkos.hpp>

#include <cinttypes>
#include <cstdio>
#include <cstring>

using Space = Kokkos::DefaultExecutionSpace;
using Field = Kokkos::View<double **, Space>;
constexpr int SIDE = 101;

// The checksum covers every bit of every owned cell, and is the same for any number of ranks.
static void report(MPI_Comm grid, const Field &field, const int origin[2])
{
    const auto u = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), field);
    double heat = 0;
    std::uint64_t checksum = 0, bits;
    for (int i = 1; i < u.extent_int(0) - 1; i++)
        for (int j = 1; j < u.extent_int(1) - 1; j++) {
            const std::uint64_t cell = (origin[0] + i - 1) * SIDE + origin[1] + j - 1;
            std::memcpy(&bits, &u(i, j), sizeof bits);
            heat += u(i, j);
            checksum += (bits ^ bits >> 32) * (2 * cell + 1);
        }
    MPI_Allreduce(MPI_IN_PLACE, &heat, 1, MPI_DOUBLE, MPI_SUM, grid);
    MPI_Allreduce(MPI_IN_PLACE, &checksum, 1, MPI_UINT64_T, MPI_SUM, grid);
    if (origin[0] == 0 && origin[1] == 0)
        std::printf("heat %.8g, checksum %016" PRIx64 "\n", heat, checksum);
}

void solve(MPI_Comm grid)
{
    int ranks[2], periods[2], place[2], origin[2], owned[2];
    MPI_Cart_get(grid, 2, ranks, periods, place);
    for (int d = 0; d < 2; d++) {
        origin[d] = SIDE * place[d] / ranks[d];
        owned[d] = SIDE * (place[d] + 1) / ranks[d] - origin[d];
    }
    Field u("u", owned[0] + 2, owned[1] + 2), next("next", owned[0] + 2, owned[1] + 2);
    if (origin[0] == 0) // the ghosts beyond the top edge are hot, and the other edges cold
        for (const Field &each : {u, next})
            Kokkos::deep_copy(Kokkos::subview(each, 0, Kokkos::ALL), 1);

    const Space space;
    const Kokkos::MDRangePolicy<Space, Kokkos::Rank<2>> inside(space, {1, 1},
                                                               {owned[0] + 1, owned[1] + 1});
    MPIXGpu::Halo<Space> halo(space, grid, MPIXGpu::Ghosts(1), u);
    for (int step = 0; step < 300; step++) {
        halo.enqueueGather(u);
        Kokkos::parallel_for(
            inside, KOKKOS_LAMBDA(int i, int j) {
                next(i, j) = 0.25 * (u(i, j - 1) + u(i, j + 1) + u(i - 1, j) + u(i + 1, j));
            });
        std::swap(u, next);
    }
    halo.queue().wait(); // on a GPU, the only time that the CPU waits
    report(grid, u, origin);
}

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): errors are fatal here
{
    int size, ranks[2] = {};
    const int periods[2] = {};
    MPI_Comm grid;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Dims_create(size, 2, ranks);
    MPI_Cart_create(MPI_COMM_WORLD, 2, ranks, periods, 0, &grid);
    Kokkos::initialize(argc, argv);
    solve(grid);
    Kokkos::finalize();
    MPI_Comm_free(&grid);
    return MPI_Finalize();
}
