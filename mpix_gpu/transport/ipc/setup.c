/* Takes the steps of the set-up, at a queue's creation or at its first use. */
#include "transport/ipc/setup.h"

#include <stdlib.h>
#include <string.h>

#include "transport/ipc/known_peers.h"
#include "transport/ipc/link_test.h"
#include "util/log.h"

typedef struct rank_info {
    mg_mailbox_name mailbox;
    mg_region_name wait_flags;
    mg_device_id device;
} rank_info;

static enum mg_link_kind find_link(const mg_ipc *node, int peer)
{
    mg_device *device = node->device;
    const char *pci = node->peers[peer].device.pci;
    if (node->simulated_link)
        return (enum mg_link_kind)node->simulated_link;
    return strcmp(pci, device->identity.pci) != 0 ? device->ops->find_link(device, pci)
                                                  : MG_LINK_NONE;
}

static void warn_of_unknown_link(const mg_ipc *node, int peer)
{
    static atomic_flag has_warned = ATOMIC_FLAG_INIT;
    if (node->config->rank == 0 && !atomic_flag_test_and_set(&has_warned))
        mg_log(
            MG_LOG_WARN,
            "the link to the GPU of rank %d is unknown, since libnvidia-ml.so.1 or /sys does not "
            "show it, so it is used as PCIe; for NVLink or xGMI, MPIX_GPU_PUSH_ONLY=off is faster",
            node->config->local_ranks[peer]);
}

static void choose_way(mg_ipc *node, int peer)
{
    struct mg_local_peer *other = &node->peers[peer];
    if (other->device.memory != node->memory || other->device.kind != node->device->identity.kind)
        mg_mailbox_restrict(node->mailbox, peer, MG_NO_IPC);
    else if (node->memory == MG_MEMORY_DEVICE)
        other->link = find_link(node, peer);
    if (node->push_only == MG_AUTO && other->link == MG_LINK_UNKNOWN)
        warn_of_unknown_link(node, peer);
    if (node->push_only == MG_AUTO ? !mg_link_suits_reads(other->link) : node->push_only == MG_ON)
        mg_mailbox_restrict(node->mailbox, peer, MG_NO_READS);
}

static int connect_peer(mg_ipc *node, int peer, const rank_info *info)
{
    node->peers[peer].device = info->device;
    MG_TRY(mg_mailbox_connect(node->mailbox, peer, &info->mailbox));
    if (peer == node->rank)
        return MPI_SUCCESS;
    choose_way(node, peer);
    if (!node->config->has_wait_flags)
        return MPI_SUCCESS;
    return node->device->ops->import(node->device, &info->wait_flags,
                                     &node->peers[peer].wait_flags);
}

static int open_host_side(mg_ipc *node, mg_bootstrap *bootstrap, rank_info *all)
{
    mg_device *device = node->device;
    mg_region *wait_flags = &node->peers[node->rank].wait_flags;
    rank_info mine = {.device = {.kind = device->identity.kind, .memory = node->memory}};
    memcpy(mine.device.uuid, device->identity.uuid, sizeof mine.device.uuid);
    memcpy(mine.device.pci, device->identity.pci, sizeof mine.device.pci);
    int status = mg_mailbox_create(node->rank, node->size, &node->mailbox, &mine.mailbox);
    if (status == MPI_SUCCESS && node->config->has_wait_flags) {
        status = device->ops->create(device, MG_MEMORY_SHARED,
                                     (MG_WAIT_FLAGS + 1) * sizeof(uint64_t), wait_flags);
        mg_ranges_give(&node->free_wait_flags, 0, MG_WAIT_FLAGS);
    }
    mine.wait_flags = wait_flags->name;
    MG_TRY(mg_bootstrap_agree(bootstrap, status));
    MG_TRY(mg_bootstrap_allgather(bootstrap, &mine, sizeof mine, all));
    for (int peer = 0; peer < node->size && status == MPI_SUCCESS; peer++)
        status = connect_peer(node, peer, &all[node->config->local_ranks[peer]]);
    return mg_bootstrap_agree(bootstrap, status);
}

static enum mg_memory find_path(const mg_ipc *node, int peer)
{
    return mg_mailbox_is_restricted(node->mailbox, peer, MG_NO_IPC) ? MG_MEMORY_SHARED
                                                                    : node->memory;
}

/* No rank may be refusing IPC meanwhile, so that both ranks of a pair choose the same. */
static void choose_paths(mg_ipc *node)
{
    node->config->team_memory = node->memory;
    for (int peer = 0; peer < node->size; peer++) {
        node->peers[peer].path = find_path(node, peer);
        if (mg_mailbox_has(node->mailbox, peer, MG_MAILBOX_REFUSES_IPC))
            node->config->team_memory = MG_MEMORY_SHARED;
    }
}

static int create_arena(mg_ipc *node)
{
    bool created;
    MG_TRY(mg_ipc_arena_create(node, &created));
    return mg_link_test_prepare(node);
}

