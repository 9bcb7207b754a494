/* Creates and destroys queues. */
#include "core/queue/queue.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "core/coll/collective.h"
#include "core/context/host_wait.h"
#include "core/datatype/rows.h"
#include "core/plan/enqueue.h"
#include "core/queue/completion.h"
#include "core/queue/registry.h"
#include "core/queue/setup.h"
#include "core/queue/teardown.h"
#include "util/handle.h"
#include "util/log.h"

static uint64_t nanoseconds(double seconds)
{
    return seconds > 0 ? (uint64_t)(seconds * (double)MG_NS_PER_SECOND) + 1 : 0;
}

static void give_name(mg_context *context, MPI_Comm comm)
{
    static _Atomic uint32_t last_number;
    char comm_name[MPI_MAX_OBJECT_NAME] = "";
    int length;
    MPI_Comm_get_name(comm, comm_name, &length);
    const char *name = *context->settings.name ? context->settings.name : comm_name;
    context->number = ++last_number;
    snprintf(context->name, sizeof context->name, "queue %" PRIu32 "%s%.64s%s", context->number,
             *name ? " (" : "", name, *name ? ")" : "");
    for (char *each = context->name; *each; each++)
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
    MG_TRY(mg_settings_read(info, &queue->context.settings));
    mg_log_configure(queue->context.settings.log, world_rank);
    if (rank == 0)
        mg_settings_check_spelling(info);
    queue->context.timeout_ns = nanoseconds(queue->context.settings.timeout);
    queue->context.stall_ns =
        queue->context.settings.stall > 0 ? nanoseconds(queue->context.settings.stall) : UINT64_MAX;
    give_name(&queue->context, comm);
    return MPI_SUCCESS;
}

typedef struct creation {
    const mg_context *context; /* null if it has no settings */
    mg_host_wait wait;
} creation;

/* There is no timeout, since a rank may come as late as it likes and MPI cannot take the call back.
 */
static int pause_in_creation(void *context, uint32_t polls)
{
    creation *self = context;
    mg_pause(polls);
    if (self->context && !self->wait.stalled &&
        mg_stopwatch_read(&self->wait.stopwatch) > self->context->stall_ns) {
        self->wait.stalled = true;
        mg_log(MG_LOG_WARN,
               "stall: MPIX_GpuQueue_create has waited %g s for the other ranks to call it too, "
               "for %s",
               self->context->settings.stall, self->context->name);
    }
    return MPI_SUCCESS;
}

/* They let a stall report find a peer in the process's other queues. */
static int gather_world_ranks(mg_context *context, mg_bootstrap *bootstrap)
{
    int world_rank;
    MPI_Comm_rank(mg_world_is_running() ? MPI_COMM_WORLD : context->comm, &world_rank);
    int *all = context->counts.world_ranks =
        calloc((size_t)context->peers.config.size, sizeof *all);
    MG_TRY(mg_bootstrap_agree(bootstrap, all ? MPI_SUCCESS : MG_NO_MEMORY()));
    return mg_bootstrap_allgather(bootstrap, &world_rank, sizeof world_rank, all);
}

static void open_side(mg_queue *queue);

/* The service thread's work. That thread never calls MPI. */
static uint64_t serve(void *argument)
{
    enum { BUSY_NS = 500000, IDLE_NS = 50000000 };
    mg_queue *queue = argument;
    if (!mg_queue_is_set_up(queue))
        mg_queue_advance_setup(queue);
    if (!mg_queue_is_set_up(queue))
        return UINT64_MAX;
    if (!queue->side && mg_peers_side_is_wanted(&queue->context.peers))
        open_side(queue);
    const uint64_t for_matcher = mg_matcher_serve(&queue->matcher) ? BUSY_NS : IDLE_NS;
    return mg_min(for_matcher, mg_background_serve(&queue->p2p.background));
}

