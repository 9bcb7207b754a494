// Halo exchanges of Kokkos views, ordered with the kernels of an execution space instance. It needs
// C++14, and Kokkos 3.4 or later.
//
//     MPIXGpu::Queue<Space> queue(cart, space);
//     MPIXGpu::Halo<Space> halo(queue, MPIXGpu::Ghosts(1), u);
//     halo.enqueueGather(u);
//     Kokkos::parallel_for(Kokkos::RangePolicy<Space>(space, 0, n), ...);
//
// On Cuda and HIP a call takes its place in the instance's stream. A host space runs its kernels as
// they are called, so there a call returns when it is done. Errors go to the communicator's error
// handler, and if that returns they are thrown as MPIXGpu::Error.
#ifndef MPIX_GPU_KOKKOS_HPP
#define MPIX_GPU_KOKKOS_HPP

#include <Kokkos_Core.hpp>
#include <algorithm>
#include <climits>
#include <exception>
#include <memory>
#include <stdexcept>
#include <type_traits>
#include <utility>
#include <vector>

#include <mpi.h>
#include <mpix_gpu.h>

namespace MPIXGpu
{

class Error : public std::runtime_error
{
  public:
    explicit Error(int code) : std::runtime_error(MPIX_GpuLast_error()), code_(code)
    {
    }
    int errorClass() const noexcept
    {
        return code_;
    }

  private:
    int code_;
};

// Use this for the C calls that have no wrapper here: check(MPIX_GpuAllreduce(..., queue.get())).
inline void check(int status)
{
    if (status != MPI_SUCCESS)
        throw Error(status);
}

// How a scatter combines ghost cells into their owners.
namespace ScatterReduce
{
struct Sum {
    operator MPI_Op() const
    {
        return MPI_SUM;
    }
};
struct Min {
    operator MPI_Op() const
    {
        return MPI_MIN;
    }
};
struct Max {
    operator MPI_Op() const
    {
        return MPI_MAX;
    }
};
struct Replace {
    operator MPI_Op() const
    {
        return MPI_REPLACE;
    }
};
} // namespace ScatterReduce

// The ghost layers at the two ends of each dimension; all other cells of a view are owned. One
// width stands for all dimensions.
struct Ghosts {
    explicit Ghosts(int width) : below{width}, above{width}
    {
    }
    Ghosts(std::vector<int> low, std::vector<int> high)
        : below(std::move(low)), above(std::move(high))
    {
    }
    // Without this, only faces are exchanged.
    Ghosts withCorners() const
    {
        Ghosts copy = *this;
        copy.corners = true;
        return copy;
    }

