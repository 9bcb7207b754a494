#include "core/coll/ipc_cache.h"

#include "core/mem/allocation.h"
#include "core/mem/operand.h"
#include "util/log.h"

static uint64_t take_fingerprint(const mg_queue *queue, const char *address)
{
    mg_remote remote;
    return mg_allocation_find(queue, address, 1, &remote)
               ? ~remote.region.id
               : queue->device->ops->identify(queue->device, address);
}

/* A letter names its loan by the place, in `tag`. One that is lost only leaves the calls staged. */
static void tell_team(mg_queue *queue, enum mg_service_msg_kind kind,
                      const mg_ipc_cache_entry *entry, const mg_remote *remote)
{
    const mg_config *config = &queue->peers.config;
    const mg_side side = {
        .id = entry->id, .tag = (int32_t)(entry - queue->matcher.cache.lent), .buffer = *remote};
    for (int member = 0; member < config->local_count; member++)
        if (config->local_ranks[member] != config->rank)
            mg_service_msg_send(&queue->peers, config->local_ranks[member], kind, 0, &side);
    mg_mailbox_wake(queue->peers.node.mailbox, MG_LINE_SERVICE);
}

/* No peer reads a freed buffer, since its owner's stream has waited for them. After a failure it
 * has not. */
void mg_ipc_cache_review(mg_queue *queue)
{
    mg_ipc_cache_entry *lent = queue->matcher.cache.lent;
    for (mg_ipc_cache_entry *entry = lent; entry < lent + MG_IPC_CACHE_ENTRIES; entry++) {
        if (!entry->id || take_fingerprint(queue, entry->start) == entry->fingerprint ||
            mg_health_failure(queue))
            continue;
        pthread_mutex_lock(&queue->matcher.lock);
        tell_team(queue, MG_IPC_CACHE_EVICT, entry, &(mg_remote){0});
        *entry = (mg_ipc_cache_entry){0};
        pthread_mutex_unlock(&queue->matcher.lock);
    }
}

static void note_first_use(mg_queue *queue, const char *address, uint64_t fingerprint)
{
    mg_ipc_cache *cache = &queue->matcher.cache;
    mg_ipc_cache_review(queue);
    for (int tries = 0; tries < MG_IPC_CACHE_ENTRIES; tries++) {
        mg_ipc_cache_entry *entry = &cache->lent[cache->turn++ % MG_IPC_CACHE_ENTRIES];
        if (!entry->id) {
            entry->start = address;
            entry->fingerprint = fingerprint;
            return;
        }
    }
}

/* The peers' mappings hold memory that the program has freed, until the loan is recalled. */
static bool is_within_limit(const mg_queue *queue, uint64_t bytes)
{
    for (int place = 0; place < MG_IPC_CACHE_ENTRIES; place++)
        bytes += queue->matcher.cache.lent[place].bytes;
    return bytes <= (uint64_t)queue->settings.max_lent << 20;
}

static void offer(mg_queue *queue, mg_ipc_cache_entry *entry, const mg_operand *buffer)
{
    mg_remote remote;
    if (!mg_buffer_name(queue, buffer->view.base, buffer->span.bytes, buffer->reach, &remote))
        return;
    /* Its export would keep it from ever being freed. */
    if (remote.region.by_descriptor)
        queue->device->ops->unexport(queue->device, &remote.region);
    if (remote.region.by_descriptor || !mg_ipc_can_share(&queue->peers.node, &remote.region) ||
        !is_within_limit(queue, remote.region.bytes))
        return;
    pthread_mutex_lock(&queue->matcher.lock);
    entry->start = entry->addresses[queue->peers.node.rank] = buffer->view.base - remote.offset;
    entry->bytes = remote.region.bytes;
    entry->answers = 1;
    entry->id = ++queue->matcher.last_id;
    remote.offset = 0;
    tell_team(queue, MG_IPC_CACHE_OFFER, entry, &remote);
    pthread_mutex_unlock(&queue->matcher.lock);
}

void mg_ipc_cache_use(mg_queue *queue, const mg_operand *buffer, const char *addresses[])
{
    const char *address = buffer->view.base;
    const uint64_t fingerprint = take_fingerprint(queue, address);
    const uint32_t members = (uint32_t)queue->peers.node.size;
    mg_ipc_cache_entry *entry = queue->matcher.cache.lent, *end = entry + MG_IPC_CACHE_ENTRIES;
    while (entry < end && !(entry->start && entry->fingerprint == fingerprint))
        entry++;
    if (entry == end) {
        note_first_use(queue, address, fingerprint);
        return;
    }
    if (!entry->id)
        offer(queue, entry, buffer);
    if (entry->answers < members ||
        (uint64_t)(address - entry->start) + buffer->span.bytes > entry->bytes)
        return;
    for (uint32_t member = 0; member < members; member++)
        addresses[member] = entry->addresses[member] + (address - entry->start);
}

/* Returns whether it is mapped now. The stream reads it only after the lender has heard so, and the
 * lender recalls it only after the stream has said that it has read. .ci/tsan.supp names this. */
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

/* A GPU's process unmaps a recalled buffer only when its host next waits for idle queues, and until
 * then the lender's freed memory stays taken. So that counts towards the limit too. */
static bool may_import(const mg_ipc_cache *cache, const mg_ipc *node, int member, uint64_t bytes)
{
    const uint64_t deferred = node->device->ops->count_deferred_releases(node->device).bytes;
    for (int place = 0; place < MG_IPC_CACHE_ENTRIES; place++)
        bytes += cache->imported[member][place] ? cache->imported_bytes[member][place] : 0;
    return !deferred || deferred + bytes <= node->mappings.most_deferred_bytes;
}

int mg_ipc_cache_receive(mg_ipc_cache *cache, mg_peers *peers, int rank, const mg_service_msg *msg)
{
    const int member = mg_config_find_local(&peers->config, rank);
    mg_side side = msg->side;
    mg_ipc_cache_entry *entry = &cache->lent[side.tag];
    if (msg->kind == MG_IPC_CACHE_OFFER) {
        if (!may_import(cache, &peers->node, member, side.buffer.region.bytes))
            return MPI_SUCCESS;
        cache->imported_bytes[member][side.tag] = side.buffer.region.bytes;
    }
    if (msg->kind != MG_IPC_CACHE_ANSWER)
        return map_imported(&peers->node, member, msg->kind, &side,
                            &cache->imported[member][side.tag])
                   ? mg_service_msg_send(peers, rank, MG_IPC_CACHE_ANSWER, 0, &side)
                   : MPI_SUCCESS;
    if (entry->id == side.id) {
        entry->addresses[member] = side.buffer_address;
        if (++entry->answers == (uint32_t)peers->node.size)
            mg_log(MG_LOG_DEBUG, "collectives read the buffer at %p in place",
                   (const void *)entry->start);
    }
    return MPI_SUCCESS;
}

void mg_ipc_cache_destroy(mg_ipc_cache *cache, mg_ipc *node)
{
    for (int member = 0; member < MG_MAX_DIRECT_READERS; member++)
        for (int place = 0; place < MG_IPC_CACHE_ENTRIES; place++)
            mg_mapping_release(&node->mappings, &cache->imported[member][place]);
}
