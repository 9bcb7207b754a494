// Each case runs with the tag MpixGpu on the default execution space, and with Cabana's own tag in
// host memory, which needs no GPU-aware MPI. The two must give the same values.
#include <Cabana_Grid.hpp>
#include <mpix_gpu_cabana.hpp>

#include <cstdio>
#include <numeric>

namespace Grid = Cabana::Grid;
using Values = std::vector<double>;

template <class CommSpace, class ExecutionSpace> struct Side {
    using Tag = CommSpace;
    using Space = ExecutionSpace;
    using Memory = typename Space::memory_space;
};
using Ours = Side<Cabana::MpixGpu, Kokkos::DefaultExecutionSpace>;
using Theirs = Side<Cabana::Mpi, Kokkos::DefaultHostExecutionSpace>;
template <class S>
constexpr bool on_host =
    Kokkos::SpaceAccessibility<typename S::Space, Kokkos::HostSpace>::accessible;

int rank, ranks, checks;
long messages;

// The back ends give the same values. To show which has run, this counts the messages in which
// Cabana's own sends particles.
extern "C" int MPI_Send(const void *data, int count, MPI_Datatype type, int to, int tag,
                        MPI_Comm comm)
{
    messages += type == MPI_BYTE;
    return PMPI_Send(data, count, type, to, tag, comm);
}

void require(bool holds, const char *what)
{
    checks++;
    if (holds)
        return;
    std::printf("wrong on rank %d: %s\n", rank, what);
    std::fflush(stdout);
    MPI_Abort(MPI_COMM_WORLD, 1);
}

#define COMPARE(run, ...)                                                                          \
    do {                                                                                           \
        const long before = messages;                                                              \
        const Values ours = run(Ours(), __VA_ARGS__);                                              \
        require(messages == before, "plain MPI has moved particles in " #run);                     \
        require(!ours.empty() && ours == run(Theirs(), __VA_ARGS__), #run "(" #__VA_ARGS__ ")");   \
    } while (0)

template <class Work> void require_refusal(const char *words, Work work)
{
    std::string message;
    try {
        work();
    } catch (const std::runtime_error &error) {
        message = error.what();
    }
    require(message.find(words) != std::string::npos, words);
}

// ---- Grids ----

template <std::size_t D> auto make_tile(bool periodic)
{
    std::array<double, D> low = {}, high;
    std::array<int, D> cells;
    std::array<bool, D> periods;
    for (std::size_t d = 0; d < D; d++) {
        high[d] = cells[d] = 17 - 2 * static_cast<int>(d); // the ranks' shares are uneven
        periods[d] = periodic;
    }
    const auto mesh = Grid::createUniformGlobalMesh(low, high, cells);
    return Grid::createLocalGrid(
        Grid::createGlobalGrid(MPI_COMM_WORLD, mesh, periods, Grid::DimBlockPartitioner<D>()), 2);
}

// The layout is fixed, so that both sides have the same values at the same offsets. The values are
// whole numbers, so that the order of a sum does not matter.
template <class S, class T, class Layout, class Tile, class Entity>
auto make_array(const Tile &tile, int components, Entity entity)
{
    const auto array = Grid::createArray<T, Layout, typename S::Memory>(
        "array", Grid::createArrayLayout(tile, components, entity));
    const auto host = Kokkos::create_mirror_view(array->view());
    for (std::size_t k = 0; k < host.span(); k++)
        host.data()[k] = static_cast<T>((k * 7919 + rank * 104729UL) % 10007);
    Kokkos::deep_copy(array->view(), host);
    return *array;
}

template <class View> void record(Values &values, const View &view)
{
    const auto host = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), view);
    values.insert(values.end(), host.data(), host.data() + host.span());
}

template <class S, class Pattern> Values mixed_arrays(S, Pattern pattern, bool periodic, int width)
{
    const typename S::Space space;
    const auto tile = make_tile<Pattern::num_space_dim>(periodic);
    const auto a = make_array<S, double, Kokkos::LayoutLeft>(tile, 3, Grid::Cell());
    const auto b = make_array<S, float, Kokkos::LayoutRight>(tile, 2, Grid::Node());
    const auto c = make_array<S, int, Kokkos::LayoutLeft>(tile, 1, Grid::Face<Grid::Dim::J>());
    const auto halo = Grid::createHalo<typename S::Tag>(pattern, width, a, b, c);
    Values values;
    const auto record_all = [&] {
        record(values, a.view());
        record(values, b.view());
        record(values, c.view());
    };
    halo->scatter(space, Grid::ScatterReduce::Min(), a, b, c);
    record_all();
    halo->scatter(space, Grid::ScatterReduce::Sum(), a, b, c);
    record_all();
    halo->gather(space, a, b, c);
    record_all();
    halo->scatter(space, Grid::ScatterReduce::Sum(), a, b, c);
    halo->scatter(space, Grid::ScatterReduce::Replace(), a, b, c);
    record_all();
    const auto fresh = make_array<S, double, Kokkos::LayoutLeft>(tile, 3, Grid::Cell());
    halo->scatter(space, Grid::ScatterReduce::Max(), fresh, b, c);
    record(values, fresh.view());
    return values;
}

