// A communication back end for Cabana. Write the tag Cabana::MpixGpu in the place of Cabana::Mpi:
//
//     auto halo = Cabana::Grid::createHalo<Cabana::MpixGpu>(pattern, width, *u);
//     halo->gather(space, *u);
//
// On Cuda and HIP, a grid's gather or scatter takes its place in the instance's stream. The calls
// on particles return when they are done, as Cabana's own do. Errors go to the communicator's error
// handler, and if that returns they are thrown as MPIXGpu::Error.
#ifndef MPIX_GPU_CABANA_HPP
#define MPIX_GPU_CABANA_HPP

#if !__has_include(<Cabana_Tags.hpp>)
#error "mpix_gpu_cabana.hpp needs a Cabana that is newer than 0.7.0, and has the tag Cabana::Mpi"
#endif

#include <Cabana_Core.hpp>
#ifndef Cabana_ENABLE_MPI
#error "mpix_gpu_cabana.hpp needs a Cabana that was built with MPI"
#endif
#include <Cabana_Grid.hpp>
#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <mpix_gpu_kokkos.hpp>

namespace Cabana
{

struct MpixGpu {
};

} // namespace Cabana

namespace MPIXGpu::Impl
{

template <class Space>
[[noreturn]] void refuse(const Queue<Space> &queue, const char *call, const std::string &cause)
{
    throw Error(MPIX_GpuQueue_call_errhandler(queue.get(), MPI_ERR_ARG, call, cause.c_str()));
}

template <class Attribute> int createKey()
{
    const auto drop = [](MPI_Comm, int, void *attribute, void *) {
        delete static_cast<Attribute *>(attribute);
        return MPI_SUCCESS;
    };
    int key = MPI_KEYVAL_INVALID;
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, drop, &key, nullptr);
    return key;
}

// Programs make a Distributor in every step, and a queue in use holds device memory. So the first
// call makes a queue, collectively, and the communicator keeps it until it is freed or Kokkos ends.
template <class Space> Queue<Space> queueOf(MPI_Comm comm)
{
    using Kept = std::optional<Queue<Space>>;
    static const int key = createKey<std::shared_ptr<Kept>>();
    std::shared_ptr<Kept> *attribute = nullptr;
    int found = 0;
    MPI_Comm_get_attr(comm, key, &attribute, &found);
    if (found)
        return (*attribute)->value();

    const auto kept = std::make_shared<Kept>(std::in_place, comm);
    // A later set-up could find a peer's driver blocked, in the destructor of one of its views.
    check(MPIX_GpuQueue_connect(kept->value().get(), 0, nullptr));
    MPI_Comm_set_attr(comm, key, new std::shared_ptr<Kept>(kept));
    Kokkos::push_finalize_hook([weak = std::weak_ptr<Kept>(kept)] {
        if (const auto left = weak.lock())
            left->reset();
    });
    return kept->value();
}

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

// ---- Grids ----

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

// ---- Particles ----

// In a message, a particle is `width` items: an AoSoA's tuple, or a slice's components.
template <class Data, bool = Cabana::is_slice<Data>::value> struct Items {
    using Item = typename Data::tuple_type;

    explicit Items(const Data &data) : aosoa(data)
    {
    }
    KOKKOS_FUNCTION Item get(std::size_t particle, std::size_t) const
    {
        return aosoa.getTuple(particle);
    }
    KOKKOS_FUNCTION void set(std::size_t particle, std::size_t, const Item &item) const
    {
        aosoa.setTuple(particle, item);
    }

    Data aosoa;
    std::size_t width = 1;
};

template <class Data> struct Items<Data, true> {
    using Item = typename Data::value_type;

    explicit Items(const Data &slice) : start(slice.data()), stride(slice.stride(0))
    {
        for (std::size_t d = 2; d < slice.viewRank(); d++)
            width *= slice.extent(d);
    }
    KOKKOS_FUNCTION Item &get(std::size_t particle, std::size_t k) const
    {
        constexpr std::size_t lanes = Data::vector_length;
        return start[particle / lanes * stride + k * lanes + particle % lanes];
    }
    KOKKOS_FUNCTION void set(std::size_t particle, std::size_t k, const Item &item) const
    {
        get(particle, k) = item;
    }

    Item *start;
    std::size_t stride, width = 1;
};

