// The halos and the migration of Cabana's particles. Include mpix_gpu_cabana.hpp.
#ifndef MPIX_GPU_CABANA_PARTICLES_HPP
#define MPIX_GPU_CABANA_PARTICLES_HPP

#include <Cabana_Core.hpp>
#include <Cabana_Grid.hpp>
#include <algorithm>
#include <string>
#include <vector>

#include "queue.hpp"

namespace MPIXGpu::Impl
{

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

// Cabana's version returns a distributor with the tag Mpi, whatever tag it is given.
template <class Tag, class Mesh, class Positions>
std::enable_if_t<std::is_same_v<Tag, MpixGpu>, Distributor<typename Positions::memory_space, Tag>>
createParticleDistributor(const LocalGrid<Mesh> &grid, Positions &positions)
{
    return {grid.globalGrid().comm(), createParticleDistributor<Mpi>(grid, positions)};
}

} // namespace Grid
} // namespace Cabana

#endif
