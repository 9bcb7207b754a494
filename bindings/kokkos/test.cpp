// Halos of every layout against the value that each cell's place in the whole grid gives it.
#include <mpix_gpu_kokkos.hpp>

#include <cstdio>
#include <cstring>

using Space = Kokkos::DefaultExecutionSpace;
using MPIXGpu::Ghosts;
using Halo = MPIXGpu::Halo<Space>;
using Queue = MPIXGpu::Queue<Space>;

#define CHECK(condition)                                                                           \
    ((condition) ? 0                                                                               \
                 : (std::printf("wrong in line %d: %s\n", __LINE__, MPIX_GpuLast_error()),         \
                    MPI_Abort(MPI_COMM_WORLD, 1)))

namespace
{

constexpr int ROWS = 4, COLUMNS = 301, WIDTH = 2; // wide enough for Kokkos to pad
int rank, ranks;

template <class Work> bool fails(const char *words, Work work)
{
    try {
        work();
    } catch (const MPIXGpu::Error &error) {
        return error.errorClass() != MPI_SUCCESS && std::strstr(error.what(), words);
    }
    return false;
}

template <class View> auto on_host(const View &view)
{
    using Copy = Kokkos::View<typename View::data_type, typename View::array_layout, Space>;
    Copy packed("packed", view.extent(0), view.extent(1), view.extent(2));
    Kokkos::deep_copy(packed, view);
    return Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), packed);
}

// Calls visit(i, j, k, its value, how many of its coordinates are a ghost's).
template <class View, class Visit> void each_cell(const View &view, Visit visit)
{
    const int rows = view.extent_int(0) - 2 * WIDTH, columns = view.extent_int(1) - 1;
    for (int i = 0; columns > 0 && i < view.extent_int(0); i++)
        for (int j = 0; j <= columns; j++)
            for (int k = 0; k < view.extent_int(2); k++) {
                const int row = ((rank + ranks) * rows + i - WIDTH) % (ranks * rows);
                visit(i, j, k, 1 + k + 10 * (row * columns + j % columns),
                      (i < WIDTH || i >= rows + WIDTH) + (j == columns));
            }
}

template <class View> void fill_owned(const View &view, int scale)
{
    auto host = on_host(view);
    each_cell(view, [&](int i, int j, int k, int value, int outside) {
        host(i, j, k) = outside ? 0 : scale * value;
    });
    // NOLINTNEXTLINE(clang-analyzer-cplusplus.NewDeleteLeaks): a View counts its references
    Kokkos::deep_copy(view, Kokkos::create_mirror_view_and_copy(Space(), host));
}

template <class View> void gathers_and_scatters(const Queue &queue, const View &u, const View &v)
{
    using Value = typename View::value_type;
    const Ghosts ghosts({WIDTH, 0}, {WIDTH, 1});
    Halo both(queue, ghosts.withCorners(), u, v), faces(queue, ghosts, u);
    fill_owned(u, 1);
    fill_owned(v, 2);
    faces.enqueueStartGather(v);
    faces.enqueueWait();
    queue.wait();
    auto got = on_host(v);
    each_cell(v, [&](int i, int j, int k, int value, int outside) {
        CHECK(got(i, j, k) == Value(outside < 2 ? 2 * value : 0));
    });

    both.enqueueGather(u, v);
    both.enqueueStartScatter(MPIXGpu::ScatterReduce::Replace(), u, v);
    both.enqueueWait();
    both.enqueueScatter(MPIXGpu::ScatterReduce::Sum(), v, u);
    queue.wait();
    got = on_host(u);
    each_cell(u, [&](int i, int j, int k, int value, int outside) {
        const bool at_edge = i < 2 * WIDTH || i >= u.extent_int(0) - 2 * WIDTH;
        CHECK(got(i, j, k) == Value(value * (outside ? 1 : (1 + at_edge) * (1 + (j == 0)))));
    });
}

template <class Value, class Layout> void with_layout(const Queue &queue, int components)
{
    using View = Kokkos::View<Value ***, Layout, Space>;
    const int rows = ROWS + 2 * WIDTH;
    gathers_and_scatters(queue, View("u", rows, COLUMNS, components),
                         View("v", rows, COLUMNS, components));
}

template <class Layout> void with_padding(const Queue &queue, int rows)
{
    using View = Kokkos::View<double ***, Layout, Space>;
    const View u(Kokkos::view_alloc("u", Kokkos::AllowPadding), rows, COLUMNS, 3),
        v(Kokkos::view_alloc("v", Kokkos::AllowPadding), rows, COLUMNS, 3);
    CHECK(u.span() > u.size() || u.stride(0) > 1); // newer releases pad only LayoutLeft here
    if (u.stride(0) == 1 || u.stride(0) % 3 == 0)
        gathers_and_scatters(queue, u, v);
    else
        CHECK(fails("padding", [&] { Halo(queue, Ghosts(1), u); }));
}

