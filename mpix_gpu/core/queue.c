#include "core/queue.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/allocation.h"
#include "core/completion.h"
#include "core/halo/halo.h"
#include "core/request.h"
#include "util/handle.h"
#include "util/log.h"
#include "util/pause.h"

static uint64_t nanoseconds(double seconds)
{
    return seconds > 0 ? (uint64_t)(seconds * (double)MG_NS_PER_SECOND) + 1 : 0;
}

static int create_engine(mg_queue *queue)
{
    mg_device *device = queue->device;
    const mg_node *node = &queue->node;
    MG_TRY(device->ops->create(device, MG_MEMORY_SHARED, sizeof(mg_report), &queue->report));
    const uint64_t engine_bytes =
        mg_round_up(sizeof(mg_engine) + (size_t)node->size * sizeof(mg_channel), MG_PIECE_ALIGN);
    MG_TRY(device->ops->create(device, MG_MEMORY_DEVICE, engine_bytes + MG_FIRST_TABLES_BYTES,
                               &queue->engine));
    MG_TRY(mg_tables_init(&queue->tables, device, &queue->engine, engine_bytes));
    mg_engine *engine = (mg_engine *)queue->engine.address;
    const mg_engine_head head = {
        .report = (mg_report *)queue->report.address,
        .timeout_ns = nanoseconds(queue->settings.timeout),
        .stall_ns = queue->settings.stall > 0 ? nanoseconds(queue->settings.stall) : UINT64_MAX,
        .chunk_bytes = node->terms.chunk_bytes,
        .channels = (uint32_t)node->size,
        .pipe_shift = (uint32_t)__builtin_ctz(node->terms.pipe_lanes)};
    queue->timeout_ns = head.timeout_ns;
    queue->stall_ns = head.stall_ns;

    mg_channel *channels = calloc((size_t)node->size, sizeof *channels);
    if (!channels)
        return MG_NO_MEMORY();
    for (int peer = 0; peer < node->size; peer++)
        mg_node_channel(node, peer, &channels[peer]);
    bool settled;
    int status = device->ops->write(device, &engine->head, &head, sizeof head);
    if (status == MPI_SUCCESS)
        status = device->ops->write(device, mg_engine_channel(engine, 0), channels,
                                    (size_t)node->size * sizeof *channels);
    if (status == MPI_SUCCESS)
        status = device->ops->settle(device, true, &settled);
    free(channels);
    return status;
}

static int open_device(mg_queue *queue, int kind, void *stream, MPI_Info info)
{
    int world_rank, found = 0, *tag_limit;
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &tag_limit, &found);
    queue->tag_limit = found ? *tag_limit : INT32_MAX;
    MG_TRY(mg_settings_read(info, &queue->settings));
    mg_log_configure(queue->settings.log, world_rank);
    return mg_device_open(kind, stream, &queue->settings, &queue->device);
}

static int start(mg_queue *queue)
{
    MG_TRY(create_engine(queue));
    MG_TRY(mg_numbers_init(queue));
    mg_statuses_init(&queue->statuses, queue->device);
    mg_shadows_init(&queue->shadows, queue->device);
    mg_matcher_init(&queue->matcher, &queue->node, (mg_report *)queue->report.host);
    MG_TRY(mg_handle_create(MG_HANDLE_QUEUE, queue, &queue->handle));
    return mg_service_start(queue);
}

/* Undoes as much as was done. */
static void tear_down(mg_queue *queue)
{
    mg_service_stop(queue);
    if (queue->handle)
        mg_handle_destroy(queue->handle);
    mg_requests_destroy(queue);
    mg_halos_destroy(queue);
    mg_tables_destroy(&queue->tables);
    mg_matcher_destroy(&queue->matcher);
    mg_shadows_destroy(&queue->shadows);
    mg_statuses_destroy(&queue->statuses);
    mg_allocations_destroy(queue);
    mg_node_close(&queue->node);
    if (queue->device) {
        queue->device->ops->release(queue->device, &queue->engine);
        queue->device->ops->release(queue->device, &queue->report);
        queue->device->ops->close(queue->device);
    }
}

