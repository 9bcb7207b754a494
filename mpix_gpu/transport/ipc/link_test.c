#include "transport/ipc/link_test.h"

#include "util/pause.h"

/* The first is for a copy, which may queue behind the program's. The second is for a write whose
 * copy has ended. */
enum { WRITE_SECONDS = 30, ARRIVAL_SECONDS = 1 };

static const char cure[] = "ACS or the IOMMU is the usual cause, and the node's administrator can "
                           "turn those off";

static bool is_tested(const mg_ipc *node, int peer)
{
    return node->peers[peer].link != MG_LINK_NONE && node->peers[peer].path == MG_MEMORY_DEVICE;
}

int mg_link_test_prepare(const mg_ipc *node)
{
    static const uint64_t untouched = 1;
    for (int peer = 0; peer < node->size; peer++)
        if (is_tested(node, peer))
            MG_TRY(mg_device_write(node->device, mg_ipc_test_words(node, node->rank) + peer,
                                   &untouched, sizeof untouched));
    return MPI_SUCCESS;
}

/* Unlike a write, a clear returns before it is done. */
static int write_to(const mg_ipc *node, int peer)
{
    mg_device *device = node->device;
    const int rank = node->config->local_ranks[peer];
    mg_stopwatch waited = {0};
    if (rank && rank == node->unreachable)
        return MPI_SUCCESS;
    MG_TRY(
        device->ops->clear(device, mg_ipc_test_words(node, peer) + node->rank, sizeof(uint64_t)));
    for (uint32_t polls = 0; mg_stopwatch_read(&waited) < WRITE_SECONDS * MG_NS_PER_SECOND;
         mg_pause(polls++)) {
        bool settled;
        MG_TRY(device->ops->settle(device, false, &settled));
        if (settled)
            return MPI_SUCCESS;
    }
    /* The set-up of host memory would queue behind that copy. */
    return MG_FAIL(MPI_ERR_OTHER,
                   "a write from the GPU of rank %d to that of rank %d has not ended in %d s. %s. "
                   "MPIX_GPU_IPC=off avoids the link",
                   node->config->rank, rank, WRITE_SECONDS, cure);
}

int mg_link_test_write(const mg_ipc *node)
{
    for (int peer = 0; peer < node->size; peer++)
        if (is_tested(node, peer))
            MG_TRY(write_to(node, peer));
    return MPI_SUCCESS;
}

static int await_write(const mg_ipc *node, int peer, mg_stopwatch *waited)
{
    mg_device *device = node->device;
    for (uint32_t polls = 0;; mg_pause(polls++)) {
        const bool is_last = mg_stopwatch_read(waited) > ARRIVAL_SECONDS * MG_NS_PER_SECOND;
        uint64_t untouched;
        MG_TRY(device->ops->read(device, mg_ipc_test_words(node, node->rank) + peer, &untouched));
        if (!untouched)
            return MPI_SUCCESS;
        if (is_last)
            return MG_FAIL(MPI_ERR_OTHER,
                           "what the GPU of rank %d writes to that of rank %d is lost. %s",
                           node->config->local_ranks[peer], node->config->rank, cure);
    }
}

int mg_link_test_check(const mg_ipc *node)
{
    mg_stopwatch waited = {0};
    int status = MPI_SUCCESS;
    for (int peer = 0; peer < node->size; peer++) {
        const int arrived = is_tested(node, peer) ? await_write(node, peer, &waited) : MPI_SUCCESS;
        if (arrived != MPI_SUCCESS)
            mg_mailbox_restrict(node->mailbox, peer, MG_NO_IPC);
        status = arrived == MPI_SUCCESS ? status : arrived;
    }
    return status;
}
