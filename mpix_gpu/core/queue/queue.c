#include "core/queue/queue.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/coll/team.h"
#include "core/halo/halo.h"
#include "core/mem/allocation.h"
#include "core/p2p/request.h"
#include "core/queue/completion.h"
#include "core/queue/registry.h"
#include "core/queue/teardown.h"
#include "util/handle.h"
#include "util/log.h"
#include "util/pause.h"

static uint64_t nanoseconds(double seconds)
{
    return seconds > 0 ? (uint64_t)(seconds * (double)MG_NS_PER_SECOND) + 1 : 0;
}

static int create_device_state(mg_queue *queue)
{
    mg_device *device = queue->device;
    mg_peers *peers = &queue->peers;
    MG_TRY(device->ops->create(device, MG_MEMORY_SHARED, sizeof(mg_report), &queue->report));
    const uint64_t state_bytes =
        mg_round_up(sizeof(mg_device_state) + mg_peers_most_channels(peers) * sizeof(mg_channel),
                    MG_PIECE_ALIGN);
    MG_TRY(device->ops->create(device, MG_MEMORY_DEVICE, state_bytes + MG_FIRST_TABLES_BYTES,
                               &queue->device_state));
    MG_TRY(mg_tables_init(&queue->tables, &queue->captures, &queue->device_state, state_bytes));
    mg_device_state *dev = (mg_device_state *)queue->device_state.address;
    mg_device_state_head head = {.report = (mg_report *)queue->report.address,
                                 .net = peers->net ? peers->net->news : NULL,
                                 .timeout_ns = queue->timeout_ns,
                                 .local_channels = (uint32_t)peers->config.local_count,
                                 .rndv_slices = peers->config.rndv_slices};
    MG_TRY(mg_stats_create(queue, &head));
    MG_TRY(mg_device_write(device, &dev->head, &head, sizeof head));
    return mg_peers_start(peers, dev);
}

static void give_name(mg_queue *queue, MPI_Comm comm)
{
    static _Atomic uint32_t last_number;
    char comm_name[MPI_MAX_OBJECT_NAME] = "";
    int length;
    MPI_Comm_get_name(comm, comm_name, &length);
    const char *name = *queue->settings.name ? queue->settings.name : comm_name;
    queue->number = ++last_number;
    snprintf(queue->name, sizeof queue->name, "queue %" PRIu32 "%s%.64s%s", queue->number,
             *name ? " (" : "", name, *name ? ")" : "");
    for (char *each = queue->name; *each; each++)
        *each = iscntrl((unsigned char)*each) ? '?' : *each;
}

static int configure(mg_queue *queue, MPI_Comm comm, MPI_Info info)
{
    int rank, world_rank, found = 0, *tag_limit;
    MPI_Comm world = mg_world_is_running() ? MPI_COMM_WORLD : comm;
    MPI_Comm_rank(comm, &rank);
    MPI_Comm_rank(world, &world_rank);
    MPI_Comm_get_attr(world, MPI_TAG_UB, &tag_limit, &found);
    queue->tag_limit = found ? *tag_limit : INT32_MAX;
    MG_TRY(mg_settings_read(info, &queue->settings));
    mg_log_configure(queue->settings.log, world_rank);
    if (rank == 0)
        mg_settings_check_spelling(info);
    queue->timeout_ns = nanoseconds(queue->settings.timeout);
    queue->stall_ns = queue->settings.stall > 0 ? nanoseconds(queue->settings.stall) : UINT64_MAX;
    give_name(queue, comm);
    return MPI_SUCCESS;
}

typedef struct creation {
    const mg_queue *queue; /* null if it has no settings */
    mg_host_wait wait;
} creation;

/* There is no timeout, since a rank may come as late as it likes and MPI cannot take the call back.
 */
static int pause_in_creation(void *context, uint32_t polls)
{
    creation *self = context;
    mg_pause(polls);
    if (self->queue && !self->wait.stalled &&
        mg_stopwatch_read(&self->wait.stopwatch) > self->queue->stall_ns) {
        self->wait.stalled = true;
        mg_log(MG_LOG_WARN,
               "stall: MPIX_GpuQueue_create has waited %g s for the other ranks to call it too, "
               "for %s",
               self->queue->settings.stall, self->queue->name);
    }
    return MPI_SUCCESS;
}

