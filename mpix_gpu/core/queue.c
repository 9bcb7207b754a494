#include "core/queue.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/allocation.h"
#include "core/completion.h"
#include "core/ending.h"
#include "core/halo/halo.h"
#include "core/parting.h"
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
    mg_peers *peers = &queue->peers;
    MG_TRY(device->ops->create(device, MG_MEMORY_SHARED, sizeof(mg_report), &queue->report));
    const uint64_t engine_bytes = mg_round_up(
        sizeof(mg_engine) + mg_peers_most_channels(peers) * sizeof(mg_channel), MG_PIECE_ALIGN);
    MG_TRY(device->ops->create(device, MG_MEMORY_DEVICE, engine_bytes + MG_FIRST_TABLES_BYTES,
                               &queue->engine));
    MG_TRY(mg_tables_init(&queue->tables, device, &queue->engine, engine_bytes));
    mg_engine *engine = (mg_engine *)queue->engine.address;
    const mg_engine_head head = {
        .report = (mg_report *)queue->report.address,
        .far = peers->net ? peers->net->news : NULL,
        .timeout_ns = nanoseconds(queue->settings.timeout),
        .stall_ns = queue->settings.stall > 0 ? nanoseconds(queue->settings.stall) : UINT64_MAX,
        .near_channels = (uint32_t)peers->terms.near_count,
        .pipe_lanes = peers->terms.pipe_lanes};
    queue->timeout_ns = head.timeout_ns;
    queue->stall_ns = head.stall_ns;

    MG_TRY(mg_device_write(device, &engine->head, &head, sizeof head));
    return mg_peers_start(peers, engine);
}

static int open_device(mg_queue *queue, int kind, void *stream, MPI_Info info)
{
    int world_rank, found = 0, *tag_limit;
    MPI_Comm world = mg_world_is_running() ? MPI_COMM_WORLD : queue->comm;
    MPI_Comm_rank(world, &world_rank);
    MPI_Comm_get_attr(world, MPI_TAG_UB, &tag_limit, &found);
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
    mg_matcher_init(&queue->matcher, &queue->peers, (mg_report *)queue->report.host);
    MG_TRY(mg_handle_create(MG_HANDLE_QUEUE, queue, &queue->handle));
    return mg_service_start(queue);
}

/* Undoes as much as was done. */
static void tear_down(mg_queue *queue)
{
    mg_service_stop(queue);
    mg_peers_stop(&queue->peers);
    if (queue->handle)
        mg_handle_destroy(queue->handle);
    mg_requests_destroy(queue);
    mg_halos_destroy(queue);
    mg_tables_destroy(&queue->tables);
    mg_matcher_destroy(&queue->matcher);
    mg_shadows_destroy(&queue->shadows);
    mg_statuses_destroy(&queue->statuses);
    mg_allocations_destroy(queue);
    mg_peers_close(&queue->peers);
    if (queue->device) {
        queue->device->ops->release(queue->device, &queue->engine);
        queue->device->ops->release(queue->device, &queue->report);
        queue->device->ops->close(queue->device);
    }
}

/* An unfinished collective goes on using its communicator, and its messages would match those of
 * the next one that got the same context. */
static void free_communicators(mg_queue *queue, mg_parting parting)
{
    if (!parting.comm_in_use)
        MPI_Comm_free(&queue->comm);
    if (!parting.farewell_in_use && queue->farewell != MPI_COMM_NULL)
        MPI_Comm_free(&queue->farewell);
}

static void destroy(mg_queue *queue, mg_parting parting)
{
    tear_down(queue);
    free_communicators(queue, parting);
    free(queue);
}

