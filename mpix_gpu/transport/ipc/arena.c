/* Lays out the arenas, and maps each rank's into the others. */
#include "transport/ipc/arena.h"

enum { FIRST_POOL_BYTES = 6 << 20, PAGE_BYTES = 4096, ARENA_ALIGN = 2 << 20 };
enum { OUTBOXES_BYTES = 8 << 20, LARGEST_OUTBOX = 256 << 10, INBOX_PAIRS = 128 };

/* One peer's part of an arena. Its staging area follows. */
typedef struct peer_area {
    uint64_t fifo[MG_FIFO_WORDS];
    union {
        mg_channel_signals signals;
        char page[PAGE_BYTES];
    };
} peer_area;

/* The words of FINs follow the last peer's area, and then those of failures. */
static uint64_t peer_area_offset(const mg_ipc *node, int peer)
{
    return (uint64_t)peer *
           (sizeof(peer_area) + 2 * node->config->chunk_bytes * node->config->rndv_slices);
}

static uint64_t failures_offset(const mg_ipc *node)
{
    return peer_area_offset(node, node->size) +
           mg_round_up(MG_FIRST_UNEXPECTED * sizeof(uint64_t), PAGE_BYTES);
}

static uint64_t team_offset(const mg_ipc *node)
{
    return failures_offset(node) + mg_round_up((uint64_t)node->size * sizeof(uint64_t), PAGE_BYTES);
}

static mg_team lay_out_team(const mg_ipc *node)
{
    const uint64_t slices = node->config->slices, size = (uint64_t)node->size;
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
           2 * (uint64_t)node->config->slices * team.outbox_bytes;
}

static uint64_t arena_bytes(const mg_ipc *node)
{
    return mg_round_up(pool_offset(node) + FIRST_POOL_BYTES, ARENA_ALIGN);
}

static bool name_arena(mg_ipc *node, const mg_region *arena)
{
    if (atomic_exchange(&node->is_arena_named, true))
        return false;
    mg_mailbox_setup_record(node->mailbox, node->rank)->arena = arena->name;
    return true;
}

int mg_ipc_arena_create(mg_ipc *node, bool *created)
{
    mg_region *own = &node->peers[node->rank].arena;
    MG_TRY(node->device->ops->create(node->device, node->config->memory, arena_bytes(node), own));
    *created = name_arena(node, own);
    if (!*created)
        node->device->ops->release(node->device, own);
    node->device_bytes = own->host ? 0 : own->name.bytes;
    return MPI_SUCCESS;
}

int mg_ipc_arena_create_on_host(mg_ipc *node, bool *created)
{
    MG_TRY(mg_segment_create(MG_MEMORY_SHARED, arena_bytes(node), &node->host_arena));
    *created = name_arena(node, &node->host_arena);
    if (!*created)
        mg_segment_close(&node->host_arena);
    return MPI_SUCCESS;
}

int mg_ipc_arenas_import(mg_ipc *node)
{
    for (int peer = 0; peer < node->size; peer++)
        if (!node->peers[peer].arena.address)
            MG_TRY(node->device->ops->import(node->device,
                                             &mg_mailbox_setup_record(node->mailbox, peer)->arena,
                                             &node->peers[peer].arena));
    mg_pool_init(&node->pool, node->device, node->config->memory, MG_POOL_CLEARS);
    return mg_pool_lend(&node->pool, &node->peers[node->rank].arena, pool_offset(node),
                        arena_bytes(node) - pool_offset(node));
}

void mg_ipc_arenas_release(mg_ipc *node)
{
    if (node->pool.device)
        mg_pool_destroy(&node->pool);
    for (int peer = 0; peer < node->size; peer++)
        node->device->ops->release(node->device, &node->peers[peer].arena);
    mg_segment_close(&node->host_arena);
    node->device_bytes = 0;
    node->is_arena_named = false;
}

static peer_area *peer_area_between(const mg_ipc *node, int from, int to)
{
    return (peer_area *)(node->peers[to].arena.address + peer_area_offset(node, from));
}

uint64_t *mg_ipc_failures(const mg_ipc *node, int peer)
{
    return (uint64_t *)(node->peers[peer].arena.address + failures_offset(node));
}

uint64_t *mg_ipc_fins(const mg_ipc *node, int peer)
{
    return (uint64_t *)(node->peers[peer].arena.address + peer_area_offset(node, node->size));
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
    channel->rndv_shift = (uint8_t)__builtin_ctz(node->config->rndv_slices);
}

char *mg_ipc_team_area(const mg_ipc *node, int member)
{
    return node->peers[member].arena.address + team_offset(node);
}

mg_team mg_ipc_team(const mg_ipc *node)
{
    mg_team team = lay_out_team(node);
    team.own_area = mg_ipc_team_area(node, node->rank);
    return team;
}

bool mg_ipc_can_share(const mg_ipc *node, const mg_region_name *region)
{
    return region->memory == MG_MEMORY_SHARED || node->config->memory == MG_MEMORY_DEVICE;
}

int mg_ipc_map(mg_ipc *node, int peer, const mg_remote *remote, bool buffer, mg_mapping **mapping,
               char **address)
{
    const mg_region *arena = &node->peers[peer].arena;
    if (remote->region.id != arena->name.id)
        return mg_mapping_acquire(&node->mappings, peer, remote, buffer, mapping, address);
    *address = arena->address + remote->offset;
    return MPI_SUCCESS;
}