/* They let a stall report find a peer in the process's other queues. */
static int gather_world_ranks(mg_queue *queue, mg_bootstrap *bootstrap)
{
    int world_rank;
    MPI_Comm_rank(mg_world_is_running() ? MPI_COMM_WORLD : queue->comm, &world_rank);
    int *all = queue->counts.world_ranks = calloc((size_t)queue->peers.config.size, sizeof *all);
    MG_TRY(mg_bootstrap_agree(bootstrap, all ? MPI_SUCCESS : MG_NO_MEMORY()));
    return mg_bootstrap_allgather(bootstrap, &world_rank, sizeof world_rank, all);
}

static int start(mg_queue *queue)
{
    queue->device->pause = mg_queue_pause;
    queue->device->pause_context = queue;
    queue->captures.device = queue->device;
    MG_TRY(create_device_state(queue));
    MG_TRY(mg_team_init(queue));
    mg_pool_init(&queue->workspace, queue->device, MG_MEMORY_DEVICE, MG_POOL_KEEPS);
    MG_TRY(mg_numbers_init(queue));
    queue->counts.by_peer = calloc((size_t)queue->peers.config.size + 1, sizeof(mg_peer_counts));
    if (!queue->counts.by_peer)
        return MG_NO_MEMORY();
    mg_call_counts_note_thread(&queue->counts);
    mg_statuses_init(&queue->statuses, queue->device,
                     queue->peers.config.wraps ? UINT32_MAX - 2 : 0);
    mg_host_bounces_init(&queue->bounces, &queue->captures);
    mg_matcher_init(&queue->matcher, &queue->peers, mg_queue_report(queue));
    MG_TRY(mg_handle_create(MG_HANDLE_QUEUE, queue, &queue->handle));
    MG_TRY(mg_watchdog_start(queue));
    return mg_service_start(queue);
}

static void stop_threads(mg_queue *queue)
{
    mg_service_stop(queue);
    mg_watchdog_stop(queue);
    mg_peers_stop(&queue->peers);
}

/* Undoes as much as was done. */
static void tear_down(mg_queue *queue)
{
    mg_side_streams_drain(queue);
    stop_threads(queue);
    mg_queue_unmark(queue);
    if (queue->handle)
        mg_handle_destroy(queue->handle);
    mg_captures_destroy(&queue->captures);
    mg_requests_destroy(queue);
    mg_side_streams_destroy(queue);
    mg_halos_destroy(queue);
    mg_tables_destroy(&queue->tables);
    mg_matcher_destroy(&queue->matcher);
    mg_pool_destroy(&queue->workspace);
    mg_host_bounces_destroy(&queue->bounces);
    mg_statuses_destroy(&queue->statuses);
    mg_allocations_destroy(queue);
    mg_peers_close(&queue->peers);
    mg_order_destroy(&queue->order);
    mg_watchdog_destroy(&queue->watchdog);
    free(queue->counts.by_peer);
    free(queue->counts.world_ranks);
    if (queue->device) {
        mg_stats_destroy(&queue->stats, queue->device);
        queue->device->ops->release(queue->device, &queue->device_state);
        queue->device->ops->release(queue->device, &queue->report);
        queue->device->ops->close(queue->device);
    }
}

/* An unfinished collective goes on using its communicator, and its messages would match those of
 * the next one that got the same context. */
static void free_communicators(mg_queue *queue, mg_teardown teardown)
{
    if (!teardown.comm_in_use)
        MPI_Comm_free(&queue->comm);
    if (!teardown.teardown_comm_in_use && queue->teardown_comm != MPI_COMM_NULL)
        MPI_Comm_free(&queue->teardown_comm);
}

static void destroy(mg_queue *queue, mg_teardown teardown)
{
    tear_down(queue);
    free_communicators(queue, teardown);
    free(queue);
}

