/* Allocates the counts of MPIX_GPU_STATS, and logs them. */
#include "core/context/stats.h"

#include <inttypes.h>

#include "util/log.h"

int mg_stats_create(mg_stats *stats, const mg_context *context, mg_device_state_head *head)
{
    mg_device *device = context->device;
    if (!context->settings.stats)
        return MPI_SUCCESS;
    const mg_config *config = &context->peers.config;
    head->wildcard_traffic =
        head->local_channels +
        mg_min((uint64_t)(config->size - config->local_count), MG_MOST_NET_PEERS);
    const uint64_t bytes = (head->wildcard_traffic + 1) * sizeof(mg_traffic);
    MG_TRY(device->ops->create(device, MG_MEMORY_DEVICE, bytes, &stats->kept));
    MG_TRY(device->ops->create(device, MG_MEMORY_SHARED, bytes, &stats->shown));
    head->traffic = (mg_traffic *)stats->kept.address;
    head->shown_traffic = (mg_traffic *)stats->shown.address;
    return MPI_SUCCESS;
}

static uint64_t load(const uint64_t *word)
{
    return __atomic_load_n(word, __ATOMIC_RELAXED);
}

void mg_stats_print(const mg_stats *stats, const mg_context *context)
{
    const mg_traffic *all = (const mg_traffic *)stats->shown.host;
    for (uint64_t i = 0; i < stats->shown.name.bytes / sizeof *all; i++) {
        const mg_traffic *traffic = &all[i];
        const int rank = (int)load(&traffic->rank);
        char peer[48] = "any path=any";
        if (!load(&traffic->messages[0]) && !load(&traffic->messages[1]) &&
            !load(&traffic->waited_ns))
            continue;
        if (rank != MG_ANY)
            snprintf(peer, sizeof peer, "%d path=%s", rank, mg_peers_path(&context->peers, rank));
        mg_log(MG_LOG_WARN,
               "stats of %s: peer=%s sent_messages=%" PRIu64 " sent_bytes=%" PRIu64
               " received_messages=%" PRIu64 " received_bytes=%" PRIu64 " wait_us=%" PRIu64,
               context->name, peer, load(&traffic->messages[0]), load(&traffic->bytes[0]),
               load(&traffic->messages[1]), load(&traffic->bytes[1]),
               load(&traffic->waited_ns) / 1000);
    }
}

void mg_stats_destroy(mg_stats *stats, mg_device *device)
{
    device->ops->release(device, &stats->kept);
    device->ops->release(device, &stats->shown);
}
