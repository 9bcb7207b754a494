/* Offers and evicts this rank's buffers, and maps those of its peers. */
#include "core/persistent/ipc_cache.h"

#include "transport/ipc/arena.h"
#include "util/log.h"
#include "util/pause.h"

enum { CAPTURE_WAIT_NS = 20000000 };

static mg_ipc *ipc_of(const mg_ipc_cache *cache)
{
    return (mg_ipc *)cache->context->peers.node;
}

/* `known_id` is the allocation's, or 0. */
static uint64_t take_fingerprint(const mg_ipc_cache *cache, const char *address, uint64_t known_id)
{
    mg_device *device = cache->context->device;
    const mg_region *region = mg_allocation_find(&cache->context->allocations, address);
    return region ? ~region->name.id : known_id ? known_id : device->ops->identify(device, address);
}

/* A message gives the entry's index as its tag. If one is lost, the calls only stay staged. */
static void tell(mg_ipc_cache *cache, uint32_t members, enum mg_service_msg_kind kind,
                 const mg_ipc_cache_entry *entry)
{
    mg_peers *peers = &cache->context->peers;
    const mg_side side = {
        .id = entry->id, .tag = (int32_t)(entry - cache->lent), .buffer = entry->name};
    for (int member = 0; members >> member; member++)
        if (members >> member & 1)
            mg_service_msg_send(peers, peers->config.local_ranks[member], kind, 0, &side);
}

static void deregister(const mg_ipc_cache *cache, const mg_ipc_cache_entry *entry)
{
    mg_transport *net = cache->context->peers.net;
    if (entry->registration)
        net->ops->deregister_buffer(net, entry->registration);
}

/* No peer reads a freed buffer, since its owner's stream has waited for them. After a failure it
 * has not. */
void mg_ipc_cache_review(mg_ipc_cache *cache)
{
    mg_ipc_cache_entry *lent = cache->lent;
    for (mg_ipc_cache_entry *entry = lent; entry < lent + MG_IPC_CACHE_ENTRIES; entry++) {
        if (!entry->id || take_fingerprint(cache, entry->start, 0) == entry->fingerprint ||
            mg_health_failure(cache->context))
            continue;
        deregister(cache, entry);
        pthread_mutex_lock(cache->lock);
        tell(cache, entry->offered, MG_IPC_CACHE_EVICT, entry);
        *entry = (mg_ipc_cache_entry){0};
        pthread_mutex_unlock(cache->lock);
    }
}

/* Returns null if every entry has been offered. */
static mg_ipc_cache_entry *note_first_use(mg_ipc_cache *cache, const char *address,
                                          uint64_t fingerprint)
{
    mg_ipc_cache_review(cache);
    for (int tries = 0; tries < MG_IPC_CACHE_ENTRIES; tries++) {
        mg_ipc_cache_entry *entry = &cache->lent[cache->turn++ % MG_IPC_CACHE_ENTRIES];
        if (!entry->id) {
            entry->start = address;
            entry->fingerprint = fingerprint;
            entry->name = (mg_remote){0};
            entry->is_private = false;
            entry->registered_bytes = 0;
            return entry;
        }
    }
    return NULL;
}

/* The peers' mappings hold memory that the program has freed, until the entry is evicted. */
static bool is_within_limit(const mg_ipc_cache *cache, uint64_t bytes)
{
    for (int index = 0; index < MG_IPC_CACHE_ENTRIES; index++)
        bytes += cache->lent[index].registration ? cache->lent[index].registered_bytes
                 : cache->lent[index].id         ? cache->lent[index].name.region.bytes
                                                 : 0;
    return bytes <= (uint64_t)cache->context->settings.max_lent << 20;
}

static void find_name(mg_ipc_cache *cache, mg_ipc_cache_entry *entry, const mg_operand *buffer)
{
    mg_remote remote;
    entry->is_private = true;
    if (!mg_buffer_name(&cache->context->allocations, buffer, &remote))
        return;
    /* Its export would keep it from ever being freed. */
    if (remote.region.by_descriptor) {
        cache->context->device->ops->unexport(cache->context->device, &remote.region);
        return;
    }
    entry->is_private = false;
    entry->start = buffer->view.base - remote.offset;
    entry->name = (mg_remote){remote.region, 0};
}