static void log_creation(const mg_queue *queue)
{
    static atomic_flag advised = ATOMIC_FLAG_INIT;
    const mg_terms *terms = &queue->peers.terms;
    if (terms->takes_turns && terms->rank == 0 && !atomic_flag_test_and_set(&advised))
        mg_log(MG_LOG_WARN,
               "ranks share a GPU without MPS, so they take turns and direct calls are "
               "slow; start MPS with: nvidia-cuda-mps-control -d");
    mg_log(MG_LOG_INFO, "queue of %d ranks on %s: path %s, %u blocks, %s waits", terms->size,
           queue->device->identity.name,
           mg_peers_path(&queue->peers, (terms->rank + 1) % terms->size), terms->lanes,
           terms->bells ? "stream" : "spinning");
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
    self->farewell = MPI_COMM_NULL;
    TAILQ_INIT(&self->requests);
    TAILQ_INIT(&self->abandoned);
    int status = status_so_far;
    if (status == MPI_SUCCESS)
        status = open_device(self, kind, stream, info);
    status = mg_together_agree(&company, status);
    if (status == MPI_SUCCESS)
        status = mg_peers_open(&self->peers, &company, self->device, &self->settings);
    if (status == MPI_SUCCESS && self->peers.net)
        status = mg_together_duplicate(copy, &self->farewell);
    if (status == MPI_SUCCESS)
        status = mg_together_agree(&company, start(self));
    if (status != MPI_SUCCESS) {
        destroy(self, (mg_parting){false, false});
        return status;
    }
    log_creation(self);
    mg_ending_enrol(self);
    *queue = self;
    return MPI_SUCCESS;
}

void mg_queue_destroy(mg_queue *queue)
{
    mg_ending_withdraw(queue);
    destroy(queue, mg_queue_part(queue));
}

void mg_queue_forsake(mg_queue *queue)
{
    mg_service_abort(queue);
    if (queue->device->ops->forsake(queue->device)) {
        mg_queue_destroy(queue);
        return;
    }
    mg_ending_withdraw(queue);
    const mg_parting parting = mg_queue_part(queue);
    mg_service_stop(queue);
    mg_peers_stop(&queue->peers);
    mg_handle_destroy(queue->handle);
    free_communicators(queue, parting);
}

int mg_queue_describe(const mg_queue *queue, int peer, MPI_Info *info)
{
    const mg_node *node = &queue->peers.node;
    const mg_region *arena = &node->peers[node->rank].arena;
    char blocks[16], bytes[24];
    snprintf(blocks, sizeof blocks, "%u", node->terms->lanes);
    snprintf(bytes, sizeof bytes, "%" PRIu64,
             (queue->engine.host ? 0 : queue->engine.name.bytes) +
                 (arena->host ? 0 : arena->name.bytes));
    if (MPI_Info_create(info) != MPI_SUCCESS)
        return MG_NO_MEMORY();
    mg_peers_describe(&queue->peers, peer, *info);
    MPI_Info_set(*info, "wait", node->terms->bells ? "stream" : "spin");
    MPI_Info_set(*info, "blocks", blocks);
    MPI_Info_set(*info, "device", queue->device->identity.name);
    MPI_Info_set(*info, "device_memory", bytes);
    return MPI_SUCCESS;
}

int mg_queue_connect(mg_queue *queue, int count, const int ranks[])
{
    mg_net *net = queue->peers.net;
    mg_host_wait wait = mg_host_wait_begin();
    /* The first pass asks them all, so that the answers travel together. */
    for (int pass = 0; net && pass < 2; pass++)
        for (int i = 0; i < count; i++) {
            bool answered =
                ranks[i] == MPI_PROC_NULL || mg_terms_find_near(&queue->peers.terms, ranks[i]) >= 0;
            char doing[48];
            snprintf(doing, sizeof doing, "connecting to rank %d", ranks[i]);
            while (!answered) {
                MG_TRY(net->ops->connect(net, ranks[i], &answered));
                if (pass == 0)
                    break;
                if (!answered)
                    MG_TRY(mg_host_wait_for(queue, &wait, ranks[i], doing));
            }
        }
    return MPI_SUCCESS;
}