/* Collective. If it fails, it says whether any rank has refused IPC with a further peer. */
static int try_paths(mg_ipc *node, mg_bootstrap *bootstrap, bool *has_refused)
{
    *has_refused = false;
    MG_TRY(mg_bootstrap_agree(bootstrap, create_arena(node)));
    int status = mg_bootstrap_agree(bootstrap, mg_ipc_arenas_import(node));
    MG_THEN(status, mg_bootstrap_agree(bootstrap, mg_link_test_write(node)));
    MG_THEN(status, mg_bootstrap_agree(bootstrap, mg_link_test_check(node)));
    if (status == MPI_SUCCESS)
        return status;
    int is_unchanged = true;
    for (int peer = 0; peer < node->size; peer++)
        is_unchanged &= node->peers[peer].path == find_path(node, peer);
    MG_TRY(mg_bootstrap_min(bootstrap, &is_unchanged));
    *has_refused = !is_unchanged;
    return status;
}

/* A mapping may fail, and then a link of those that are left. */
static int set_up_now(mg_ipc *node, mg_bootstrap *bootstrap)
{
    for (bool has_refused;;) {
        const int status = try_paths(node, bootstrap, &has_refused);
        if (!has_refused)
            return status;
        if (node->config->rank == 0)
            mg_log(MG_LOG_WARN,
                   "the messages between some ranks, and their node's collectives, go through host "
                   "memory, which is slower: %s",
                   mg_message());
        mg_ipc_arenas_release(node);
        choose_paths(node);
    }
}

/* Collective. All ranks must choose the same algorithm for a collective. */
static int agree_on_ways(mg_ipc *node, mg_bootstrap *bootstrap)
{
    enum { IS_LAZY, ALL_READ, VALUES };
    mg_config *config = node->config;
    int least[VALUES] = {!config->has_network && mg_known_peers_adopt_paths(node), true};
    for (int peer = 0; peer < node->size; peer++) {
        node->peers[peer].pushes_only = mg_mailbox_is_restricted(node->mailbox, peer, MG_NO_READS);
        least[ALL_READ] &= !node->peers[peer].pushes_only;
    }
    MG_TRY(mg_bootstrap_min_each(bootstrap, VALUES, least));
    config->is_lazy = least[IS_LAZY];
    config->pushes_only = !least[ALL_READ];
    return MPI_SUCCESS;
}

int mg_ipc_connect(mg_ipc *node, mg_bootstrap *bootstrap)
{
    mg_config *config = node->config;
    node->peers = calloc((size_t)node->size, sizeof *node->peers);
    rank_info *all = calloc((size_t)config->size, sizeof *all);
    int status = mg_bootstrap_agree(bootstrap, node->peers && all ? MPI_SUCCESS : MG_NO_MEMORY());
    MG_THEN(status, open_host_side(node, bootstrap, all));
    free(all);
    MG_TRY(status);

    MG_TRY(agree_on_ways(node, bootstrap));
    choose_paths(node);
    if (!config->is_lazy)
        MG_TRY(set_up_now(node, bootstrap));
    mg_known_peers_add(node);
    return MPI_SUCCESS;
}

void mg_ipc_disconnect(mg_ipc *node)
{
    mg_known_peers_remove(node);
    mg_ranges_destroy(&node->free_wait_flags);
    mg_map_destroy(&node->mappings.table);
    if (node->peers) {
        mg_ipc_arenas_release(node);
        for (int peer = 0; peer < node->size; peer++)
            node->device->ops->release(node->device, &node->peers[peer].wait_flags);
    }
    if (node->mailbox && !node->config->is_side)
        mg_mailbox_destroy(node->mailbox);
    free(node->peers);
}

/* Returns the first peer that has one of the flags, or has none, or else -1. */
static int find_peer(const mg_ipc *node, unsigned flags, bool has)
{
    for (int peer = 0; peer < node->size; peer++)
        if (mg_mailbox_has(node->mailbox, peer, flags) == has)
            return peer;
    return -1;
}

static bool any_has(const mg_ipc *node, enum mg_mailbox_flag flag)
{
    return find_peer(node, flag, true) >= 0;
}

static bool all_have(const mg_ipc *node, unsigned flags)
{
    return find_peer(node, flags, false) < 0;
}

static void publish_in(mg_mailbox *mailbox, enum mg_mailbox_flag flag)
{
    mg_mailbox_set(mailbox, flag);
    mg_mailbox_wake_all(mailbox, MG_LINE_SERVICE);
}

static void publish(mg_ipc *node, enum mg_mailbox_flag flag)
{
    publish_in(node->mailbox, flag);
}

static void publish_failure(mg_mailbox *mailbox, int rank, int status)
{
    mg_setup_record *own = mg_mailbox_setup_record(mailbox, rank);
    own->error_class = status;
    snprintf(own->cause, sizeof own->cause, "%s", mg_message());
    publish_in(mailbox, MG_MAILBOX_SETUP_FAILED);
}

void mg_ipc_side_ask(mg_ipc *node)
{
    publish(node, MG_MAILBOX_WANTS_SIDE);
}

bool mg_ipc_side_is_wanted(const mg_ipc *node)
{
    return any_has(node, MG_MAILBOX_WANTS_SIDE);
}