void a_subview_is_a_padded_view(const Queue &queue)
{
    Kokkos::View<int **, Kokkos::LayoutRight, Space> whole("whole", 3, 6);
    const auto part = Kokkos::subview(whole, Kokkos::ALL, std::make_pair(1, 5));
    Kokkos::deep_copy(Kokkos::subview(whole, 1, std::make_pair(2, 4)), rank + 1);
    Halo halo(queue, Ghosts(1).withCorners(), part);
    halo.enqueueGather(part);
    halo.enqueueScatter(MPIXGpu::ScatterReduce::Max(), part);
    halo.enqueueScatter(MPIXGpu::ScatterReduce::Min(), part);
    queue.wait();
    const auto got = Kokkos::create_mirror_view_and_copy(Kokkos::HostSpace(), whole);
    for (int j = 0; j < 6; j++)
        CHECK(got(2, j) == (j % 5 ? (rank + 1) % ranks + 1 : 0));
}

void what_does_not_fit_is_refused(const Queue &queue)
{
    Kokkos::View<double **, Space> u("u", 5, 5), wider("wider", 5, 6);
    Kokkos::View<float **, Space> floats("floats", 5, 5);
    Kokkos::View<double *, Space> line("line", 5);
    Halo halo(queue, Ghosts(1), u);
    CHECK(fails("not of that type and shape", [&] { halo.enqueueGather(wider); }));
    CHECK(fails("not of that type and shape", [&] { halo.enqueueGather(floats); }));
    CHECK(fails("not as many", [&] { halo.enqueueGather(u, u); }));
    const decltype(u) without_data(static_cast<double *>(nullptr), 5, 5);
    CHECK(fails("has no data", [&] { halo.enqueueGather(without_data); }));
    CHECK(fails("MPIX_GpuHalo_scatter", [&] { halo.enqueueScatter(MPI_PROD, u); }));
    CHECK(fails("fewer dimensions", [&] { Halo(queue, Ghosts(1), line); }));
    CHECK(fails("one for each dimension", [&] { Halo(queue, Ghosts({1, 1, 1}, {1}), u); }));
    CHECK(fails("owned", [&] { Halo(queue, Ghosts(3), u); }));
    CHECK(fails(rank ? "rank 0" : "views differ",
                [&] { Halo(queue, Ghosts(1), u, rank ? u : wider); }));
    halo = Halo(queue, Ghosts(1), wider);
    halo.enqueueGather(wider);
    queue.wait();
}

void a_c_call_is_in_order_with_the_kernels(const Queue &queue)
{
    Kokkos::View<int, Space> number("number");
    int sum = 0;
    Kokkos::deep_copy(queue.space(), number, 3);
    queue.enqueue([&](MPIX_GpuQueue handle) {
        return MPIX_GpuAllreduce(MPI_IN_PLACE, number.data(), 1, MPI_INT, MPI_SUM, handle);
    });
    Kokkos::deep_copy(queue.space(), sum, number);
    queue.wait();
    CHECK(sum == 3 * ranks);
}

// The others would wait for ever for rank 0's ghosts, and rank 0 for them to free the queue.
void an_exception_on_one_rank_ends_the_others_waits(MPI_Comm ring)
{
    Kokkos::View<double **, Space> u("u", 3, 3);
    CHECK(fails(rank ? "has failed" : "not as many", [&] {
        Halo halo(Space(), ring, Ghosts(1), u);
        MPI_Barrier(ring);
        if (rank == 0)
            halo.enqueueGather(u, u);
        for (int step = 0; step < ranks; step++)
            halo.enqueueGather(u);
        halo.queue().wait();
    }));
}

void run(MPI_Comm ring)
{
    const Queue queue(ring);
    for (const int components : {1, 3}) {
        with_layout<double, Kokkos::LayoutLeft>(queue, components);
        with_layout<double, Kokkos::LayoutRight>(queue, components);
    }
    with_layout<unsigned, Kokkos::LayoutLeft>(queue, 2);
    with_layout<Kokkos::complex<float>, Kokkos::LayoutRight>(queue, 2);
    with_padding<Kokkos::LayoutLeft>(queue, 131);
    with_padding<Kokkos::LayoutRight>(queue, 8);
    a_subview_is_a_padded_view(queue);
    what_does_not_fit_is_refused(queue);
    a_c_call_is_in_order_with_the_kernels(queue);
    an_exception_on_one_rank_ends_the_others_waits(ring);
}

} // namespace

int main(int argc, char **argv) // NOLINT(bugprone-exception-escape): that fails the test
{
    MPI_Comm ring;
    MPI_Init(&argc, &argv);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    const int dims[] = {ranks, 1}, periods[] = {1, 1};
    MPI_Cart_create(MPI_COMM_WORLD, 2, dims, periods, 0, &ring);
    MPI_Comm_set_errhandler(ring, MPI_ERRORS_RETURN);
    MPI_Comm_rank(ring, &rank);
    Kokkos::initialize(argc, argv);
    run(ring);
    Kokkos::finalize();
    if (rank == 0)
        std::puts("all halos are right");
    MPI_Comm_free(&ring);
    return MPI_Finalize();
}