static bool can_all_map(const mg_ipc_cache *cache, uint32_t members, const mg_region_name *region)
{
    for (int member = 0; members >> member; member++)
        if (members >> member & 1 && !mg_ipc_can_lend(ipc_of(cache), member, region))
            return false;
    return true;
}

static void offer(mg_ipc_cache *cache, mg_ipc_cache_entry *entry, const mg_operand *buffer,
                  uint32_t members)
{
    mg_device *device = cache->context->device;
    if (entry->name.region.memory == MG_MEMORY_NONE)
        find_name(cache, entry, buffer);
    if (entry->is_private || !can_all_map(cache, members, &entry->name.region) ||
        (!entry->id && !is_within_limit(cache, entry->name.region.bytes)))
        return;
    pthread_mutex_lock(cache->lock);
    entry->id = entry->id ? entry->id : ++cache->last_id;
    tell(cache, members & ~entry->offered, MG_IPC_CACHE_OFFER, entry);
    entry->offered |= members;
    pthread_mutex_unlock(cache->lock);
    /* A graph would stay staged for all its runs. A peer that refuses does not answer. */
    mg_stopwatch waited = {0};
    for (uint32_t polls = 0; device->ops->is_capturing(device) && members & ~entry->answered &&
                             mg_stopwatch_read(&waited) < CAPTURE_WAIT_NS;)
        mg_pause(polls++);
}

/* Returns the buffer's entry if it has been used before, or is being captured. */
static mg_ipc_cache_entry *find_reused(mg_ipc_cache *cache, const mg_operand *buffer)
{
    mg_device *device = cache->context->device;
    const char *address = buffer->view.base;
    if (buffer->reach != MG_REACH_PEERS &&
        !mg_allocation_find(&cache->context->allocations, address))
        return NULL;
    const uint64_t fingerprint = take_fingerprint(cache, address, buffer->allocation.id);
    for (mg_ipc_cache_entry *entry = cache->lent; entry < cache->lent + MG_IPC_CACHE_ENTRIES;
         entry++)
        if (entry->start && entry->fingerprint == fingerprint)
            return entry;
    mg_ipc_cache_entry *entry = note_first_use(cache, address, fingerprint);
    return entry && device->ops->is_capturing(device) ? entry : NULL;
}

bool mg_ipc_cache_register(mg_ipc_cache *cache, const mg_operand *buffer)
{
    mg_transport *net = cache->context->peers.net;
    const mg_region *region = mg_allocation_find(&cache->context->allocations, buffer->view.base);
    const mg_allocation whole =
        region ? (mg_allocation){region->address, region->name.bytes, 0} : buffer->allocation;
    mg_ipc_cache_entry *entry =
        mg_span_is_within(&buffer->span, &whole) ? find_reused(cache, buffer) : NULL;
    if (!entry || entry->registered_bytes || (!entry->id && !is_within_limit(cache, whole.bytes)))
        return entry && entry->registration;
    entry->registered_bytes = UINT64_MAX;
    if (net->ops->register_buffer(net, whole.start, whole.bytes, &entry->registration) !=
        MPI_SUCCESS)
        return false;
    entry->registered_bytes = whole.bytes;
    pthread_mutex_lock(cache->lock);
    entry->id = entry->id ? entry->id : ++cache->last_id;
    pthread_mutex_unlock(cache->lock);
    return true;
}

/* Returns the buffer's entry, if all these other members have mapped it. */
static const mg_ipc_cache_entry *use(mg_ipc_cache *cache, const mg_operand *buffer,
                                     uint32_t members)
{
    const char *address = buffer->view.base;
    mg_ipc_cache_entry *entry = find_reused(cache, buffer);
    if (!entry)
        return NULL;
    if (members & ~entry->offered && !entry->is_private)
        offer(cache, entry, buffer, members);
    const bool fits =
        (uint64_t)(address - entry->start) + buffer->span.bytes <= entry->name.region.bytes;
    return fits && !(members & ~entry->answered) ? entry : NULL;
}

void mg_ipc_cache_use(mg_ipc_cache *cache, const mg_operand *buffer, const char *addresses[])
{
    const int members = ipc_of(cache)->size, own = ipc_of(cache)->rank;
    const mg_ipc_cache_entry *entry = use(cache, buffer, ((1U << members) - 1) & ~(1U << own));
    for (int member = 0; entry && member < members; member++)
        addresses[member] = member == own
                                ? buffer->view.base
                                : entry->addresses[member] + (buffer->view.base - entry->start);
}