    std::vector<int> below, above;
    bool corners = false;
};

namespace Impl
{

struct Stream {
    int kind;
    void *handle;
};

// Overloads are ranked by the last argument, and chosen by what the space has.
template <class Space>
auto streamOf(const Space &space, int) -> decltype(space.cuda_stream(), Stream())
{
    return {MPIX_GPU_STREAM_CUDA, space.cuda_stream()};
}

template <class Space>
auto streamOf(const Space &space, int) -> decltype(space.hip_stream(), Stream())
{
    return {MPIX_GPU_STREAM_HIP, space.hip_stream()};
}

template <class Space> Stream streamOf(const Space &, long)
{
    static_assert(Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible,
                  "mpix-gpu runs on Cuda, HIP and the host's execution spaces");
    return {MPIX_GPU_STREAM_HOST, nullptr};
}

inline int exceptionsInFlight()
{
#ifdef __cpp_lib_uncaught_exceptions
    return std::uncaught_exceptions();
#else
    return std::uncaught_exception();
#endif
}

// A view's value is `count` items of `type`. A value that is not a number can only be replaced.
struct Value {
    MPI_Datatype type;
    int count;
};

template <class T> Value valueOf(const T *)
{
    constexpr int place = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
    const MPI_Datatype with_sign[] = {MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T};
    const MPI_Datatype without[] = {MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T};
    if (!std::is_integral<T>::value || std::is_same<T, bool>::value || sizeof(T) > 8)
        return {MPI_BYTE, static_cast<int>(sizeof(T))};
    return {(std::is_signed<T>::value ? with_sign : without)[place], 1};
}

inline Value valueOf(const float *)
{
    return {MPI_FLOAT, 1};
}
inline Value valueOf(const double *)
{
    return {MPI_DOUBLE, 1};
}
inline Value valueOf(const long double *)
{
    return {MPI_LONG_DOUBLE, 1};
}
inline Value valueOf(const Kokkos::complex<float> *)
{
    return {MPI_C_FLOAT_COMPLEX, 1};
}
inline Value valueOf(const Kokkos::complex<double> *)
{
    return {MPI_C_DOUBLE_COMPLEX, 1};
}

// A type-erased description of a view.
struct Shape {
    Value value;
    std::size_t value_bytes, rank, extents[8], strides[8];
    bool is_left;
};

template <class Space, class View> Shape stridedShapeOf(const View &view)
{
    static_assert(!std::is_const<typename View::value_type>::value, "a halo writes its views");
    static_assert(Kokkos::SpaceAccessibility<Space, typename View::memory_space>::accessible,
                  "the execution space cannot reach this view");
    Shape shape = {valueOf(view.data()),
                   sizeof(typename View::value_type),
                   View::rank,
                   {},
                   {},
                   std::is_same<typename View::array_layout, Kokkos::LayoutLeft>::value};
    for (std::size_t d = 0; d < shape.rank; d++) {
        shape.extents[d] = view.extent(d);
        shape.strides[d] = view.stride(d);
    }
    return shape;
}

template <class Space, class View> Shape shapeOf(const View &view)
{
    using Layout = typename View::array_layout;
    static_assert(std::is_same<Layout, Kokkos::LayoutLeft>::value ||
                      std::is_same<Layout, Kokkos::LayoutRight>::value,
                  "a halo takes views with LayoutLeft or LayoutRight");
    return stridedShapeOf<Space>(view);
}

inline bool operator==(const Shape &a, const Shape &b)
{
    return a.value.type == b.value.type && a.value.count == b.value.count && a.rank == b.rank &&
           a.is_left == b.is_left && std::equal(a.extents, a.extents + a.rank, b.extents) &&
           std::equal(a.strides, a.strides + a.rank, b.strides);
}

// The arguments of MPIX_GpuHalo_create_grid for a view. Its dimensions after the grid's are a
// cell's components. With LayoutLeft those are not adjacent, so each is a field of its own.
struct Plan {
    Plan(const Shape &shape, const Ghosts &ghosts, std::size_t dimensions)
    {
        if (!dimensions)
            flaw = "the queue's communicator is not Cartesian";
        else if (shape.rank < dimensions)
            flaw = "the views have fewer dimensions than the communicator";
        else if (!fits(ghosts.below, dimensions) || !fits(ghosts.above, dimensions))
            flaw = "the ghosts need one width, or one for each dimension of the communicator";
        for (std::size_t d = 0; !flaw && d < dimensions; d++)
            place(shape, ghosts, d);
        for (std::size_t d = dimensions; !flaw && d < shape.rank; d++)
            components *= shape.extents[d];
        if (!flaw && !shape.is_left && shape.strides[dimensions - 1] != components)
            flaw = "with LayoutRight, a cell's components must have no padding";
        if (components > static_cast<std::size_t>(INT_MAX / shape.value.count))
            flaw = "a cell has too many components";
        component_bytes =
            shape.rank > dimensions ? shape.strides[dimensions] * shape.value_bytes : 0;
    }

    static bool fits(const std::vector<int> &widths, std::size_t dimensions)
    {
        return widths.size() == 1 || widths.size() == dimensions;
    }

    // Padding makes a dimension larger than its extent.
    void place(const Shape &shape, const Ghosts &ghosts, std::size_t d)
    {
        const std::size_t outer = shape.is_left ? d + 1 : d - 1;
        const bool is_inner = outer < shape.rank && shape.strides[d];
        const std::size_t size =
            is_inner ? shape.strides[outer] / shape.strides[d] : shape.extents[d];
        if (size > INT_MAX || (is_inner && shape.strides[outer] % shape.strides[d]))
            flaw = "an extent is too large, or the views' padding is not a whole number of cells";
        below.push_back(ghosts.below[ghosts.below.size() > 1 ? d : 0]);
        above.push_back(ghosts.above[ghosts.above.size() > 1 ? d : 0]);
        sizes.push_back(static_cast<int>(size));
        owned.push_back(static_cast<int>(shape.extents[d] - below[d] - above[d]));
    }

    const char *flaw = nullptr;
    std::vector<int> sizes, owned, below, above;
    std::size_t components = 1, component_bytes = 0;
};

// The state that the copies of a queue and its halos share.
struct Shared {
    Shared(MPI_Comm comm, Stream stream, MPI_Info info)
        : on_host(stream.kind == MPIX_GPU_STREAM_HOST)
    {
        int topology = MPI_UNDEFINED;
        check(MPIX_GpuQueue_create(comm, stream.kind, stream.handle, info, &handle));
        MPI_Topo_test(comm, &topology);
        if (topology == MPI_CART)
            MPI_Cartdim_get(comm, &dimensions);
    }
    Shared(const Shared &) = delete;
    Shared &operator=(const Shared &) = delete;

