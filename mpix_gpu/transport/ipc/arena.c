/* Lays out the arenas, and maps each rank's into the others. */
#include "transport/ipc/arena.h"

#include "mpix_gpu.h"

enum { FIRST_POOL_BYTES = 6 << 20, PAGE_BYTES = 4096, ARENA_ALIGN = 2 << 20 };
enum { OUTBOXES_BYTES = 8 << 20, LARGEST_OUTBOX = 256 << 10, INBOX_PAIRS = 128 };
enum { PUSH_SLICES = 8 }; /* a few blocks fill a PCIe link */

/* One peer's part of an arena. Its staging area follows. */
typedef struct peer_area {
    uint64_t fifo[MG_FIFO_WORDS];
    union {
        mg_channel_signals signals;
        char page[PAGE_BYTES];
    };
} peer_area;

/* The words of FINs follow the last peer's area, and then those of failures and of the link test.
 */
static uint64_t peer_area_offset(const mg_ipc *node, int peer)
{
    return (uint64_t)peer *
           (sizeof(peer_area) + 2 * node->config->chunk_bytes * node->config->staging_slices);
}

static uint64_t failures_offset(const mg_ipc *node)
{
    return peer_area_offset(node, node->size) +
           mg_round_up(MG_FIRST_UNEXPECTED * sizeof(uint64_t), PAGE_BYTES);
}

static uint64_t team_offset(const mg_ipc *node)
{
    return failures_offset(node) +
           mg_round_up(2 * (uint64_t)node->size * sizeof(uint64_t), PAGE_BYTES);
}

static mg_team lay_out_team(const mg_ipc *node)
{
    const uint64_t slices = node->config->fewest_slices, size = (uint64_t)node->size;
    const uint32_t oneshot_slices = mg_slices_for(INBOX_PAIRS, size, (uint32_t)slices);
    const uint64_t flags =
        mg_round_up((MG_FIRST_ONESHOT_SLICE + oneshot_slices) * sizeof(mg_slice), PAGE_BYTES);
    const uint64_t inboxes = flags + mg_round_up(2 * slices * size * sizeof(uint64_t), PAGE_BYTES);
    const uint64_t outbox = OUTBOXES_BYTES / 2 / slices / PAGE_BYTES * PAGE_BYTES;
    return (mg_team){
        .size = (uint32_t)node->size,
        .rank = (uint32_t)node->rank,
        .oneshot_slices = oneshot_slices,
        .flags_at = (uint32_t)flags,
        .inboxes_at = (uint32_t)inboxes,
        .outboxes_at = (uint32_t)(inboxes + mg_round_up(2 * size * oneshot_slices * MG_INBOX_BYTES,
                                                        PAGE_BYTES)),
        .outbox_bytes = (uint32_t)mg_min(outbox, LARGEST_OUTBOX)};
}

static uint64_t pool_offset(const mg_ipc *node)
{
    const mg_team team = lay_out_team(node);
    return team_offset(node) + team.outboxes_at +
           2 * (uint64_t)node->config->fewest_slices * team.outbox_bytes;
}

static uint64_t arena_bytes(const mg_ipc *node)
{
    return mg_round_up(pool_offset(node) + FIRST_POOL_BYTES, ARENA_ALIGN);
}

static bool needs_second_arena(const mg_ipc *node)
{
    return node->memory != node->config->team_memory;
}

/* An arena in host memory serves for both. */
static const mg_region *arena_of(const mg_ipc *node, int owner, enum mg_memory memory)
{
    const struct mg_local_peer *peer = &node->peers[owner];
    return memory == MG_MEMORY_SHARED && peer->second_arena.address ? &peer->second_arena
                                                                    : &peer->arena;
}

/* The peer's arena that this rank writes to. */
static const mg_region *arena_at(const mg_ipc *node, int peer)
{
    return arena_of(node, peer, node->peers[peer].path);
}

static void release_arenas_of(mg_ipc *node, int owner)
{
    node->device->ops->release(node->device, &node->peers[owner].arena);
    node->device->ops->release(node->device, &node->peers[owner].second_arena);
}

