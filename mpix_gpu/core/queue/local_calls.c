/* The local calls on an open queue that enqueue nothing. */
#include <inttypes.h>
#include <stdio.h>

#include "core/context/host_wait.h"
#include "core/p2p/request_check.h"
#include "core/plan/launch.h"
#include "core/queue/completion.h"
#include "core/queue/queue.h"

static uint64_t count_device_bytes(const mg_queue *queue)
{
    return queue->device_bytes + mg_peers_device_bytes(&queue->context.peers);
}

int mg_queue_describe(const mg_queue *queue, int peer, MPI_Info *info)
{
    const mg_context *context = &queue->context;
    char blocks[16], bytes[24], launches[24];
    mg_context *side = context->twin;
    snprintf(launches, sizeof launches, "%" PRIu64,
             context->counts.launches + (side ? side->counts.launches : 0));
    snprintf(blocks, sizeof blocks, "%u",
             context->peers.config.local_index[peer] < 0 ? context->peers.config.slices
                                                         : mg_peers_slices(&context->peers, peer));
    snprintf(bytes, sizeof bytes, "%" PRIu64,
             count_device_bytes(queue) + (side ? count_device_bytes(mg_queue_of(side)) : 0));
    if (MPI_Info_create(info) != MPI_SUCCESS)
        return MG_NO_MEMORY();
    mg_peers_describe(&context->peers, peer, *info);
    MPI_Info_set(*info, "wait", context->peers.config.wait_flags ? "stream" : "spin");
    MPI_Info_set(*info, "blocks", blocks);
    MPI_Info_set(*info, "device", context->device->identity.name);
    MPI_Info_set(*info, "device_memory", bytes);
    MPI_Info_set(*info, "launches", launches);
    if (context->counts.launches)
        MPI_Info_set(*info, "last_kernel", mg_kernel_name(context->counts.last_kernel));
    return MPI_SUCCESS;
}

int mg_queue_connect(mg_queue *queue, int count, const int ranks[])
{
    mg_host_wait wait = mg_host_wait_begin();
    /* The first pass asks them all, so that the answers travel together. */
    for (int pass = 0; pass < 2; pass++)
        for (int i = 0; i < count; i++) {
            mg_transport *transport =
                ranks[i] == MPI_PROC_NULL ? NULL : queue->context.peers.by_rank[ranks[i]];
            char doing[48];
            snprintf(doing, sizeof doing, "connecting to rank %d", ranks[i]);
            for (bool answered; transport && transport->ops->connect;) {
                MG_TRY(transport->ops->connect(transport, ranks[i], &answered));
                if (pass == 0 || answered)
                    break;
                MG_TRY(mg_host_wait_for(&queue->context, &wait, ranks[i], doing));
            }
        }
    return MPI_SUCCESS;
}

int mg_queue_free_memory(mg_queue *queue, const void *address)
{
    mg_region *region = mg_allocation_find(&queue->context.allocations, address);
    if (!region || region->address != address)
        return MG_FAIL(MPI_ERR_BASE, "%p did not come from MPIX_GpuAlloc_mem on this queue",
                       address);
    if (queue->context.peers.config.checks)
        MG_TRY(mg_request_check_unused(&queue->p2p, region->address, region->name.bytes));
    mg_allocation_destroy(&queue->context.allocations, region);
    mg_queue_review_mappings(queue);
    queue->context.device->ops->collect(queue->context.device);
    return MPI_SUCCESS;
}