// One halo serves both layouts and subarrays, on instances and arrays that end before it does.
template <class S> Values other_arrays(S, int first_component)
{
    const auto tile = make_tile<2>(true);
    const auto left = make_array<S, double, Kokkos::LayoutLeft>(tile, 2, Grid::Cell());
    const auto right = make_array<S, double, Kokkos::LayoutRight>(tile, 2, Grid::Cell());
    const auto wide = make_array<S, double, Kokkos::LayoutRight>(tile, 5, Grid::Cell());
    const auto part = Grid::createSubarray(wide, first_component, first_component + 2);
    const Grid::Halo<typename S::Memory, typename S::Tag> halo(Grid::NodeHaloPattern<2>(), 2, left);
    Values values;
    for (int round = 0; round < 3; round++) {
        const auto space = Kokkos::Experimental::partition_space(typename S::Space(), 1)[0];
        halo.gather(space, make_array<S, double, Kokkos::LayoutLeft>(tile, 2, Grid::Cell()));
        for (int step = 0; step < 3; step++) {
            const auto u = left.view();
            Grid::grid_parallel_for(
                "shift", space, tile->indexSpace(Grid::Own(), Grid::Cell(), Grid::Local()),
                KOKKOS_LAMBDA(int i, int j) { u(i, j, step % 2) += u(i - 2, j + 1, !(step % 2)); });
            halo.gather(space, left);
        }
        halo.scatter(space, Grid::ScatterReduce::Sum(), right);
        halo.gather(space, *part);
        space.fence();
        halo.scatter(typename S::Space(), Grid::ScatterReduce::Sum(), *part);
        record(values, left.view());
        record(values, right.view());
        record(values, wide.view());
    }
    return values;
}

// On a GPU, the others begin only after rank 0's calls have returned. A host wait would hang.
template <class S> Values late_neighbours(S, int steps)
{
    const typename S::Space space;
    const auto tile = make_tile<2>(true);
    const auto u = make_array<S, double, Kokkos::LayoutLeft>(tile, 1, Grid::Cell());
    const auto halo = Grid::createHalo<typename S::Tag>(Grid::NodeHaloPattern<2>(), 1, u);
    const bool is_early = rank == 0 && !on_host<S>;
    if (!is_early)
        MPI_Barrier(MPI_COMM_WORLD);
    for (int step = 0; step < steps; step++) {
        halo->gather(space, u);
        halo->scatter(space, Grid::ScatterReduce::Sum(), u);
    }
    if (is_early)
        MPI_Barrier(MPI_COMM_WORLD);
    Values values;
    record(values, u.view());
    return values;
}

// A point lies on each corner of the tile. Its weights are quarters, so the sums are exact.
template <class S> Values interpolations(S, bool periodic)
{
    const auto tile = make_tile<2>(periodic);
    const auto mesh = Grid::createLocalMesh<Kokkos::HostSpace>(*tile);
    auto u = make_array<S, double, Kokkos::LayoutLeft>(tile, 1, Grid::Cell());
    const auto halo = Grid::createHalo<typename S::Tag>(Grid::NodeHaloPattern<2>(), 2, u);
    const Kokkos::View<double *[2], typename S::Memory> points("points", 4);
    const Kokkos::View<double *, typename S::Memory> found("found", 4);
    const auto host = Kokkos::create_mirror_view(points);
    for (int p = 0; p < 4; p++)
        for (int d = 0; d < 2; d++)
            host(p, d) =
                p >> d & 1 ? mesh.highCorner(Grid::Own(), d) : mesh.lowCorner(Grid::Own(), d);
    Kokkos::deep_copy(points, host);
    Grid::g2p(u, *halo, points, 4, Grid::Spline<1>(), Grid::createScalarValueG2P(found, 1.0));
    Grid::p2g(Grid::createScalarValueP2G(found, 1.0), points, 4, Grid::Spline<1>(), *halo, u);
    Values values;
    record(values, found);
    record(values, u.view());
    return values;
}

