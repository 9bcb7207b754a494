#include "transport/fabric/feeds.h"

#include <stdio.h>

#include "transport/fabric/deferred.h"
#include "transport/fabric/rider.h"
#include "util/log.h"

enum { PAGE_BYTES = 4096 };

_Static_assert(sizeof(mg_board) + 2 * sizeof(mg_port) * MG_MOST_FAR_CHANNELS + PAGE_BYTES <=
                   sizeof(uint64_t) << MG_SIGNAL_BITS,
               "a signal can name every word of the board");

typedef struct adoption {
    mg_fabric *fabric;
    const mg_region *region;
    mg_registration *registration;
} adoption;

static int register_slab(void *argument)
{
    adoption *self = argument;
    return mg_endpoint_register(&self->fabric->endpoint, &self->fabric->device->identity,
                                self->region, &self->registration);
}

static int adopt(void *context, const mg_region *region, void **token)
{
    adoption self = {context, region, NULL};
    MG_TRY(self.fabric->device->ops->within(self.fabric->device, register_slab, &self));
    *token = self.registration;
    return MPI_SUCCESS;
}

static void drop(void *context, void *token)
{
    mg_endpoint_drop(&((mg_fabric *)context)->endpoint, token);
}

static int open_pool(mg_fabric *fabric, enum mg_memory memory)
{
    fabric->hmem = memory == MG_MEMORY_DEVICE;
    mg_pool_init(&fabric->pool, fabric->device, memory, MG_POOL_CLEARS);
    fabric->pool.watcher = (mg_pool_watcher){adopt, drop, fabric};
    return mg_pool_take(&fabric->pool, 1, &fabric->anchor);
}

int mg_feeds_open_memory(mg_fabric *fabric, const mg_settings *settings)
{
    mg_device *device = fabric->device;
    const uint64_t bytes = sizeof(mg_board) + 2 * sizeof(mg_port) * fabric->net.channels;
    MG_TRY(device->ops->create(device, MG_MEMORY_HOST, mg_round_up(bytes, PAGE_BYTES),
                               &fabric->board_region));
    fabric->board = (mg_board *)fabric->board_region.host;
    fabric->board->one = 1;
    fabric->net.news = mg_board_address(fabric, &fabric->board->news);
    MG_TRY(mg_endpoint_register(&fabric->endpoint, &device->identity, &fabric->board_region,
                                &fabric->board_registration));
    if (!mg_ranges_give(&fabric->terminals, 0, MG_TERMINALS))
        return MG_NO_MEMORY();

    const int status = fabric->endpoint.nic->info->caps & FI_HMEM
                           ? open_pool(fabric, MG_MEMORY_DEVICE)
                           : MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                                     "the provider has no FI_HMEM, or it is turned off");
    if (status == MPI_SUCCESS)
        return MPI_SUCCESS;
    if (settings->hmem == MG_HMEM_ON)
        return MG_FAIL(status, "MPIX_GPU_HMEM is on, but %s", mg_message());
    snprintf(fabric->staging_cause, sizeof fabric->staging_cause, "%s", mg_message());
    mg_log(MG_LOG_INFO, "the network's data goes through host memory: %s", mg_message());
    return open_pool(fabric, MG_MEMORY_HOST);
}

void mg_feeds_close_memory(mg_fabric *fabric)
{
    if (fabric->pool.device)
        mg_pool_destroy(&fabric->pool);
    if (fabric->board_registration)
        mg_endpoint_drop(&fabric->endpoint, fabric->board_registration);
    fabric->device->ops->release(fabric->device, &fabric->board_region);
    mg_ranges_destroy(&fabric->terminals);
}

mg_far_name mg_feeds_name(const mg_fabric *fabric, const mg_piece *piece, const void *signal)
{
    const mg_registration *data = mg_piece_token(piece), *board = fabric->board_registration;
    return (mg_far_name){data->remote + piece->offset, data->key, board->remote, board->key,
                         (uint64_t)((const uint64_t *)signal - (const uint64_t *)fabric->board)};
}

void mg_feed_draw_from(mg_feed *feed, const mg_piece *piece, uint64_t offset)
{
    const mg_registration *registration = mg_piece_token(piece);
    feed->from = registration->start + piece->offset + offset;
    feed->descriptor = registration->descriptor;
}

void mg_feed_open(mg_fabric *fabric, mg_feed *feed, uint64_t **doorbell)
{
    const uint64_t mask = mg_nic_signal_mask(fabric->endpoint.nic);
    feed->most_amount = mask % (UINT64_C(1) << MG_RIDER_SHIFT) >> MG_SIGNAL_BITS;
    /* A write to GPU memory carries no signal. */
    feed->rides &= mask >> MG_RIDER_SHIFT && !fabric->hmem;
    feed->settled_at = feed->origin = mg_feed_rung(feed);
    feed->issued = feed->expected = mg_feed_reached(feed);
    if (doorbell) {
        *doorbell = NULL;
        if (fabric->defers && fabric->endpoint.nic->slots &&
            mg_chain_open(fabric, feed, doorbell) != MPI_SUCCESS)
            mg_fabric_hinder(fabric);
    }
    pthread_mutex_lock(&fabric->feeds_lock);
    LIST_INSERT_HEAD(&fabric->feeds, feed, link);
    pthread_mutex_unlock(&fabric->feeds_lock);
}

void mg_feed_close(mg_fabric *fabric, mg_feed *feed)
{
    if (!feed->link.le_prev)
        return;
    pthread_mutex_lock(&fabric->feeds_lock);
    if (fabric->next_feed == feed)
        fabric->next_feed = LIST_NEXT(feed, link);
    LIST_REMOVE(feed, link);
    mg_rider_release(feed);
    if (feed->chain)
        mg_deferred_forget(fabric, feed);
    pthread_mutex_unlock(&fabric->feeds_lock);
    mg_chain_close(fabric, feed);
}

bool mg_feed_finish(mg_fabric *fabric, mg_feed *feed)
{
    feed->ending = true;
    const bool drained = !feed->chain || mg_chain_drain(fabric, feed);
    /* In this order: an entry is running before its tickets are issued. */
    return drained && (!feed->joined || (feed->issued >= mg_feed_reached(feed) && !feed->running));
}