    // After an exception the other ranks may never free the queue, so it is aborted. A destructor
    // cannot throw, so an unreported error ends the program rather than pass for a result.
    ~Shared()
    {
        int finalized = 0;
        const bool unwinds = exceptionsInFlight() > exceptions;
        if (MPI_Finalized(&finalized) != MPI_SUCCESS || finalized)
            return;
        if (unwinds)
            MPIX_GpuQueue_abort(handle, "an exception has left its scope");
        if (MPIX_GpuQueue_free(&handle) != MPI_SUCCESS && !unwinds)
            Kokkos::abort(MPIX_GpuLast_error());
    }

    MPIX_GpuQueue handle = MPIX_GPU_QUEUE_NULL;
    int dimensions = 0, exceptions = exceptionsInFlight();
    bool on_host;
};

} // namespace Impl

// A communicator bound to an execution space instance. Copies refer to the same queue. Creating it
// and destroying the last copy are collective, and the latter waits. Do both before MPI_Finalize.
template <class ExecutionSpace = Kokkos::DefaultExecutionSpace> class Queue
{
  public:
    explicit Queue(MPI_Comm comm, const ExecutionSpace &space = ExecutionSpace(),
                   MPI_Info info = MPI_INFO_NULL)
        : space_(space),
          shared_(std::make_shared<Impl::Shared>(comm, Impl::streamOf(space, 0), info))
    {
    }

    const ExecutionSpace &space() const
    {
        return space_;
    }
    MPIX_GpuQueue get() const
    {
        return shared_->handle;
    }

    // Blocks the host until all enqueued work is complete, and throws its errors.
    void wait() const
    {
        if (shared_->on_host)
            space_.fence();
        check(MPIX_GpuQueue_wait(get()));
    }

    // Puts a C call in order with the space's kernels, on any space:
    // queue.enqueue([&](MPIX_GpuQueue q) { return MPIX_GpuAllreduce(..., q); });
    template <class Call> void enqueue(Call &&call) const
    {
        if (shared_->on_host)
            space_.fence();
        check(std::forward<Call>(call)(get()));
        if (shared_->on_host)
            check(MPIX_GpuQueue_wait(get()));
    }

  private:
    template <class> friend class Halo;
    ExecutionSpace space_; // declared first, so that its stream outlives the queue
    std::shared_ptr<Impl::Shared> shared_;
};

namespace Impl
{

template <class Space> struct FreeHalo {
    Queue<Space> queue; // keeps the queue alive during an assignment to the halo
    void operator()(MPIX_GpuHalo halo) const
    {
        int finalized = 0;
        if (MPI_Finalized(&finalized) == MPI_SUCCESS && !finalized)
            MPIX_GpuHalo_free(&halo);
    }
};

} // namespace Impl

// Exchanges the ghosts of views over a Cartesian communicator, whose dimensions are the views'
// first ones. Making and ending it are collective. Each call takes as many views as the constructor
// did, all of one type and shape, and they must live until it has run.
template <class ExecutionSpace = Kokkos::DefaultExecutionSpace> class Halo
{
  public:
    template <class View, class... Views>
    Halo(const Queue<ExecutionSpace> &queue, const Ghosts &ghosts, const View &view,
         const Views &...others)
        : queue_(queue), shape_(Impl::shapeOf<ExecutionSpace>(view)), views_(1 + sizeof...(others)),
          plan_(shape_, ghosts, static_cast<std::size_t>(queue.shared_->dimensions)),
          handle_(nullptr, Impl::FreeHalo<ExecutionSpace>{queue})
    {
        if (!areLikeOurs(others...))
            plan_.flaw = "the views differ in their type, extents or layout";
        create(ghosts.corners);
    }

    // This constructor makes a queue of its own.
    template <class... Views>
    Halo(const ExecutionSpace &space, MPI_Comm cart, const Ghosts &ghosts, const Views &...views)
        : Halo(Queue<ExecutionSpace>(cart, space), ghosts, views...)
    {
    }

    const Queue<ExecutionSpace> &queue() const
    {
        return queue_;
    }
    MPIX_GpuHalo get() const
    {
        return handle_.get();
    }

    // Copies owned cells into the neighbours' ghost cells.
    template <class... Views> void enqueueGather(const Views &...views)
    {
        queue_.enqueue([&](MPIX_GpuQueue) { return MPIX_GpuHalo_gather(get(), list(views...)); });
    }

    // Combines ghost cells into their owners. `op` is one of ScatterReduce, or the MPI_Op.
    template <class... Views> void enqueueScatter(MPI_Op op, const Views &...views)
    {
        queue_.enqueue(
            [&](MPIX_GpuQueue) { return MPIX_GpuHalo_scatter(get(), list(views...), op); });
    }

    // These split an exchange in two. Kernels before enqueueWait may use the interior.
    template <class... Views> void enqueueStartGather(const Views &...views)
    {
        queue_.enqueue(
            [&](MPIX_GpuQueue) { return MPIX_GpuHalo_start_gather(get(), list(views...)); });
    }

    template <class... Views> void enqueueStartScatter(MPI_Op op, const Views &...views)
    {
        queue_.enqueue(
            [&](MPIX_GpuQueue) { return MPIX_GpuHalo_start_scatter(get(), list(views...), op); });
    }

    void enqueueWait()
    {
        queue_.enqueue([&](MPIX_GpuQueue) { return MPIX_GpuHalo_wait(get()); });
    }

  private:
    template <class... Views> bool areLikeOurs(const Views &...views) const
    {
        const bool alike[] = {true, Impl::shapeOf<ExecutionSpace>(views) == shape_...};
        return std::all_of(std::begin(alike), std::end(alike), [](bool is) { return is; });
    }

    std::size_t fieldsPerView() const
    {
        return shape_.is_left ? plan_.components : 1;
    }

    [[noreturn]] void refuse(const char *cause) const
    {
        throw Error(
            MPIX_GpuQueue_call_errhandler(queue_.get(), MPI_ERR_ARG, "MPIXGpu::Halo", cause));
    }

    void create(bool corners)
    {
        MPI_Datatype cell;
        MPIX_GpuHalo halo = MPIX_GPU_HALO_NULL;
        if (plan_.flaw) {
            // The other ranks are in the call, and must fail too.
            const int status = MPIX_GpuQueue_call_errhandler(queue_.get(), MPI_ERR_ARG,
                                                             "MPIXGpu::Halo", plan_.flaw);
            const Error error(status);
            MPIX_GpuHalo_create_indexed(-1, nullptr, nullptr, nullptr, nullptr, nullptr, MPI_BYTE,
                                        1, MPI_INFO_NULL, queue_.get(), &halo);
            throw Error(error);
        }
        const int values =
            shape_.value.count * static_cast<int>(shape_.is_left ? 1 : plan_.components);
        MPI_Type_contiguous(values, shape_.value.type, &cell);
        MPI_Type_commit(&cell);
        const int status = MPIX_GpuHalo_create_grid(
            queue_.shared_->dimensions, plan_.sizes.data(), plan_.owned.data(), plan_.below.data(),
            shape_.is_left ? MPI_ORDER_FORTRAN : MPI_ORDER_C, plan_.below.data(),
            plan_.above.data(), corners, cell,
            static_cast<int>(std::min<std::size_t>(views_ * fieldsPerView(), INT_MAX)),
            MPI_INFO_NULL, queue_.get(), &halo);
        MPI_Type_free(&cell);
        check(status);
        handle_.reset(halo);
        reach_ = findReach();
    }

    // Returns how many bytes from a view's start the halo may access.
    std::size_t findReach() const
    {
        std::size_t reach = 0;
        for (std::size_t k = 0; k < views_ * fieldsPerView(); k++) {
            MPI_Aint low, high;
            check(MPIX_GpuHalo_query_field(get(), static_cast<int>(k), &low, &high));
            const std::size_t start = k % fieldsPerView() * plan_.component_bytes;
            if (low < high)
                reach = std::max(reach, start + static_cast<std::size_t>(high));
        }
        return reach;
    }

    template <class... Views> void *const *list(const Views &...views)
    {
        if (sizeof...(views) != views_ || !areLikeOurs(views...))
            refuse("the views are not as many as the halo was made for, or not of that type and "
                   "shape");
        // The library would leave out a view with no data, and its neighbours would not.
        for (const std::size_t span : {(views.data() ? views.span() : 0)...})
            if (span * shape_.value_bytes < reach_)
                refuse("a view has no data, or fewer bytes than the halo reaches");
        fields_.clear();
        for (void *data : {static_cast<void *>(views.data())...})
            for (std::size_t k = 0; k < fieldsPerView(); k++)
                fields_.push_back(static_cast<char *>(data) + k * plan_.component_bytes);
        return fields_.data();
    }

    Queue<ExecutionSpace> queue_;
    Impl::Shape shape_;
    std::size_t views_, reach_ = 0;
    Impl::Plan plan_;
    std::vector<void *> fields_;
    std::unique_ptr<MPIX_GpuHalo_opaque, Impl::FreeHalo<ExecutionSpace>> handle_;
};

} // namespace MPIXGpu

#endif
