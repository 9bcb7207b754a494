#include "transport/node/node.h"

#include <stdlib.h>

#include "util/log.h"

enum { FIRST_POOL_BYTES = 6 << 20, PAGE_BYTES = 4096, ARENA_ALIGN = 2 << 20 };
enum { OUTBOXES_BYTES = 8 << 20, LARGEST_OUTBOX = 256 << 10 };

/* One peer's part of an arena. Its staging area follows. */
typedef struct inlet {
    uint64_t ring[MG_RING_WORDS];
    union {
        mg_port port;
        char page[PAGE_BYTES];
    };
} inlet;

typedef struct names {
    mg_region_name arena, bells, mail;
} names;

/* The failures follow the last one. */
static uint64_t inlet_offset(const mg_node *node, int peer)
{
    return (uint64_t)peer *
           (sizeof(inlet) + 2 * node->terms->chunk_bytes * node->terms->pipe_lanes);
}

static uint64_t team_offset(const mg_node *node)
{
    return inlet_offset(node, node->size) +
           mg_round_up((uint64_t)node->size * sizeof(uint64_t), PAGE_BYTES);
}

static mg_team lay_out_team(const mg_node *node)
{
    const uint64_t lanes = node->terms->lanes, size = (uint64_t)node->size;
    const uint64_t flags = mg_round_up((MG_ONESHOT_LANE + 1) * sizeof(mg_lane), PAGE_BYTES);
    const uint64_t inboxes = flags + mg_round_up(2 * lanes * size * sizeof(uint64_t), PAGE_BYTES);
    const uint64_t outbox = OUTBOXES_BYTES / 2 / lanes / PAGE_BYTES * PAGE_BYTES;
    return (mg_team){.size = (uint32_t)node->size,
                     .rank = (uint32_t)node->rank,
                     .flags_at = (uint32_t)flags,
                     .inboxes_at = (uint32_t)inboxes,
                     .outboxes_at =
                         (uint32_t)(inboxes + mg_round_up(2 * size * MG_INBOX_BYTES, PAGE_BYTES)),
                     .outbox_bytes = (uint32_t)mg_min(outbox, LARGEST_OUTBOX)};
}

static uint64_t pool_offset(const mg_node *node)
{
    const mg_team team = lay_out_team(node);
    return team_offset(node) + team.outboxes_at +
           2 * (uint64_t)node->terms->lanes * team.outbox_bytes;
}

static uint64_t arena_bytes(const mg_node *node)
{
    return mg_round_up(pool_offset(node) + FIRST_POOL_BYTES, ARENA_ALIGN);
}

static void release_arenas(mg_node *node)
{
    for (int peer = 0; peer < node->size; peer++)
        node->device->ops->release(node->device, &node->peers[peer].arena);
}

/* Gives each rank all the names, unless any has an error. */
static int exchange(mg_company *company, int status, const names *mine, names *all)
{
    MG_TRY(mg_together_agree(company, status));
    return mg_together_gather(company, mine, sizeof *mine, all);
}

static int open_host_side(mg_node *node, mg_company *company, names *all)
{
    mg_device *device = node->device;
    mg_region *bells = &node->peers[node->rank].bells;
    names mine = {0};
    int status = mg_mail_create(node->rank, node->size, &node->mail, &mine.mail);
    if (status == MPI_SUCCESS && node->terms->has_bells)
        status =
            device->ops->create(device, MG_MEMORY_SHARED, (MG_BELLS + 1) * sizeof(uint64_t), bells);
    mine.bells = bells->name;
    MG_TRY(exchange(company, status, &mine, all));
    for (int peer = 0; peer < node->size && status == MPI_SUCCESS; peer++) {
        status = mg_mail_connect(node->mail, peer, &all[node->terms->near[peer]].mail);
        if (status == MPI_SUCCESS && node->terms->has_bells && peer != node->rank)
            status = device->ops->import(device, &all[node->terms->near[peer]].bells,
                                         &node->peers[peer].bells);
    }
    return mg_together_agree(company, status);
}

static int open_arenas(mg_node *node, mg_company *company, names *all, bool *created)
{
    mg_device *device = node->device;
    mg_region *own = &node->peers[node->rank].arena;
    int status = device->ops->create(device, node->terms->memory, arena_bytes(node), own);
    const names mine = {.arena = own->name};
    MG_TRY(exchange(company, status, &mine, all));
    *created = true;
    for (int peer = 0; peer < node->size && status == MPI_SUCCESS; peer++)
        if (peer != node->rank)
            status = device->ops->import(device, &all[node->terms->near[peer]].arena,
                                         &node->peers[peer].arena);
    return mg_together_agree(company, status);
}