/* Returns -1 for a rank that has no part in the cache. */
static int member_of(const mg_ipc_cache *cache, int rank)
{
    const int member = cache->context->peers.config.local_index[rank];
    return member < MG_MAX_DIRECT_READERS && ipc_of(cache)->rank < MG_MAX_DIRECT_READERS ? member
                                                                                         : -1;
}

char *mg_ipc_cache_use_for(mg_ipc_cache *cache, const mg_operand *buffer, int rank)
{
    if (rank == cache->context->peers.config.rank)
        return buffer->view.base;
    const int member = member_of(cache, rank);
    const mg_ipc_cache_entry *entry = member < 0 ? NULL : use(cache, buffer, 1U << member);
    return entry ? entry->addresses[member] + (buffer->view.base - entry->start) : NULL;
}

bool mg_ipc_cache_has_imports(const mg_ipc_cache *cache, int rank)
{
    const int member = member_of(cache, rank);
    return rank == cache->context->peers.config.rank || (member >= 0 && cache->imports[member]);
}

/* Returns whether it is mapped now. The stream reads it only after the owner has heard so, and the
 * owner evicts it only after the stream has said that it has read. .ci/tsan.supp names this. */
static bool map_imported(mg_ipc *node, int member, enum mg_service_msg_kind kind, mg_side *side,
                         mg_mapping **mapping)
{
    if (kind == MG_IPC_CACHE_EVICT) {
        mg_mapping_release(&node->mappings, mapping);
        return false;
    }
    if (mg_ipc_map(node, member, &side->buffer, true, mapping, &side->buffer_address) ==
        MPI_SUCCESS)
        return true;
    mg_log(MG_LOG_INFO, "a peer's buffer goes through staging: %s", mg_message());
    return false;
}

/* A GPU's process unmaps an evicted buffer only when its host next waits for idle queues, and until
 * then the owner's freed memory stays taken. So that counts towards the limit too. */
static bool may_import(const mg_ipc_cache *cache, const mg_ipc *node, int member, uint64_t bytes)
{
    const uint64_t deferred = node->device->ops->count_deferred_releases(node->device).bytes;
    for (int index = 0; index < MG_IPC_CACHE_ENTRIES; index++)
        bytes += cache->imported[member][index] ? cache->imported_bytes[member][index] : 0;
    return !deferred || deferred + bytes <= node->mappings.most_deferred_bytes;
}

int mg_ipc_cache_receive(mg_ipc_cache *cache, int rank, const mg_service_msg *msg)
{
    mg_peers *peers = &cache->context->peers;
    const int member = peers->config.local_index[rank];
    mg_side side = msg->side;
    mg_ipc_cache_entry *entry = &cache->lent[side.tag];
    if (msg->kind == MG_IPC_CACHE_OFFER) {
        if (!may_import(cache, ipc_of(cache), member, side.buffer.region.bytes))
            return MPI_SUCCESS;
        cache->imported_bytes[member][side.tag] = side.buffer.region.bytes;
    }
    if (msg->kind != MG_IPC_CACHE_ANSWER) {
        mg_mapping **mapping = &cache->imported[member][side.tag];
        cache->imports[member] -= *mapping != NULL;
        if (!map_imported(ipc_of(cache), member, msg->kind, &side, mapping))
            return MPI_SUCCESS;
        cache->imports[member]++;
        return mg_service_msg_send(peers, rank, MG_IPC_CACHE_ANSWER, 0, &side);
    }
    if (entry->id == side.id) {
        entry->addresses[member] = side.buffer_address;
        entry->answered |= 1U << member;
        if (entry->answered == entry->offered)
            mg_log(MG_LOG_DEBUG, "peers read the buffer at %p in place",
                   (const void *)entry->start);
    }
    return MPI_SUCCESS;
}

void mg_ipc_cache_destroy(mg_ipc_cache *cache)
{
    for (int index = 0; index < MG_IPC_CACHE_ENTRIES; index++)
        deregister(cache, &cache->lent[index]);
    for (int member = 0; member < MG_MAX_DIRECT_READERS; member++)
        for (int index = 0; index < MG_IPC_CACHE_ENTRIES; index++)
            mg_mapping_release(&ipc_of(cache)->mappings, &cache->imported[member][index]);
}