static bool name_arenas(mg_ipc *node, const mg_region *arena, const mg_region *second_arena)
{
    if (atomic_exchange(&node->is_arena_named, true))
        return false;
    mg_setup_record *record = mg_mailbox_setup_record(node->mailbox, node->rank);
    record->arena = arena->name;
    record->second_arena = second_arena->name;
    return true;
}

int mg_ipc_arena_create(mg_ipc *node, bool *created)
{
    mg_device *device = node->device;
    struct mg_local_peer *own = &node->peers[node->rank];
    MG_TRY(device->ops->create(device, node->memory, arena_bytes(node), &own->arena));
    if (needs_second_arena(node))
        MG_TRY(
            device->ops->create(device, MG_MEMORY_SHARED, arena_bytes(node), &own->second_arena));
    *created = name_arenas(node, &own->arena, &own->second_arena);
    if (!*created)
        release_arenas_of(node, node->rank);
    node->device_bytes = own->arena.host ? 0 : own->arena.name.bytes;
    return MPI_SUCCESS;
}

int mg_ipc_arena_create_on_host(mg_ipc *node, bool *created)
{
    MG_TRY(mg_segment_create(MG_MEMORY_SHARED, arena_bytes(node), &node->postponed_arena));
    *created = name_arenas(node, &node->postponed_arena, &(mg_region){0});
    if (!*created)
        mg_segment_close(&node->postponed_arena);
    return MPI_SUCCESS;
}

static bool can_map(const mg_ipc *node, int peer, const mg_region_name *region)
{
    return region->memory == MG_MEMORY_SHARED ||
           (region->memory == MG_MEMORY_DEVICE && node->peers[peer].path == MG_MEMORY_DEVICE);
}

static int import_arena(mg_ipc *node, int owner, const mg_region_name *name, mg_region *arena)
{
    if (arena->address || !can_map(node, owner, name))
        return MPI_SUCCESS;
    if (name->memory != MG_MEMORY_DEVICE)
        return node->device->ops->import(node->device, name, arena);
    const int rank = node->config->local_ranks[owner];
    const int status = rank && rank == node->unmappable
                           ? MG_FAIL(MPI_ERR_OTHER, "MPIX_GPU_UNMAPPABLE says so")
                           : node->device->ops->import(node->device, name, arena);
    if (status == MPI_SUCCESS)
        return status;
    mg_mailbox_restrict(node->mailbox, owner, MG_NO_IPC);
    return MG_FAIL(status,
                   "rank %d cannot map the GPU memory of rank %d: %s. Each rank must be allowed to "
                   "use the other's GPU: under Slurm, add --gres-flags=allow-task-sharing, or use "
                   "--gpus-per-node without --gpu-bind",
                   node->config->rank, rank, mg_message());
}

static int open_pool(mg_ipc *node, enum mg_memory memory, const mg_region *arena, mg_pool *pool)
{
    mg_pool_init(pool, node->device, memory, MG_POOL_CLEARS);
    return arena->address
               ? mg_pool_lend(pool, arena, pool_offset(node), arena_bytes(node) - pool_offset(node))
               : MPI_SUCCESS;
}

/* It goes on after a failure, to find all peers that it must refuse. */
int mg_ipc_arenas_import(mg_ipc *node)
{
    int status = MPI_SUCCESS;
    for (int owner = 0; owner < node->size; owner++) {
        const mg_setup_record *record = mg_mailbox_setup_record(node->mailbox, owner);
        struct mg_local_peer *peer = &node->peers[owner];
        int imported = import_arena(node, owner, &record->arena, &peer->arena);
        MG_THEN(imported, import_arena(node, owner, &record->second_arena, &peer->second_arena));
        status = imported == MPI_SUCCESS ? status : imported;
    }
    const struct mg_local_peer *own = &node->peers[node->rank];
    MG_THEN(status, open_pool(node, node->memory, &own->arena, &node->pool));
    MG_THEN(status, open_pool(node, MG_MEMORY_SHARED, &own->second_arena, &node->second_pool));
    return status;
}

void mg_ipc_arenas_release(mg_ipc *node)
{
    if (node->pool.device)
        mg_pool_destroy(&node->pool);
    if (node->second_pool.device)
        mg_pool_destroy(&node->second_pool);
    for (int peer = 0; peer < node->size; peer++)
        release_arenas_of(node, peer);
    mg_segment_close(&node->postponed_arena);
    node->device_bytes = 0;
    node->is_arena_named = false;
}