static int init_modules(mg_queue *queue)
{
    mg_context *context = &queue->context;
    mg_device *device = context->mem.captures.device = context->allocations.device =
        context->device;
    device->pause = mg_host_pause;
    device->pause_context = context;
    mg_peer_counts *counts = calloc((size_t)context->peers.config.size + 1, sizeof *counts);
    if (!counts)
        return MG_NO_MEMORY();
    context->counts.by_peer = counts - MG_ANY;
    context->counts.thread = (pid_t)syscall(SYS_gettid);
    context->queries = (mg_stall_queries){&context->peers, context->name, context->timeout_ns,
                                          context->stall_ns, .lock = PTHREAD_MUTEX_INITIALIZER};
    mg_host_bounces_init(&context->mem.bounces, &context->mem.captures);
    context->report = (mg_report *)queue->report.host;

    mg_matcher_init(&queue->matcher, context);
    queue->order = (mg_order){context, .lock = PTHREAD_MUTEX_INITIALIZER};
    queue->halos = (mg_halos){context, &queue->matcher, .order = &queue->order};
    queue->colls = (mg_colls){&queue->p2p, &queue->order, .matcher = &queue->matcher};
    mg_pool_init(&queue->colls.workspace, device, MG_MEMORY_DEVICE, MG_POOL_KEEPS);
    if (!context->peers.config.is_lazy)
        MG_TRY(mg_queue_set_up_now(queue));
    return mg_p2p_init(&queue->p2p, context, &queue->matcher);
}

static int start_threads(mg_queue *queue)
{
    MG_TRY(mg_watchdog_start(queue));
    queue->service = (mg_ctrl_client){MG_LINE_SERVICE, serve, .context = queue};
    return mg_peers_add_client(&queue->context.peers, &queue->service);
}

/* The second report is the side queue's, whose opening so needs nothing of the GPU's driver. */
static int start(mg_queue *queue)
{
    mg_device *device = queue->context.device;
    MG_TRY(device->ops->create(device, MG_MEMORY_SHARED, 2 * sizeof(mg_report), &queue->report));
    MG_TRY(init_modules(queue));
    MG_TRY(mg_handle_create(MG_HANDLE_QUEUE, queue, &queue->handle));
    return start_threads(queue);
}

static int start_side(mg_queue *queue, mg_queue *side)
{
    mg_context *context = &queue->context, *own = &side->context;
    own->comm = context->comm;
    own->number = context->number;
    memcpy(own->name, context->name, sizeof own->name);
    own->settings = context->settings;
    own->settings.stats = false;
    own->timeout_ns = context->timeout_ns;
    own->stall_ns = context->stall_ns;
    own->counts.world_ranks = context->counts.world_ranks;
    own->twin = context;
    side->report = (mg_region){.address = queue->report.address + sizeof(mg_report),
                               .host = queue->report.host + sizeof(mg_report)};
    for (int may_block = false; !own->device; may_block = true)
        MG_TRY(context->device->ops->open_beside(context->device, may_block, &own->device));
    MG_TRY(mg_peers_open_side(&own->peers, &context->peers, own->device, &own->settings));
    MG_TRY(init_modules(side));
    side->colls.matcher = &queue->matcher;
    return start_threads(side);
}

static void open_side(mg_queue *queue)
{
    queue->side = calloc(1, sizeof *queue->side);
    const int status = queue->side ? start_side(queue, queue->side) : MG_NO_MEMORY();
    if (status == MPI_SUCCESS) {
        queue->context.twin = &queue->side->context;
        return;
    }
    mg_peers_refuse_side(&queue->context.peers, status);
    mg_health_fail_as(&queue->context, status, mg_message());
}

/* Only the watchdog can release a stream that waits for a wait flag, or has yet to. */
static void stop_threads(mg_queue *queue, bool keeps_watchdog)
{
    mg_ctrl_client_remove(&queue->service);
    if (queue->side) {
        mg_ctrl_client_remove(&queue->side->service);
        mg_watchdog_stop(&queue->side->watchdog);
    }
    if (keeps_watchdog)
        return;
    mg_watchdog_stop(&queue->watchdog);
    mg_peers_stop(&queue->context.peers);
}

/* These undo as much as was done. */
static void end_requests(mg_queue *queue)
{
    mg_queue_unmark(queue);
    if (queue->handle)
        mg_handle_destroy(queue->handle);
    mg_captures_destroy(&queue->context.mem.captures);
    mg_p2p_destroy(&queue->p2p);
}

static void end_modules(mg_queue *queue)
{
    mg_context *context = &queue->context;
    mg_device *device = context->device;
    mg_launch_forget(context);
    mg_halos_destroy(&queue->halos);
    mg_tables_destroy(&context->mem.tables);
    mg_matcher_destroy(&queue->matcher);
    mg_colls_destroy(&queue->colls);
    mg_host_bounces_destroy(&context->mem.bounces);
    mg_allocations_destroy(&context->allocations);
    mg_peers_close(&context->peers);
    mg_order_destroy(&queue->order);
    if (context->counts.by_peer)
        free(context->counts.by_peer + MG_ANY);
    if (device) {
        mg_stats_destroy(&queue->stats, device);
        device->ops->release(device, &queue->device_state);
        device->ops->release(device, &queue->report);
        device->ops->close(device);
    }
}