void mg_ipc_side_refuse(mg_ipc *node, int status)
{
    publish_failure(mg_mailbox_side(node->mailbox), node->rank, status);
}

int mg_ipc_connect_side(mg_ipc *side, const mg_ipc *node)
{
    side->mailbox = mg_mailbox_side(node->mailbox);
    if (!(side->peers = calloc((size_t)node->size, sizeof *side->peers)))
        return MG_NO_MEMORY();
    for (int peer = 0; peer < node->size; peer++) {
        const struct mg_local_peer *known = &node->peers[peer];
        side->peers[peer] = (struct mg_local_peer){known->device, known->path, known->link,
                                                   .pushes_only = known->pushes_only};
    }
    return MPI_SUCCESS;
}

void mg_ipc_setup_ask(mg_ipc *node)
{
    publish(node, MG_MAILBOX_WANTS_SETUP);
}

static int take_due_steps(mg_ipc *node, int (*write_state)(void *), void *context)
{
    bool created = false;
    if (!node->is_arena_named && any_has(node, MG_MAILBOX_WANTS_SETUP))
        MG_TRY(mg_ipc_arena_create(node, &created));
    if (created)
        publish(node, MG_MAILBOX_HAS_ARENA);
    if (!mg_mailbox_has(node->mailbox, node->rank, MG_MAILBOX_SET_UP) &&
        all_have(node, MG_MAILBOX_HAS_ARENA)) {
        MG_TRY(mg_ipc_arenas_import(node));
        MG_TRY(write_state(context));
        publish(node, MG_MAILBOX_SET_UP);
    }
    return MPI_SUCCESS;
}

int mg_ipc_setup_advance(mg_ipc *node, int (*write_state)(void *), void *context, bool *done)
{
    const int status = any_has(node, MG_MAILBOX_SETUP_FAILED)
                           ? MPI_SUCCESS
                           : take_due_steps(node, write_state, context);
    if (status != MPI_SUCCESS)
        publish_failure(node->mailbox, node->rank, status);
    *done = mg_mailbox_has(node->mailbox, node->rank, MG_MAILBOX_SET_UP) &&
            all_have(node, MG_MAILBOX_SET_UP | MG_MAILBOX_SETS_UP_LATER);
    return mg_ipc_setup_check(node);
}

bool mg_ipc_setup_is_due(const mg_ipc *node)
{
    return !mg_mailbox_has(node->mailbox, node->rank,
                           MG_MAILBOX_SET_UP | MG_MAILBOX_SETUP_FAILED |
                               MG_MAILBOX_SETS_UP_LATER) &&
           any_has(node, MG_MAILBOX_WANTS_SETUP);
}

/* Under MPIX_GPU_WRAP a peer may write only when this rank has given its counters their values. */
int mg_ipc_setup_postpone(mg_ipc *node)
{
    bool created = false;
    if (node->config->first_round)
        return MPI_SUCCESS;
    if (!node->is_arena_named)
        MG_TRY(mg_ipc_arena_create_on_host(node, &created));
    if (created) {
        publish(node, MG_MAILBOX_HAS_ARENA);
        mg_log(MG_LOG_WARN,
               "a queue's first use found this rank's GPU driver blocked behind a wait, so small "
               "messages to it go through host memory, which is slower; MPIX_GpuQueue_connect sets "
               "a queue up in advance");
    }
    publish(node, MG_MAILBOX_SETS_UP_LATER);
    return MPI_SUCCESS;
}

int mg_ipc_setup_check(const mg_ipc *node)
{
    const int failed = find_peer(node, MG_MAILBOX_SETUP_FAILED, true);
    if (failed < 0)
        return MPI_SUCCESS;
    const mg_setup_record *record = mg_mailbox_setup_record(node->mailbox, failed);
    return MG_FAIL(record->error_class, "rank %d could not set it up at its first use: %s",
                   node->config->local_ranks[failed], record->cause);
}

static int check_takes_part(const mg_ipc *node, int peer)
{
    /* In this order, since a rank may do its part and then go. A failure has a better cause. */
    if (mg_mailbox_is_served(node->mailbox, peer) ||
        mg_mailbox_has(node->mailbox, peer, MG_MAILBOX_SET_UP) ||
        any_has(node, MG_MAILBOX_SETUP_FAILED))
        return MPI_SUCCESS;
    const int rank = node->config->local_ranks[peer];
    return mg_mailbox_has(node->mailbox, peer, MG_MAILBOX_LEFT)
               ? MG_FAIL(MPI_ERR_OTHER, "rank %d has freed it before its first use", rank)
               : MG_FAIL(MPI_ERR_OTHER, "the process of rank %d has died", rank);
}

int mg_ipc_setup_find_awaited(const mg_ipc *node, int *rank)
{
    for (int peer = 0; peer < node->size; peer++)
        MG_TRY(check_takes_part(node, peer));
    int peer = find_peer(node, MG_MAILBOX_HAS_ARENA, false);
    if (peer < 0)
        peer = find_peer(node, MG_MAILBOX_SET_UP, false);
    *rank = node->config->local_ranks[peer < 0 ? node->rank : peer];
    return MPI_SUCCESS;
}