static void log_creation(const mg_queue *queue)
{
    static atomic_flag advised = ATOMIC_FLAG_INIT;
    const mg_node *node = &queue->node;
    if (node->terms.takes_turns && node->rank == 0 && !atomic_flag_test_and_set(&advised))
        mg_log(MG_LOG_WARN,
               "ranks share a GPU without MPS, so they take turns and direct calls are "
               "slow; start MPS with: nvidia-cuda-mps-control -d");
    mg_log(MG_LOG_INFO, "queue of %d ranks on %s: path %s, %u blocks, %s waits", node->size,
           queue->device->identity.name, mg_node_path(node, (node->rank + 1) % node->size),
           node->terms.lanes, node->terms.bells ? "stream" : "spinning");
}

int mg_queue_create(MPI_Comm comm, int kind, void *stream, MPI_Info info, int status_so_far,
                    mg_queue **queue)
{
    MPI_Comm copy;
    MG_TRY(mg_together_duplicate(comm, &copy));
    mg_company company = {.comm = copy};
    mg_queue *self = calloc(1, sizeof *self);
    if (!self) {
        const int status = mg_together_agree(&company, MG_NO_MEMORY());
        MPI_Comm_free(&copy);
        return status;
    }
    self->comm = copy;
    TAILQ_INIT(&self->requests);
    TAILQ_INIT(&self->abandoned);
    int status = status_so_far;
    if (status == MPI_SUCCESS)
        status = open_device(self, kind, stream, info);
    status = mg_together_agree(&company, status);
    if (status == MPI_SUCCESS)
        status = mg_node_open(&self->node, &company, self->device, &self->settings);
    if (status == MPI_SUCCESS)
        status = mg_together_agree(&company, start(self));
    if (status != MPI_SUCCESS) {
        tear_down(self);
        MPI_Comm_free(&self->comm);
        free(self);
        return status;
    }
    log_creation(self);
    *queue = self;
    return MPI_SUCCESS;
}

/* Until then the peers may use this rank's memory and need its service thread. Going on without one
 * does it no harm: a region lasts as long as its last mapping. */
static void await_peers(mg_queue *queue)
{
    mg_host_wait wait = mg_host_wait_begin();
    mg_mail_leave(queue->node.mail);
    for (int peer = 0; peer < queue->node.size; peer++)
        while (mg_mail_presence(queue->node.mail, peer) == MG_PRESENT) {
            const enum mg_host_news news = mg_host_wait_pause(queue, &wait);
            if (news != MG_HOST_WAITING)
                mg_log(MG_LOG_WARN, "MPIX_GpuQueue_free %s for rank %d to call it too",
                       news == MG_HOST_STALLED ? "is still waiting" : "has stopped waiting", peer);
            if (news == MG_HOST_TIMED_OUT)
                return;
        }
}

void mg_queue_destroy(mg_queue *queue)
{
    await_peers(queue);
    /* An unfinished collective goes on using the communicator, and its messages would match those
     * of the next one that got the same context. */
    const bool in_use = mg_mail_any_gave_up(queue->node.mail);
    tear_down(queue);
    if (!in_use)
        MPI_Comm_free(&queue->comm);
    free(queue);
}

int mg_queue_describe(const mg_queue *queue, int peer, MPI_Info *info)
{
    const mg_node *node = &queue->node;
    const mg_region *arena = &node->peers[node->rank].arena;
    char blocks[16], bytes[24];
    snprintf(blocks, sizeof blocks, "%u", node->terms.lanes);
    snprintf(bytes, sizeof bytes, "%" PRIu64,
             (queue->engine.host ? 0 : queue->engine.name.bytes) +
                 (arena->host ? 0 : arena->name.bytes));
    if (MPI_Info_create(info) != MPI_SUCCESS)
        return MG_NO_MEMORY();
    MPI_Info_set(*info, "transport", mg_node_path(node, peer));
    MPI_Info_set(*info, "cpu_free", mg_node_is_cpu_free(node) ? "true" : "false");
    MPI_Info_set(*info, "wait", node->terms.bells ? "stream" : "spin");
    MPI_Info_set(*info, "blocks", blocks);
    MPI_Info_set(*info, "device", queue->device->identity.name);
    MPI_Info_set(*info, "device_memory", bytes);
    return MPI_SUCCESS;
}