static peer_area *peer_area_between(const mg_ipc *node, int from, int to)
{
    const enum mg_memory path = node->peers[from == node->rank ? to : from].path;
    return (peer_area *)(arena_of(node, to, path)->address + peer_area_offset(node, from));
}

uint64_t *mg_ipc_failures(const mg_ipc *node, int peer)
{
    return (uint64_t *)(arena_at(node, peer)->address + failures_offset(node));
}

uint64_t *mg_ipc_test_words(const mg_ipc *node, int peer)
{
    return mg_ipc_failures(node, peer) + node->size;
}

uint64_t *mg_ipc_fins(const mg_ipc *node, int peer)
{
    return (uint64_t *)(arena_at(node, peer)->address + peer_area_offset(node, node->size));
}

uint32_t mg_ipc_slices(const mg_ipc *node, int peer)
{
    const uint32_t slices = node->peers[peer].device.kind == MPIX_GPU_STREAM_HOST
                                ? node->config->fewest_slices
                                : node->config->slices;
    return node->peers[peer].pushes_only ? (uint32_t)mg_min(slices, PUSH_SLICES) : slices;
}

void mg_ipc_channel(const mg_ipc *node, int peer, mg_channel *channel)
{
    peer_area *in = peer_area_between(node, peer, node->rank),
              *out = peer_area_between(node, node->rank, peer);
    channel->fifo_in = in->fifo;
    channel->signals_in = &in->signals;
    channel->staging_in = (char *)(in + 1);
    channel->fifo_out = out->fifo;
    channel->signals_out = &out->signals;
    channel->staging_out = (char *)(out + 1);
    channel->failure_out = mg_ipc_failures(node, peer) + node->rank;
    channel->fins_out = mg_ipc_fins(node, peer);
    channel->wait_flags_out =
        node->config->wait_flags ? (uint64_t *)node->peers[peer].wait_flags.address : NULL;
    channel->chunk_bytes = (uint32_t)node->config->chunk_bytes;
    channel->eager_bytes = MG_EAGER_BYTES;
    channel->rank = node->config->local_ranks[peer];
    channel->rndv_shift = (uint8_t)__builtin_ctz(mg_rndv_slices_within(mg_ipc_slices(node, peer)));
}

char *mg_ipc_team_area(const mg_ipc *node, int member)
{
    return arena_of(node, member, node->config->team_memory)->address + team_offset(node);
}

mg_team mg_ipc_team(const mg_ipc *node)
{
    mg_team team = lay_out_team(node);
    team.own_area = mg_ipc_team_area(node, node->rank);
    return team;
}

int mg_ipc_redirect_failure(const mg_ipc *node, int peer)
{
    uint64_t *word = mg_ipc_failures(node, node->rank) + peer;
    const char *arena = arena_of(node, node->rank, node->peers[peer].path)->address;
    const uint64_t *written = (const uint64_t *)(arena + failures_offset(node)) + peer;
    return written == word
               ? MPI_SUCCESS
               : mg_device_write(node->device, word, (const void *)&written, sizeof written);
}

mg_pool *mg_ipc_pool_for(mg_ipc *node, int peer)
{
    return node->peers[peer].path == node->memory ? &node->pool : &node->second_pool;
}

/* Either side may come to copy a mapped buffer. Its owner then looks for a FIN or a failure only in
 * its first arena. */
bool mg_ipc_can_lend(const mg_ipc *node, int peer, const mg_region_name *region)
{
    return can_map(node, peer, region) && !node->peers[peer].pushes_only &&
           node->peers[peer].path == node->memory;
}

int mg_ipc_map(mg_ipc *node, int peer, const mg_remote *remote, bool buffer, mg_mapping **mapping,
               char **address)
{
    const mg_region *arena = arena_at(node, peer);
    if (remote->region.id != arena->name.id)
        return mg_mapping_acquire(&node->mappings, peer, remote, buffer, mapping, address);
    *address = arena->address + remote->offset;
    return MPI_SUCCESS;
}