void unfit_arrays_are_refused()
{
    const Ours::Space space;
    const auto tile = make_tile<2>(true);
    const auto u = make_array<Ours, double, Kokkos::LayoutLeft>(tile, 2, Grid::Cell());
    const auto halo = Grid::createHalo<Ours::Tag>(Grid::FaceHaloPattern<2>(), 1, u);
    require_refusal("differ in number", [&] { halo->gather(space, u, u); });
    require_refusal("differ in number", [&] {
        halo->gather(space, make_array<Ours, double, Kokkos::LayoutLeft>(tile, 1, Grid::Cell()));
    });
    require_refusal("differ in number", [&] {
        halo->gather(space, make_array<Ours, int, Kokkos::LayoutLeft>(tile, 2, Grid::Cell()));
    });
    const std::size_t rows = u.view().extent(0);
    const decltype(u.view()) taller("taller", rows + 3, u.view().extent(1), 2);
    const auto rest = Kokkos::subview(taller, std::make_pair(0UL, rows), Kokkos::ALL, Kokkos::ALL);
    require_refusal("is padded", [&] { halo->gather(space, decltype(u)(u.layout(), rest)); });
    halo->gather(space, u); // it is still usable
}

// ---- Particles ----

using Members = Cabana::MemberTypes<double[2], int, float[2][3]>;
template <class Memory> using Particles = Cabana::AoSoA<Members, Memory, 8>;

template <class S> auto make_particles(int count)
{
    Particles<Kokkos::HostSpace> host("particles", count);
    const auto place = Cabana::slice<0>(host);
    const auto id = Cabana::slice<1>(host);
    const auto matrix = Cabana::slice<2>(host);
    for (int p = 0; p < count; p++) {
        id(p) = p * ranks + rank;
        place(p, 0) = id(p) % 17 + 0.5;
        place(p, 1) = id(p) % 15 + 0.5;
        for (int k = 0; k < 6; k++)
            matrix(p, k / 3, k % 3) = static_cast<float>(id(p) % 1000 * 6 + k);
    }
    Particles<typename S::Memory> particles("particles", count);
    Cabana::deep_copy(particles, host);
    return particles;
}

// Cabana's plans put arrivals in no fixed order, so the particles from `sorted_from` on are sorted.
template <class AoSoA> void record(Values &values, const AoSoA &particles, long sorted_from)
{
    Particles<Kokkos::HostSpace> host("host", particles.size());
    Cabana::deep_copy(host, particles);
    const auto place = Cabana::slice<0>(host);
    const auto id = Cabana::slice<1>(host);
    const auto matrix = Cabana::slice<2>(host);
    std::vector<Values> rows;
    for (std::size_t p = 0; p < host.size(); p++) {
        rows.push_back({static_cast<double>(id(p)), place(p, 0), place(p, 1)});
        for (int k = 0; k < 6; k++)
            rows.back().push_back(matrix(p, k / 3, k % 3));
    }
    std::sort(rows.begin() + sorted_from, rows.end());
    values.push_back(static_cast<double>(rows.size()));
    for (const Values &row : rows)
        values.insert(values.end(), row.begin(), row.end());
}

template <class S, class Rule> auto make_list(int count, Rule rule)
{
    const Kokkos::View<int *, Kokkos::HostSpace> host("list", count);
    for (int k = 0; k < count; k++)
        host(k) = rule(k);
    return Kokkos::create_mirror_view_and_copy(typename S::Memory(), host);
}

std::vector<int> all_ranks()
{
    std::vector<int> all(ranks);
    std::iota(all.begin(), all.end(), 0);
    return all;
}

// Particles are listed several times, and rank 1 lists none.
template <class S, class Build> Values particle_halo(S, Build, int count)
{
    using Halo = Cabana::Halo<typename S::Memory, Build, typename S::Tag>;
    const int listed = rank == 1 ? 0 : count + 3 * rank;
    const auto ids = make_list<S>(listed, [=](int k) { return k * k % count; });
    const auto peers = make_list<S>(listed, [](int k) { return (k + rank) % ranks; });
    const Halo halo(MPI_COMM_WORLD, count, ids, peers, all_ranks());
    auto particles = make_particles<S>(count + static_cast<int>(halo.numGhost()));
    Values values;
    Cabana::gather(halo, particles);
    record(values, particles, count);
    auto matrix = Cabana::slice<2>(particles);
    Cabana::scatter(halo, matrix);
    record(values, particles, count);
    auto gather = Cabana::createGather(halo, matrix, 1.5);
    gather.apply();
    record(values, particles, count);

    const Halo next(MPI_COMM_WORLD, count, make_list<S>(count, [](int k) { return k; }),
                    make_list<S>(count, [](int) { return (rank + 1) % ranks; }));
    particles = make_particles<S>(2 * count);
    Cabana::gather(next, particles);
    matrix = Cabana::slice<2>(particles);
    Cabana::createScatter(next, matrix).apply();
    gather.reserve(next, matrix);
    gather.apply();
    record(values, particles, count);
    return values;
}