static void log_creation(const mg_queue *queue)
{
    static atomic_flag advised = ATOMIC_FLAG_INIT;
    const mg_config *config = &queue->peers.config;
    if (config->takes_turns && config->rank == 0 && !atomic_flag_test_and_set(&advised))
        mg_log(MG_LOG_WARN,
               "ranks share a GPU without MPS, so they take turns and direct calls are "
               "slow; start MPS with: nvidia-cuda-mps-control -d");
    mg_log(MG_LOG_INFO, "%s has %d ranks on %s: path %s, %u blocks, %s waits", queue->name,
           config->size, queue->device->identity.name,
           mg_peers_path(&queue->peers, (config->rank + 1) % config->size), config->slices,
           config->wait_flags ? "stream" : "spinning");
}

int mg_queue_create(MPI_Comm comm, int kind, void *stream, MPI_Info info, int status_so_far,
                    mg_queue **queue)
{
    mg_queue *self = calloc(1, sizeof *self);
    int status = !self                          ? MG_NO_MEMORY()
                 : status_so_far != MPI_SUCCESS ? status_so_far
                                                : configure(self, comm, info);
    creation waiting = {status == MPI_SUCCESS ? self : NULL, mg_host_wait_begin()};
    mg_bootstrap bootstrap = {comm, pause_in_creation, &waiting, MPI_SUCCESS};
    MPI_Comm copy;
    const int duplicated = mg_bootstrap_duplicate(&bootstrap, &copy);
    if (duplicated != MPI_SUCCESS) {
        free(self);
        return duplicated;
    }
    bootstrap.comm = copy;
    if (!self) {
        status = mg_bootstrap_agree(&bootstrap, status);
        MPI_Comm_free(&copy);
        return status;
    }
    self->comm = copy;
    mg_order_init(&self->order);
    self->teardown_comm = MPI_COMM_NULL;
    TAILQ_INIT(&self->requests);
    TAILQ_INIT(&self->abandoned);
    if (status == MPI_SUCCESS)
        status = mg_device_open(kind, stream, &self->settings, &self->device);
    status = mg_bootstrap_agree(&bootstrap, status);
    if (status == MPI_SUCCESS)
        status = mg_peers_open(&self->peers, &bootstrap, self->device, &self->settings);
    if (status == MPI_SUCCESS && self->peers.net)
        status = mg_bootstrap_duplicate(&bootstrap, &self->teardown_comm);
    if (status == MPI_SUCCESS)
        status = gather_world_ranks(self, &bootstrap);
    if (status == MPI_SUCCESS)
        status = mg_bootstrap_agree(&bootstrap, start(self));
    if (status != MPI_SUCCESS) {
        destroy(self, (mg_teardown){false, false});
        return status;
    }
    log_creation(self);
    mg_registry_add(self);
    *queue = self;
    return MPI_SUCCESS;
}

void mg_queue_destroy(mg_queue *queue)
{
    mg_registry_remove(queue, true);
    destroy(queue, mg_queue_teardown(queue));
}

void mg_queue_abandon(mg_queue *queue)
{
    mg_health_abort(queue);
    const bool idle = queue->device->ops->abandon(queue->device);
    mg_registry_remove(queue, false);
    const mg_teardown teardown = mg_queue_teardown(queue);
    if (idle) {
        destroy(queue, teardown);
        return;
    }
    /* Only the watchdog can release a stream that waits for a bell, or has yet to. */
    if (queue->peers.config.has_wait_flags)
        mg_service_stop(queue);
    else
        stop_threads(queue);
    mg_handle_destroy(queue->handle);
    free_communicators(queue, teardown);
}

int mg_queue_describe(const mg_queue *queue, int peer, MPI_Info *info)
{
    const mg_ipc *node = &queue->peers.node;
    const mg_region *arena = &node->peers[node->rank].arena;
    char blocks[16], bytes[24];
    snprintf(blocks, sizeof blocks, "%u", node->config->slices);
    snprintf(bytes, sizeof bytes, "%" PRIu64,
             (queue->device_state.host ? 0 : queue->device_state.name.bytes) +
                 (arena->host ? 0 : arena->name.bytes));
    if (MPI_Info_create(info) != MPI_SUCCESS)
        return MG_NO_MEMORY();
    mg_peers_describe(&queue->peers, peer, *info);
    MPI_Info_set(*info, "wait", node->config->wait_flags ? "stream" : "spin");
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
            bool answered = ranks[i] == MPI_PROC_NULL ||
                            mg_config_find_local(&queue->peers.config, ranks[i]) >= 0;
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