static int open_regions(mg_node *node, mg_company *company, names *all)
{
    bool created = false;
    MG_TRY(open_host_side(node, company, all));
    const int status = open_arenas(node, company, all, &created);
    if (status == MPI_SUCCESS || !created || node->terms->memory == MG_MEMORY_SHARED)
        return status;

    /* Such as two GPUs with no peer access between them. */
    if (node->terms->rank == 0)
        mg_log(MG_LOG_WARN, "messages go through host memory, which is slower: %s", mg_message());
    release_arenas(node);
    node->terms->memory = MG_MEMORY_SHARED;
    return open_arenas(node, company, all, &created);
}

int mg_node_open(mg_node *node, mg_company *company, mg_device *device, mg_terms *terms)
{
    node->device = device;
    node->mappings.device = device;
    node->terms = terms;
    node->rank = mg_terms_find_near(terms, terms->rank);
    node->size = terms->near_count;
    node->peers = calloc((size_t)node->size, sizeof *node->peers);
    names *all = calloc((size_t)terms->size, sizeof *all);
    int status = mg_together_agree(company, node->peers && all ? MPI_SUCCESS : MG_NO_MEMORY());
    if (status == MPI_SUCCESS)
        status = open_regions(node, company, all);
    free(all);
    MG_TRY(status);

    mg_pool_init(&node->pool, device, node->terms->memory, MG_POOL_CLEARS);
    const uint64_t first = pool_offset(node);
    return mg_together_agree(company, mg_pool_lend(&node->pool, &node->peers[node->rank].arena,
                                                   first, arena_bytes(node) - first));
}

void mg_node_close(mg_node *node)
{
    if (node->pool.device)
        mg_pool_destroy(&node->pool);
    mg_map_destroy(&node->mappings.table);
    if (node->peers) {
        release_arenas(node);
        for (int peer = 0; peer < node->size; peer++)
            node->device->ops->release(node->device, &node->peers[peer].bells);
    }
    if (node->mail)
        mg_mail_destroy(node->mail);
    free(node->peers);
    *node = (mg_node){0};
}

static inlet *inlet_between(const mg_node *node, int from, int to)
{
    return (inlet *)(node->peers[to].arena.address + inlet_offset(node, from));
}

static uint64_t *failures_of(const mg_node *node, int peer)
{
    return (uint64_t *)(node->peers[peer].arena.address + inlet_offset(node, node->size));
}

uint64_t *mg_node_ring(const mg_node *node, int peer, bool out)
{
    return (out ? inlet_between(node, node->rank, peer) : inlet_between(node, peer, node->rank))
        ->ring;
}

void mg_node_channel(const mg_node *node, int peer, mg_channel *channel)
{
    inlet *in = inlet_between(node, peer, node->rank), *out = inlet_between(node, node->rank, peer);
    channel->ring_in = in->ring;
    channel->port_in = &in->port;
    channel->staging_in = (char *)(in + 1);
    channel->ring_out = out->ring;
    channel->port_out = &out->port;
    channel->staging_out = (char *)(out + 1);
    channel->failure_out = failures_of(node, peer) + node->rank;
    channel->bells_out = node->terms->bells ? (uint64_t *)node->peers[peer].bells.address : NULL;
    channel->chunk_bytes = (uint32_t)node->terms->chunk_bytes;
    channel->eager_bytes = MG_EAGER_BYTES;
    channel->rank = node->terms->near[peer];
    channel->pipe_shift = (uint8_t)__builtin_ctz(node->terms->pipe_lanes);
}

char *mg_node_team_area(const mg_node *node, int member)
{
    return node->peers[member].arena.address + team_offset(node);
}

mg_team mg_node_team(const mg_node *node)
{
    mg_team team = lay_out_team(node);
    team.own_area = mg_node_team_area(node, node->rank);
    return team;
}

uint64_t *mg_node_failures(const mg_node *node)
{
    return failures_of(node, node->rank);
}

int mg_node_announce_failure(const mg_node *node)
{
    static const uint64_t failed = 1;
    mg_device *device = node->device;
    bool settled;
    for (int peer = 0; peer < node->size; peer++)
        MG_TRY(device->ops->write(device, failures_of(node, peer) + node->rank, &failed,
                                  sizeof failed));
    return device->ops->settle(device, true, &settled);
}

bool mg_node_can_share(const mg_node *node, const mg_region_name *region)
{
    return region->memory == MG_MEMORY_SHARED || node->terms->memory == MG_MEMORY_DEVICE;
}

int mg_node_map(mg_node *node, int peer, const mg_remote *remote, bool buffer, mg_mapping **mapping,
                char **address)
{
    const mg_region *arena = &node->peers[peer].arena;
    if (remote->region.id != arena->name.id)
        return mg_mapping_acquire(&node->mappings, peer, remote, buffer, mapping, address);
    *address = arena->address + remote->offset;
    return MPI_SUCCESS;
}