// Enqueues a plan's messages. Both buffers hold the particles in the order of its neighbours.
template <class Plan>
void enqueueMessages(const Plan &plan, std::size_t particle_bytes, void *exports, void *imports,
                     bool backwards)
{
    std::vector<MPIX_GpuRequest> requests;
    const auto post = [&](auto start, MPIX_GpuQueue queue, void *buffer, bool of_exports) {
        char *place = static_cast<char *>(buffer);
        int status = MPI_SUCCESS;
        for (int n = 0; n < plan.numNeighbor() && status == MPI_SUCCESS; n++) {
            const auto bytes = static_cast<MPI_Count>(
                particle_bytes * (of_exports ? plan.numExport(n) : plan.numImport(n)));
            if (bytes > 0)
                status = start(place, bytes, MPI_BYTE, plan.neighborRank(n), 0, queue,
                               &requests.emplace_back());
            place += bytes;
        }
        check(status);
    };
    plan.queue().enqueue([&](MPIX_GpuQueue queue) {
        post(MPIX_GpuIrecv, queue, backwards ? exports : imports, backwards);
        post(MPIX_GpuIsend, queue, backwards ? imports : exports, !backwards);
        return MPIX_GpuWaitall(static_cast<int>(requests.size()), requests.data(),
                               MPI_STATUSES_IGNORE);
    });
}

// Calls body(place in the buffer, particle, item) in a kernel, for all items of `count` particles.
template <class Plan, class Body>
void forEachItem(const Plan &plan, const char *label, std::size_t count, std::size_t width,
                 const Body &body)
{
    using Policy = Kokkos::RangePolicy<typename Plan::execution_space, std::size_t>;
    Kokkos::parallel_for(
        label, Policy(plan.queue().space(), 0, count * width),
        KOKKOS_LAMBDA(std::size_t at) { body(at, at / width, at % width); });
}

// Cabana's calls on particles end with a fence, and programs rely on it.
template <class Plan> void finish(const Plan &plan)
{
    plan.queue().wait();
    Kokkos::fence();
}

// Copies the exported particles of `source` into their importers' `target`, from `first` on.
template <class Plan, class Data, class Item>
void copyExports(const Plan &plan, const Data &source, const Data &target, std::size_t first,
                 Item *exports, Item *imports)
{
    const Items<Data> from(source), to(target);
    const std::size_t *steering = plan.getExportSteering().data();
    forEachItem(
        plan, "MPIXGpu::pack", plan.totalNumExport(), from.width,
        KOKKOS_LAMBDA(std::size_t at, std::size_t i, std::size_t k) {
            exports[at] = from.get(steering[i], k);
        });
    enqueueMessages(plan, from.width * sizeof(Item), exports, imports, false);
    forEachItem(
        plan, "MPIXGpu::unpack", plan.totalNumImport(), to.width,
        KOKKOS_LAMBDA(std::size_t at, std::size_t i, std::size_t k) {
            to.set(first + i, k, imports[at]);
        });
    finish(plan);
}

// Adds a halo's ghosts to the particles that they are copies of.
template <class Halo, class Slice, class Item>
void addGhosts(const Halo &halo, const Slice &slice, Item *exports, Item *imports)
{
    const Items<Slice> items(slice);
    const std::size_t *steering = halo.getExportSteering().data();
    const std::size_t first = halo.numLocal();
    forEachItem(
        halo, "MPIXGpu::pack", halo.totalNumImport(), items.width,
        KOKKOS_LAMBDA(std::size_t at, std::size_t i, std::size_t k) {
            imports[at] = items.get(first + i, k);
        });
    enqueueMessages(halo, items.width * sizeof(Item), exports, imports, true);
    forEachItem(
        halo, "MPIXGpu::add", halo.totalNumExport(), items.width,
        KOKKOS_LAMBDA(std::size_t at, std::size_t i, std::size_t k) {
            Kokkos::atomic_add(&items.get(steering[i], k), exports[at]);
        });
    finish(halo);
}

