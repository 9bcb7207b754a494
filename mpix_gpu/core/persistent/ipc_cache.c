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

static uint64_t take_fingerprint(const mg_ipc_cache *cache, const char *address)
{
    mg_device *device = cache->context->device;
    const mg_region *region = mg_allocation_find(&cache->context->allocations, address);
    return region ? ~region->name.id : device->ops->identify(device, address);
}

/* A message gives the entry's index as its tag. If one is lost, the calls only stay staged. */
static void tell_team(mg_ipc_cache *cache, enum mg_service_msg_kind kind,
                      const mg_ipc_cache_entry *entry, const mg_remote *remote)
{
    const mg_config *config = &cache->context->peers.config;
    const mg_side side = {
        .id = entry->id, .tag = (int32_t)(entry - cache->lent), .buffer = *remote};
    for (int member = 0; member < config->local_count; member++)
        if (config->local_ranks[member] != config->rank)
            mg_service_msg_send(&cache->context->peers, config->local_ranks[member], kind, 0,
                                &side);
}

/* No peer reads a freed buffer, since its owner's stream has waited for them. After a failure it
 * has not. */
void mg_ipc_cache_review(mg_ipc_cache *cache)
{
    mg_ipc_cache_entry *lent = cache->lent;
    for (mg_ipc_cache_entry *entry = lent; entry < lent + MG_IPC_CACHE_ENTRIES; entry++) {
        if (!entry->id || take_fingerprint(cache, entry->start) == entry->fingerprint ||
            mg_health_failure(cache->context))
            continue;
        pthread_mutex_lock(cache->lock);
        tell_team(cache, MG_IPC_CACHE_EVICT, entry, &(mg_remote){0});
        *entry = (mg_ipc_cache_entry){0};
        pthread_mutex_unlock(cache->lock);
    }
}

static void note_first_use(mg_ipc_cache *cache, const char *address, uint64_t fingerprint)
{
    mg_ipc_cache_review(cache);
    for (int tries = 0; tries < MG_IPC_CACHE_ENTRIES; tries++) {
        mg_ipc_cache_entry *entry = &cache->lent[cache->turn++ % MG_IPC_CACHE_ENTRIES];
        if (!entry->id) {
            entry->start = address;
            entry->fingerprint = fingerprint;
            return;
        }
    }
}

/* The peers' mappings hold memory that the program has freed, until the entry is evicted. */
static bool is_within_limit(const mg_ipc_cache *cache, uint64_t bytes)
{
    for (int index = 0; index < MG_IPC_CACHE_ENTRIES; index++)
        bytes += cache->lent[index].bytes;
    return bytes <= (uint64_t)cache->context->settings.max_lent << 20;
}

static void offer(mg_ipc_cache *cache, mg_ipc_cache_entry *entry, const mg_operand *buffer)
{
    mg_remote remote;
    if (!mg_buffer_name(&cache->context->allocations, buffer, &remote))
        return;
    /* Its export would keep it from ever being freed. */
    if (remote.region.by_descriptor)
        cache->context->device->ops->unexport(cache->context->device, &remote.region);
    if (remote.region.by_descriptor || !mg_ipc_can_share(ipc_of(cache), &remote.region) ||
        !is_within_limit(cache, remote.region.bytes))
        return;
    pthread_mutex_lock(cache->lock);
    entry->start = entry->addresses[ipc_of(cache)->rank] = buffer->view.base - remote.offset;
    entry->bytes = remote.region.bytes;
    entry->answers = 1;
    entry->id = ++cache->last_id;
    remote.offset = 0;
    tell_team(cache, MG_IPC_CACHE_OFFER, entry, &remote);
    pthread_mutex_unlock(cache->lock);
    /* A graph would stay staged for all its runs. A peer that refuses does not answer. */
    mg_stopwatch waited = {0};
    for (uint32_t polls = 0; cache->context->device->ops->is_capturing(cache->context->device) &&
                             entry->answers < (uint32_t)ipc_of(cache)->size &&
                             mg_stopwatch_read(&waited) < CAPTURE_WAIT_NS;)
        mg_pause(polls++);
}

void mg_ipc_cache_use(mg_ipc_cache *cache, const mg_operand *buffer, const char *addresses[])
{
    const char *address = buffer->view.base;
    const uint64_t fingerprint = take_fingerprint(cache, address);
    const uint32_t members = (uint32_t)ipc_of(cache)->size;
    mg_ipc_cache_entry *entry = cache->lent, *end = entry + MG_IPC_CACHE_ENTRIES;
    while (entry < end && !(entry->start && entry->fingerprint == fingerprint))
        entry++;
    if (entry == end) {
        note_first_use(cache, address, fingerprint);
        return;
    }
    if (!entry->id)
        offer(cache, entry, buffer);
    if (entry->answers < members ||
        (uint64_t)(address - entry->start) + buffer->span.bytes > entry->bytes)
        return;
    for (uint32_t member = 0; member < members; member++)
        addresses[member] = entry->addresses[member] + (address - entry->start);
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
    mg_log(MG_LOG_INFO, "a collective's buffer goes through staging: %s", mg_message());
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
    if (msg->kind != MG_IPC_CACHE_ANSWER)
        return map_imported(ipc_of(cache), member, msg->kind, &side,
                            &cache->imported[member][side.tag])
                   ? mg_service_msg_send(peers, rank, MG_IPC_CACHE_ANSWER, 0, &side)
                   : MPI_SUCCESS;
    if (entry->id == side.id) {
        entry->addresses[member] = side.buffer_address;
        if (++entry->answers == (uint32_t)peers->config.local_count)
            mg_log(MG_LOG_DEBUG, "collectives read the buffer at %p in place",
                   (const void *)entry->start);
    }
    return MPI_SUCCESS;
}

void mg_ipc_cache_destroy(mg_ipc_cache *cache)
{
    for (int member = 0; member < MG_MAX_DIRECT_READERS; member++)
        for (int index = 0; index < MG_IPC_CACHE_ENTRIES; index++)
            mg_mapping_release(&ipc_of(cache)->mappings, &cache->imported[member][index]);
}