/* The main queue's requests use the side queue, and that uses the main queue's transports. */
static void tear_down(mg_queue *queue)
{
    mg_side_streams_drain(&queue->p2p.side_streams);
    stop_threads(queue, false);
    end_requests(queue);
    if (queue->side) {
        queue->context.twin = NULL;
        queue->side->report = (mg_region){0};
        end_requests(queue->side);
        end_modules(queue->side);
        free(queue->side);
    }
    end_modules(queue);
    free(queue->context.counts.world_ranks);
}

/* An unfinished collective goes on using its communicator, and its messages would match those of
 * the next one that got the same context. */
static void free_communicators(mg_queue *queue, mg_teardown teardown)
{
    if (!teardown.comm_in_use)
        MPI_Comm_free(&queue->context.comm);
    if (!teardown.teardown_comm_in_use && queue->teardown_comm != MPI_COMM_NULL)
        MPI_Comm_free(&queue->teardown_comm);
}

static void destroy(mg_queue *queue, mg_teardown teardown)
{
    tear_down(queue);
    free_communicators(queue, teardown);
    free(queue);
}

static void log_creation(const mg_context *context)
{
    const mg_config *config = &context->peers.config;
    if (config->takes_turns && config->rank == 0)
        MG_WARN_ONCE("ranks share a GPU without MPS, so they take turns and direct calls are "
                     "slow; start MPS with: nvidia-cuda-mps-control -d");
    mg_log(MG_LOG_INFO, "%s has %d ranks on %s: path %s, %u blocks, %s waits", context->name,
           config->size, context->device->identity.name,
           mg_peers_path(&context->peers, (config->rank + 1) % config->size), config->slices,
           config->wait_flags ? "stream" : "spinning");
}

int mg_queue_create(MPI_Comm comm, int kind, void *stream, MPI_Info info, int status_so_far,
                    mg_queue **queue)
{
    mg_queue *self = calloc(1, sizeof *self);
    int status = !self                          ? MG_NO_MEMORY()
                 : status_so_far != MPI_SUCCESS ? status_so_far
                                                : configure(self, comm, info);
    creation waiting = {status == MPI_SUCCESS ? &self->context : NULL, mg_host_wait_begin()};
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
    mg_context *context = &self->context;
    context->comm = copy;
    self->teardown_comm = MPI_COMM_NULL;
    MG_THEN(status, mg_device_open(kind, stream, &context->settings, &context->device));
    status = mg_bootstrap_agree(&bootstrap, status);
    MG_THEN(status,
            mg_peers_open(&context->peers, &bootstrap, context->device, &context->settings));
    if (status == MPI_SUCCESS && context->peers.net)
        status = mg_bootstrap_duplicate(&bootstrap, &self->teardown_comm);
    MG_THEN(status, gather_world_ranks(context, &bootstrap));
    MG_THEN(status, mg_bootstrap_agree(&bootstrap, start(self)));
    if (status != MPI_SUCCESS) {
        destroy(self, (mg_teardown){false, false});
        return status;
    }
    log_creation(context);
    mg_registry_add(self);
    *queue = self;
    return MPI_SUCCESS;
}

void mg_queue_destroy(mg_queue *queue)
{
    if (queue->context.twin)
        mg_host_await_stream(queue->context.twin);
    mg_registry_remove(queue, true);
    destroy(queue, mg_queue_teardown(&queue->context, queue->teardown_comm));
}

/* For a queue that has not been waited for. A GPU's memory is not given back. */
static void abandon(mg_queue *queue)
{
    mg_health_abort(&queue->context);
    const mg_context *side = queue->context.twin;
    bool idle = queue->context.device->ops->abandon(queue->context.device);
    idle &= !side || side->device->ops->abandon(side->device);
    mg_registry_remove(queue, false);
    const mg_teardown teardown = mg_queue_teardown(&queue->context, queue->teardown_comm);
    if (idle) {
        destroy(queue, teardown);
        return;
    }
    stop_threads(queue, queue->context.peers.config.has_wait_flags);
    mg_handle_destroy(queue->handle);
    free_communicators(queue, teardown);
}

void mg_queues_end(void)
{
    mg_registry_conclude();
    for (mg_queue *queue; (queue = mg_registry_first());)
        abandon(queue);
    mg_rows_end();
    mg_datatype_end();
}