template <class Plan, class Data>
void checkSize(const Plan &plan, const char *role, const Data &data, std::size_t wanted)
{
    if (data.size() != wanted)
        refuse(plan.queue(), "Cabana::migrate",
               std::string("the ") + role + " \"" + data.label() + "\" has " +
                   std::to_string(data.size()) + " particles, and the distributor needs " +
                   std::to_string(wanted));
}

template <class Plan, class Data>
void migrate(const Plan &plan, const Data &source, const Data &target)
{
    using Buffer = Kokkos::View<typename Items<Data>::Item *, typename Plan::memory_space>;
    const Kokkos::Profiling::ScopedRegion region("Cabana::migrate");
    const std::size_t width = Items<Data>(source).width;
    const auto bare = Kokkos::view_alloc(Kokkos::WithoutInitializing, "MPIXGpu::particles");
    const Buffer exports(bare, plan.totalNumExport() * width);
    const Buffer imports(bare, plan.totalNumImport() * width);
    Kokkos::fence(); // the particles may be written on another instance than the queue's
    copyExports(plan, source, target, 0, exports.data(), imports.data());
}

// A plan of Cabana's, with the queue that moves its particles.
template <class MpiPlan> class QueuedPlan : public MpiPlan
{
  public:
    using commspace_type = Cabana::MpixGpu;
    using queue_type = Queue<typename MpiPlan::execution_space>;

    QueuedPlan(MPI_Comm comm, const MpiPlan &plan)
        : MpiPlan(plan), queue_(queueOf<typename MpiPlan::execution_space>(comm))
    {
    }
    const queue_type &queue() const
    {
        return queue_;
    }

  private:
    queue_type queue_;
};

// A Gather or Scatter of Cabana's, which keeps the buffers, with a halo that has a queue.
template <class Halo, class Data, class MpiExchange> class QueuedExchange : public MpiExchange
{
  public:
    using commspace_type = Cabana::MpixGpu;
    using plan_type = Halo;

    QueuedExchange(const Halo &halo, const Data &data, double overallocation = 1.0)
        : MpiExchange(halo, data, overallocation), halo_(halo)
    {
    }
    template <class... Overallocation>
    void reserve(const Halo &halo, Data data, Overallocation... overallocation)
    {
        MpiExchange::reserve(halo, data, overallocation...);
        halo_ = halo;
    }

  protected:
    const Halo &halo() const
    {
        return halo_;
    }

  private:
    Halo halo_;
};

template <class MemorySpace, class BuildType, class Data>
class QueuedGather
    : public QueuedExchange<Cabana::Halo<MemorySpace, BuildType, Cabana::MpixGpu>, Data,
                            Cabana::Gather<Cabana::Halo<MemorySpace, BuildType>, Data>>
{
  public:
    using QueuedGather::QueuedExchange::QueuedExchange;

    void apply() override
    {
        const Kokkos::Profiling::ScopedRegion region("Cabana::gather");
        copyExports(this->halo(), this->getData(), this->getData(), this->halo().numLocal(),
                    this->getSendBuffer().data(), this->getReceiveBuffer().data());
    }
};

} // namespace MPIXGpu::Impl

