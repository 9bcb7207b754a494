#include "core/queue.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "core/allocation.h"
#include "core/collective/team.h"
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
    MG_TRY(mg_tables_init(&queue->tables, &queue->captures, &queue->engine, engine_bytes));
    mg_engine *engine = (mg_engine *)queue->engine.address;
    mg_engine_head head = {.report = (mg_report *)queue->report.address,
                           .far = peers->net ? peers->net->news : NULL,
                           .timeout_ns = queue->timeout_ns,
                           .near_channels = (uint32_t)peers->terms.near_count,
                           .pipe_lanes = peers->terms.pipe_lanes};
    MG_TRY(mg_stats_create(queue, &head));
    MG_TRY(mg_device_write(device, &engine->head, &head, sizeof head));
    return mg_peers_start(peers, engine);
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
static int gather_world_ranks(mg_queue *queue, mg_company *company)
{
    int world_rank;
    MPI_Comm_rank(mg_world_is_running() ? MPI_COMM_WORLD : queue->comm, &world_rank);
    int *all = queue->ledger.world_ranks = calloc((size_t)queue->peers.terms.size, sizeof *all);
    MG_TRY(mg_together_agree(company, all ? MPI_SUCCESS : MG_NO_MEMORY()));
    return mg_together_gather(company, &world_rank, sizeof world_rank, all);
}

static int start(mg_queue *queue)
{
    queue->device->pause = mg_queue_pause;
    queue->device->pause_context = queue;
    queue->captures.device = queue->device;
    MG_TRY(create_engine(queue));
    MG_TRY(mg_team_init(queue));
    mg_pool_init(&queue->workspace, queue->device, MG_MEMORY_DEVICE, MG_POOL_KEEPS);
    MG_TRY(mg_numbers_init(queue));
    queue->ledger.accounts = calloc((size_t)queue->peers.terms.size + 1, sizeof(mg_account));
    if (!queue->ledger.accounts)
        return MG_NO_MEMORY();
    mg_ledger_note_thread(&queue->ledger);
    mg_statuses_init(&queue->statuses, queue->device,
                     queue->peers.terms.wraps ? UINT32_MAX - 2 : 0);
    mg_shadows_init(&queue->shadows, &queue->captures);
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
    mg_sidings_drain(queue);
    stop_threads(queue);
    mg_queue_unmark(queue);
    if (queue->handle)
        mg_handle_destroy(queue->handle);
    mg_captures_destroy(&queue->captures);
    mg_requests_destroy(queue);
    mg_sidings_destroy(queue);
    mg_halos_destroy(queue);
    mg_tables_destroy(&queue->tables);
    mg_matcher_destroy(&queue->matcher);
    mg_pool_destroy(&queue->workspace);
    mg_shadows_destroy(&queue->shadows);
    mg_statuses_destroy(&queue->statuses);
    mg_allocations_destroy(queue);
    mg_peers_close(&queue->peers);
    mg_order_destroy(&queue->order);
    mg_watchdog_destroy(&queue->watchdog);
    free(queue->ledger.accounts);
    free(queue->ledger.world_ranks);
    if (queue->device) {
        mg_stats_destroy(&queue->stats, queue->device);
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
    mg_log(MG_LOG_INFO, "%s has %d ranks on %s: path %s, %u blocks, %s waits", queue->name,
           terms->size, queue->device->identity.name,
           mg_peers_path(&queue->peers, (terms->rank + 1) % terms->size), terms->lanes,
           terms->bells ? "stream" : "spinning");
}

int mg_queue_create(MPI_Comm comm, int kind, void *stream, MPI_Info info, int status_so_far,
                    mg_queue **queue)
{
    mg_queue *self = calloc(1, sizeof *self);
    int status = !self                          ? MG_NO_MEMORY()
                 : status_so_far != MPI_SUCCESS ? status_so_far
                                                : configure(self, comm, info);
    creation waiting = {status == MPI_SUCCESS ? self : NULL, mg_host_wait_begin()};
    mg_company company = {comm, pause_in_creation, &waiting, MPI_SUCCESS};
    MPI_Comm copy;
    const int duplicated = mg_together_duplicate(&company, &copy);
    if (duplicated != MPI_SUCCESS) {
        free(self);
        return duplicated;
    }
    company.comm = copy;
    if (!self) {
        status = mg_together_agree(&company, status);
        MPI_Comm_free(&copy);
        return status;
    }
    self->comm = copy;
    mg_order_init(&self->order);
    self->farewell = MPI_COMM_NULL;
    TAILQ_INIT(&self->requests);
    TAILQ_INIT(&self->abandoned);
    if (status == MPI_SUCCESS)
        status = mg_device_open(kind, stream, &self->settings, &self->device);
    status = mg_together_agree(&company, status);
    if (status == MPI_SUCCESS)
        status = mg_peers_open(&self->peers, &company, self->device, &self->settings);
    if (status == MPI_SUCCESS && self->peers.net)
        status = mg_together_duplicate(&company, &self->farewell);
    if (status == MPI_SUCCESS)
        status = gather_world_ranks(self, &company);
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
    mg_ending_withdraw(queue, true);
    destroy(queue, mg_queue_part(queue));
}

void mg_queue_forsake(mg_queue *queue)
{
    mg_health_abort(queue);
    const bool idle = queue->device->ops->forsake(queue->device);
    mg_ending_withdraw(queue, false);
    const mg_parting parting = mg_queue_part(queue);
    if (idle) {
        destroy(queue, parting);
        return;
    }
    /* Only the watchdog can release a stream that waits for a bell, or has yet to. */
    if (queue->peers.terms.has_bells)
        mg_service_stop(queue);
    else
        stop_threads(queue);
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
