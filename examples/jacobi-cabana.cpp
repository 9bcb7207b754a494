// jacobi.cu in Cabana, with either of two back ends. CMakeLists.txt builds it.
//
// Usage: jacobi-cabana [mpix|mpi [SIDE [STEPS]]]
#include <Cabana_Grid.hpp>
#include <mpix_gpu_cabana.hpp>

#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace Grid = Cabana::Grid;
using Space = Kokkos::DefaultExecutionSpace;
using Mesh = Grid::UniformMesh<double, 2>;
using Field = Grid::Array<double, Grid::Cell, Mesh, Space::memory_space>;

// The checksum covers every bit of every owned cell, and is the same for any number of ranks.
static void report(const Field &field, int side, double step_seconds)
{
    const auto &tile = *field.layout()->localGrid();
    const auto whole = tile.indexSpace(Grid::Own(), Grid::Cell(), Grid::Global());
    const auto u = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), field.view());
    MPI_Comm comm = tile.globalGrid().comm();
    double heat = 0;
    std::uint64_t checksum = 0, bits;
    for (long row = whole.min(0); row < whole.max(0); row++)
        for (long column = whole.min(1); column < whole.max(1); column++) {
            const double value = u(row - whole.min(0) + 1, column - whole.min(1) + 1, 0);
            std::memcpy(&bits, &value, sizeof bits);
            heat += value;
            checksum += (bits ^ bits >> 32) * (2 * (row * side + column) + 1);
        }
    MPI_Allreduce(MPI_IN_PLACE, &heat, 1, MPI_DOUBLE, MPI_SUM, comm);
    MPI_Allreduce(MPI_IN_PLACE, &checksum, 1, MPI_UINT64_T, MPI_SUM, comm);
    MPI_Allreduce(MPI_IN_PLACE, &step_seconds, 1, MPI_DOUBLE, MPI_MAX, comm);
    if (tile.globalGrid().blockId() == 0)
        std::printf("heat %.8g, checksum %016" PRIx64 ", %.2f us a step\n", heat, checksum,
                    step_seconds * 1e6);
}

// This is plain Cabana. `Tag` is Cabana::Mpi or Cabana::MpixGpu.
template <class Tag> void solve(int side, int steps)
{
    const auto mesh = Grid::createUniformGlobalMesh(
        std::array<double, 2>{0, 0}, std::array<double, 2>{1, 1}, std::array<int, 2>{side, side});
    const auto grid = Grid::createGlobalGrid(MPI_COMM_WORLD, mesh, std::array<bool, 2>{},
                                             Grid::DimBlockPartitioner<2>());
    const auto tile = Grid::createLocalGrid(grid, 1);
    const auto layout = Grid::createArrayLayout(tile, 1, Grid::Cell());
    Field now("now", layout), next("next", layout);
    if (grid->onLowBoundary(0)) // the ghosts beyond the top edge are hot, and the other edges cold
        for (const Field &each : {now, next})
            Kokkos::deep_copy(Kokkos::subview(each.view(), 0, Kokkos::ALL, 0), 1);

    const Space space;
    const auto halo = Grid::createHalo<Tag>(Grid::FaceHaloPattern<2>(), 1, now);
    const auto inside = tile->indexSpace(Grid::Own(), Grid::Cell(), Grid::Local());
    const int warm_up = steps / 10;
    double began = 0;
    for (int step = 0; step < steps; step++) {
        if (step == warm_up) {
            space.fence();
            MPI_Barrier(grid->comm());
            began = MPI_Wtime();
        }
        halo->gather(space, now);
        const auto u = now.view(), v = next.view();
        Grid::grid_parallel_for(
            "relax", space, inside, KOKKOS_LAMBDA(int i, int j) {
                v(i, j, 0) =
                    0.25 * (u(i, j - 1, 0) + u(i, j + 1, 0) + u(i - 1, j, 0) + u(i + 1, j, 0));
            });
        std::swap(now, next);
    }
    space.fence();
    report(now, side, (MPI_Wtime() - began) / (steps - warm_up));
}

// Returns 0 unless the text is a number from 1 to a million.
static int number(const char *text)
{
    char *end;
    const long value = std::strtol(text, &end, 10);
    return *end || value < 1 || value > 1000000 ? 0 : static_cast<int>(value);
}

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): errors are fatal here
{
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    Kokkos::initialize(argc, argv);
    const std::string tag = argc > 1 ? argv[1] : "mpix";
    const int side = argc > 2 ? number(argv[2]) : 101, steps = argc > 3 ? number(argv[3]) : 300;
    const bool is_valid = argc <= 4 && (tag == "mpix" || tag == "mpi") && side >= ranks && steps;
    if (is_valid)
        (tag == "mpix" ? solve<Cabana::MpixGpu> : solve<Cabana::Mpi>)(side, steps);
    else if (rank == 0)
        std::fputs("usage: jacobi-cabana [mpix|mpi [SIDE [STEPS]]]\n"
                   "SIDE is at least the number of ranks. Both numbers are from 1 to 1000000.\n",
                   stderr);
    Kokkos::finalize();
    MPI_Finalize();
    return is_valid ? 0 : 2;
}