// Some particles are dropped, and the low ranks get more than the high ones.
template <class S> Values migration(S, int count)
{
    using Distributor = Cabana::Distributor<typename S::Memory, typename S::Tag>;
    const auto peers = make_list<S>(count, [](int k) { return k % 7 ? k * k % 5 % ranks : -1; });
    const Distributor found(MPI_COMM_WORLD, peers), told(MPI_COMM_WORLD, peers, all_ranks());
    auto particles = make_particles<S>(count);
    auto arrived = make_particles<S>(static_cast<int>(told.totalNumImport()));
    Values values;
    auto place = Cabana::slice<0>(arrived);
    auto id = Cabana::slice<1>(arrived);
    auto matrix = Cabana::slice<2>(arrived);
    Cabana::migrate(told, Cabana::slice<0>(particles), place);
    Cabana::migrate(told, Cabana::slice<1>(particles), id);
    Cabana::migrate(typename S::Space(), told, Cabana::slice<2>(particles), matrix);
    record(values, arrived, 0);
    arrived = make_particles<S>(static_cast<int>(found.totalNumImport()));
    Cabana::migrate(found, particles, arrived);
    record(values, arrived, 0);
    Cabana::migrate(found, particles);
    record(values, particles, 0);
    return values;
}

// With at most three ranks in a periodic dimension, every rank is a neighbour.
template <class S> Values migration_on_a_grid(S, int count)
{
    const auto tile = make_tile<2>(true);
    auto particles = make_particles<S>(count);
    Grid::particleMigrate<typename S::Tag>(*tile, Cabana::slice<0>(particles), particles, 0, true);
    Values values;
    record(values, particles, 0);
    return values;
}

void unfit_particles_are_refused()
{
    const auto home = make_list<Ours>(5, [](int) { return rank; });
    const Cabana::Distributor<Ours::Memory, Ours::Tag> first(MPI_COMM_WORLD, home);
    const Cabana::Distributor<Ours::Memory, Ours::Tag> second(MPI_COMM_WORLD, home);
    require(first.queue().get() == second.queue().get(), "plans share their communicator's queue");
    auto five = make_particles<Ours>(5), six = make_particles<Ours>(6);
    require_refusal("source \"particles\" has 6", [&] { Cabana::migrate(first, six); });
    require_refusal("destination \"particles\" has 6", [&] { Cabana::migrate(first, five, six); });
}

void run()
{
    for (const bool periodic : {false, true}) {
        for (const int width : {0, 1, -1}) {
            COMPARE(mixed_arrays, Grid::NodeHaloPattern<2>(), periodic, width);
            COMPARE(mixed_arrays, Grid::NodeHaloPattern<3>(), periodic, width);
        }
        COMPARE(mixed_arrays, Grid::FaceHaloPattern<3>(), periodic, 2);
        COMPARE(interpolations, periodic);
    }
    COMPARE(other_arrays, 1);
    COMPARE(late_neighbours, 5);
    unfit_arrays_are_refused();
    for (const int count : {1, 37, 20000}) {
        COMPARE(particle_halo, Cabana::Export(), count);
        COMPARE(migration, count);
        COMPARE(migration_on_a_grid, count);
    }
    COMPARE(migration, 0);
    if constexpr (on_host<Ours>) // Cabana makes such a plan by reading its lists on the host
        COMPARE(particle_halo, Cabana::Import(), 37);
    unfit_particles_are_refused();
    require(messages > 0, "Cabana's own messages are counted");
}

// With an argument, MPI ends before Kokkos does, as in programs with a Kokkos::ScopeGuard.
int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): that fails the test
{
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    Kokkos::initialize(argc, argv);
    run();
    if (argc == 1)
        Kokkos::finalize();
    MPI_Finalize();
    if (argc > 1)
        Kokkos::finalize();
    if (rank == 0)
        std::printf("both tags agree, in %d checks\n", checks);
}
