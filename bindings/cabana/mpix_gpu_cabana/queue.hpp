// The tag, and the queue that a communicator keeps for it. Include mpix_gpu_cabana.hpp.
#ifndef MPIX_GPU_CABANA_QUEUE_HPP
#define MPIX_GPU_CABANA_QUEUE_HPP

#include <memory>
#include <optional>
#include <string>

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

} // namespace MPIXGpu::Impl

#endif