namespace Cabana
{

template <class MemorySpace, class BuildType>
class Halo<MemorySpace, BuildType, MpixGpu>
    : public MPIXGpu::Impl::QueuedPlan<Halo<MemorySpace, BuildType>>
{
    using MpiHalo = Halo<MemorySpace, BuildType>;
    using Base = MPIXGpu::Impl::QueuedPlan<MpiHalo>;

  public:
    template <class Ids, class Ranks>
    Halo(MPI_Comm comm, std::size_t num_local, const Ids &ids, const Ranks &ranks)
        : Base(comm, MpiHalo(comm, num_local, ids, ranks))
    {
    }
    template <class Ids, class Ranks>
    Halo(MPI_Comm comm, std::size_t num_local, const Ids &ids, const Ranks &ranks,
         const std::vector<int> &neighbors)
        : Base(comm, MpiHalo(comm, num_local, ids, ranks, neighbors))
    {
    }
};

template <class MemorySpace, class BuildType, class Data>
class Gather<Halo<MemorySpace, BuildType, MpixGpu>, Data,
             typename std::enable_if<is_aosoa<Data>::value>::type>
    : public MPIXGpu::Impl::QueuedGather<MemorySpace, BuildType, Data>
{
  public:
    using MPIXGpu::Impl::QueuedGather<MemorySpace, BuildType, Data>::QueuedGather;
};

template <class MemorySpace, class BuildType, class Data>
class Gather<Halo<MemorySpace, BuildType, MpixGpu>, Data,
             typename std::enable_if<is_slice<Data>::value>::type>
    : public MPIXGpu::Impl::QueuedGather<MemorySpace, BuildType, Data>
{
  public:
    using MPIXGpu::Impl::QueuedGather<MemorySpace, BuildType, Data>::QueuedGather;
};

template <class MemorySpace, class BuildType, class Data>
class Scatter<Halo<MemorySpace, BuildType, MpixGpu>, Data>
    : public MPIXGpu::Impl::QueuedExchange<Halo<MemorySpace, BuildType, MpixGpu>, Data,
                                           Scatter<Halo<MemorySpace, BuildType>, Data>>
{
    using Base = MPIXGpu::Impl::QueuedExchange<Halo<MemorySpace, BuildType, MpixGpu>, Data,
                                               Scatter<Halo<MemorySpace, BuildType>, Data>>;

  public:
    using Base::Base;

    void apply() override
    {
        const Kokkos::Profiling::ScopedRegion region("Cabana::scatter");
        MPIXGpu::Impl::addGhosts(this->halo(), this->getData(), this->getReceiveBuffer().data(),
                                 this->getSendBuffer().data());
    }
};

template <class MemorySpace>
class Distributor<MemorySpace, MpixGpu> : public MPIXGpu::Impl::QueuedPlan<Distributor<MemorySpace>>
{
    using MpiDistributor = Distributor<MemorySpace>;
    using Base = MPIXGpu::Impl::QueuedPlan<MpiDistributor>;

  public:
    template <class Ranks>
    Distributor(MPI_Comm comm, const Ranks &ranks) : Base(comm, MpiDistributor(comm, ranks))
    {
    }
    template <class Ranks>
    Distributor(MPI_Comm comm, const Ranks &ranks, const std::vector<int> &neighbors)
        : Base(comm, MpiDistributor(comm, ranks, neighbors))
    {
    }
    // Takes over a plan that was made on this communicator.
    Distributor(MPI_Comm comm, const MpiDistributor &plan) : Base(comm, plan)
    {
    }
};

// Cabana's forms of migrate without an execution space find these two by their arguments. Its hook
// for back ends, Impl::migrateData, would work only if this header came before Cabana's.
template <class ExecutionSpace, class MemorySpace, class Data>
std::enable_if_t<is_aosoa<Data>::value || is_slice<Data>::value>
migrate(ExecutionSpace, const Distributor<MemorySpace, MpixGpu> &distributor, const Data &source,
        Data &target, int * = nullptr)
{
    MPIXGpu::Impl::checkSize(distributor, "source", source, distributor.exportSize());
    MPIXGpu::Impl::checkSize(distributor, "destination", target, distributor.totalNumImport());
    MPIXGpu::Impl::migrate(distributor, source, target);
}

template <class ExecutionSpace, class MemorySpace, class Data>
std::enable_if_t<is_aosoa<Data>::value>
migrate(ExecutionSpace, const Distributor<MemorySpace, MpixGpu> &distributor, Data &aosoa,
        int * = nullptr)
{
    MPIXGpu::Impl::checkSize(distributor, "source", aosoa, distributor.exportSize());
    aosoa.resize(std::max(distributor.exportSize(), distributor.totalNumImport()));
    MPIXGpu::Impl::migrate(distributor, aosoa, aosoa);
    aosoa.resize(distributor.totalNumImport());
}

namespace Grid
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

// Cabana's version returns a distributor with the tag Mpi, whatever tag it is given.
template <class Tag, class Mesh, class Positions>
std::enable_if_t<std::is_same_v<Tag, MpixGpu>, Distributor<typename Positions::memory_space, Tag>>
createParticleDistributor(const LocalGrid<Mesh> &grid, Positions &positions)
{
    return {grid.globalGrid().comm(), createParticleDistributor<Mpi>(grid, positions)};
}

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

} // namespace Grid
} // namespace Cabana

#endif
