// The halos of Cabana's grids. Include mpix_gpu_cabana.hpp.
#ifndef MPIX_GPU_CABANA_GRID_HPP
#define MPIX_GPU_CABANA_GRID_HPP

#include <Cabana_Grid.hpp>
#include <algorithm>
#include <map>
#include <memory>
#include <vector>

#include "queue.hpp"

namespace MPIXGpu::Impl
{

// Puts a C call in order with the kernels of `space`, which need not be the queue's own instance.
template <class Own, class Space, class Call>
void enqueueOn(const Queue<Own> &queue, const Space &space, const Call &call)
{
    const Stream own = streamOf(queue.space(), 0), wanted = streamOf(space, 0);
    if (own.kind == MPIX_GPU_STREAM_HOST || own.kind != wanted.kind) {
        space.fence();
        check(call());
        queue.wait();
    } else if (own.handle == wanted.handle) {
        check(call());
    } else {
        // The queue goes back at once, since the program may destroy the other stream.
        check(MPIX_GpuQueue_set_stream(queue.get(), wanted.handle));
        try {
            check(call());
        } catch (const Error &) {
            MPIX_GpuQueue_set_stream(queue.get(), own.handle);
            throw;
        }
        check(MPIX_GpuQueue_set_stream(queue.get(), own.handle));
    }
}

// The part of one array that is shared with one neighbour. The last dimension is the components.
struct Box {
    int rank, field;
    long first[4], extents[4];
};

template <class IndexSpace>
void addBox(std::vector<Box> &boxes, int rank, int field, const IndexSpace &indices)
{
    Box box = {rank, field, {}, {}};
    for (long d = 0; d < IndexSpace::Rank; d++) {
        box.first[d] = indices.min(d);
        box.extents[d] = indices.extent(d);
    }
    if (indices.size() > 0)
        boxes.push_back(box);
}

// Returns the stride of an array's fastest dimension of space, negated if that is the first one.
// This tells layouts and subarrays apart, and unlike the other strides it is the same on all ranks.
inline long spacingOf(const Shape &shape)
{
    const auto first = static_cast<long>(shape.strides[0]);
    const auto last = static_cast<long>(shape.strides[shape.rank - 2]);
    return shape.is_left || first < last ? -first : last;
}

// Returns a committed datatype that goes through the box in the order of the array's memory.
inline MPI_Datatype typeOf(const Box &box, const Shape &shape)
{
    const bool from_left = spacingOf(shape) < 0;
    MPI_Datatype inner, outer;
    MPI_Aint offset = 0;
    MPI_Type_contiguous(shape.value.count, shape.value.type, &inner);
    for (std::size_t k = 0; k < shape.rank; k++) {
        const std::size_t d = from_left ? k : shape.rank - 1 - k;
        const auto stride = static_cast<MPI_Aint>(shape.strides[d] * shape.value_bytes);
        offset += box.first[d] * stride;
        MPI_Type_create_hvector(static_cast<int>(box.extents[d]), 1, stride, inner, &outer);
        MPI_Type_free(&inner);
        inner = outer;
    }
    MPI_Type_create_hindexed_block(1, 1, &offset, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_commit(&outer);
    return outer;
}

// The pieces for MPIX_GpuHalo_create_pieces. It owns their datatypes.
struct Pieces {
    Pieces(const std::vector<Box> &boxes, const std::vector<Shape> &shapes)
    {
        for (const Box &box : boxes)
            list.push_back({box.rank, box.field, typeOf(box, shapes[box.field])});
    }
    Pieces(const Pieces &) = delete;
    Pieces &operator=(const Pieces &) = delete;
    ~Pieces()
    {
        for (MPIX_GpuHaloPiece &piece : list)
            MPI_Type_free(&piece.type);
    }

    std::vector<MPIX_GpuHaloPiece> list;
};

// The state that the copies of a grid's halo share. Cabana lets a call take other arrays than the
// constructor did, such as subarrays, so there is a halo of the library for each spacing in use.
template <class Space> class GridHalos
{
  public:
    template <class Pattern, class Array, class... Arrays>
    GridHalos(MPI_Comm comm, const Pattern &pattern, int width, const Array &array,
              const Arrays &...others)
        : queue_(queueOf<Space>(comm)), shapes_(shapesOf(array, others...))
    {
        // A neighbour may lie in several directions. Its k-th owned piece for this rank must meet
        // the ghosts of the opposite direction, and negating the directions reverses their order.
        const auto &grid = *array.layout()->localGrid();
        auto directions = pattern.getNeighbors();
        std::sort(directions.begin(), directions.end());
        addBoxes(owned_, Cabana::Grid::Own(), grid, directions, width, array, others...);
        std::reverse(directions.begin(), directions.end());
        addBoxes(ghosts_, Cabana::Grid::Ghost(), grid, directions, width, array, others...);
        haloFor(shapes_);
    }

    // Enqueues call(halo, fields).
    template <class ExecutionSpace, class Call, class... Arrays>
    void enqueue(const ExecutionSpace &space, const Call &call, const Arrays &...arrays)
    {
        void *const fields[] = {arrays.view().data()...};
        MPIX_GpuHalo halo = haloFor(shapesOf(arrays...));
        enqueueOn(queue_, space, [&] { return call(halo, fields); });
    }

  private:
    struct Made {
        std::vector<Shape> shapes;
        std::unique_ptr<MPIX_GpuHalo_opaque, FreeHalo<Space>> handle;
    };

    template <class... Arrays> static std::vector<Shape> shapesOf(const Arrays &...arrays)
    {
        std::vector<Shape> shapes = {stridedShapeOf<Space>(arrays.view())...};
        // A subarray has LayoutStride, even where its strides are those of a whole array.
        for (Shape &shape : shapes)
            shape.is_left = spacingOf(shape) < 0;
        return shapes;
    }

    template <class Part, class Grid, class Directions, class... Arrays>
    static void addBoxes(std::vector<Box> &boxes, Part part, const Grid &grid,
                         const Directions &directions, int width, const Arrays &...arrays)
    {
        for (const auto &direction : directions) {
            const int rank = grid.neighborRank(direction);
            int field = 0;
            if (rank >= 0)
                (addBox(boxes, rank, field++,
                        arrays.layout()->sharedIndexSpace(part, direction, width)),
                 ...);
        }
    }

    static bool holdTheSame(const Shape &a, const Shape &b)
    {
        return a.value.type == b.value.type && a.value.count == b.value.count && a.rank == b.rank &&
               std::equal(a.extents, a.extents + a.rank, b.extents);
    }

    MPIX_GpuHalo haloFor(const std::vector<Shape> &shapes)
    {
        if (!std::equal(shapes.begin(), shapes.end(), shapes_.begin(), shapes_.end(), holdTheSame))
            refuse(queue_, "Cabana::Grid::Halo",
                   "the arrays differ in number, type or extents from those it was made for");
        std::vector<long> spacings(shapes.size());
        std::transform(shapes.begin(), shapes.end(), spacings.begin(), spacingOf);
        auto made = made_.find(spacings);
        if (made == made_.end())
            made = made_.emplace(spacings, create(shapes)).first;
        if (shapes != made->second.shapes)
            refuse(queue_, "Cabana::Grid::Halo",
                   "an array is padded otherwise than an earlier one, and needs a halo of its own");
        return made->second.handle.get();
    }

    Made create(const std::vector<Shape> &shapes) const
    {
        const Pieces owned(owned_, shapes), ghosts(ghosts_, shapes);
        MPIX_GpuHalo halo = MPIX_GPU_HALO_NULL;
        check(MPIX_GpuHalo_create_pieces(static_cast<int>(owned.list.size()), owned.list.data(),
                                         static_cast<int>(ghosts.list.size()), ghosts.list.data(),
                                         static_cast<int>(shapes.size()), MPI_INFO_NULL,
                                         queue_.get(), &halo));
        return {shapes, {halo, FreeHalo<Space>{queue_}}};
    }

    Queue<Space> queue_;
    std::vector<Shape> shapes_;
    std::vector<Box> owned_, ghosts_;
    std::map<std::vector<long>, Made> made_;
};

inline MPI_Op opOf(Cabana::Grid::ScatterReduce::Sum)
{
    return MPI_SUM;
}
inline MPI_Op opOf(Cabana::Grid::ScatterReduce::Min)
{
    return MPI_MIN;
}
inline MPI_Op opOf(Cabana::Grid::ScatterReduce::Max)
{
    return MPI_MAX;
}
inline MPI_Op opOf(Cabana::Grid::ScatterReduce::Replace)
{
    return MPI_REPLACE;
}

// Returns a halo of Cabana's that has no neighbours, so that its calls do nothing.
template <class MemorySpace, class Array> auto idleHalo(const Array &array)
{
    return Cabana::Grid::Halo<MemorySpace>(Cabana::Grid::HaloPattern<Array::num_space_dim>(), 0,
                                           array);
}

} // namespace MPIXGpu::Impl

namespace Cabana::Grid
{

// Making a halo is collective. The base gets no neighbours, and so allocates no buffers.
template <class MemorySpace> class Halo<MemorySpace, MpixGpu> : public HaloBase<MemorySpace>
{
    using Halos = MPIXGpu::Impl::GridHalos<typename MemorySpace::execution_space>;

  public:
    template <class Pattern, class... Arrays>
    Halo(const Pattern &pattern, int width, const Arrays &...arrays)
        : HaloBase<MemorySpace>(HaloPattern<Pattern::num_space_dim>(), width, arrays...),
          halos_(std::make_shared<Halos>(this->getComm(arrays...), pattern, width, arrays...))
    {
    }

    template <class ExecutionSpace, class... Arrays>
    void gather(const ExecutionSpace &space, const Arrays &...arrays) const
    {
        const Kokkos::Profiling::ScopedRegion region("Cabana::Grid::gather");
        halos_->enqueue(space, MPIX_GpuHalo_gather, arrays...);
    }

    template <class ExecutionSpace, class Reduce, class... Arrays>
    void scatter(const ExecutionSpace &space, const Reduce &reduce, const Arrays &...arrays) const
    {
        const Kokkos::Profiling::ScopedRegion region("Cabana::Grid::scatter");
        const auto call = [&](MPIX_GpuHalo halo, void *const fields[]) {
            return MPIX_GpuHalo_scatter(halo, fields, MPIXGpu::Impl::opOf(reduce));
        };
        halos_->enqueue(space, call, arrays...);
    }

  private:
    std::shared_ptr<Halos> halos_;
};

// Cabana's interpolations take only a halo with the tag Mpi.
template <class ExecutionSpace, class Field, class MemorySpace, class Points, int Order,
          class Functor>
void g2p(ExecutionSpace space, const Field &array, const Halo<MemorySpace, MpixGpu> &halo,
         const Points &points, std::size_t count, Spline<Order> spline, const Functor &functor)
{
    // Cabana's kernel runs on the default instance, whichever one it is given.
    halo.gather(ExecutionSpace(), array);
    g2p(space, array, MPIXGpu::Impl::idleHalo<MemorySpace>(array), points, count, spline, functor);
}

template <class Field, class MemorySpace, class Points, int Order, class Functor>
void g2p(const Field &array, const Halo<MemorySpace, MpixGpu> &halo, const Points &points,
         std::size_t count, Spline<Order> spline, const Functor &functor)
{
    g2p(typename MemorySpace::execution_space(), array, halo, points, count, spline, functor);
}

template <class ExecutionSpace, class Functor, class Points, int Order, class MemorySpace,
          class Field>
void p2g(ExecutionSpace space, const Functor &functor, const Points &points, std::size_t count,
         Spline<Order> spline, const Halo<MemorySpace, MpixGpu> &halo, Field &array)
{
    p2g(space, functor, points, count, spline, MPIXGpu::Impl::idleHalo<MemorySpace>(array), array);
    halo.scatter(ExecutionSpace(), ScatterReduce::Sum(), array);
}

template <class Functor, class Points, int Order, class MemorySpace, class Field>
void p2g(const Functor &functor, const Points &points, std::size_t count, Spline<Order> spline,
         const Halo<MemorySpace, MpixGpu> &halo, Field &array)
{
    p2g(typename MemorySpace::execution_space(), functor, points, count, spline, halo, array);
}

} // namespace Cabana::Grid

#endif
