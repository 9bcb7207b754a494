#include "transport/ofi/send_queue.h"

#include <stdio.h>

#include "transport/ofi/deferred.h"
#include "transport/ofi/piggyback.h"
#include "util/log.h"

enum { PAGE_BYTES = 4096 };

_Static_assert(sizeof(mg_signal_page) + 2 * sizeof(mg_channel_signals) * MG_MOST_NET_CHANNELS +
                       PAGE_BYTES <=
                   sizeof(uint64_t) << MG_SIGNAL_BITS,
               "a signal can name every word of the board");

typedef struct adoption {
    mg_ofi *ofi;
    const mg_region *region;
    mg_registration *registration;
} adoption;

static int register_slab(void *argument)
{
    adoption *self = argument;
    return mg_endpoint_register(&self->ofi->endpoint, &self->ofi->device->identity, self->region,
                                &self->registration);
}

static int adopt(void *context, const mg_region *region, void **token)
{
    adoption self = {context, region, NULL};
    MG_TRY(self.ofi->device->ops->within(self.ofi->device, register_slab, &self));
    *token = self.registration;
    return MPI_SUCCESS;
}

static void drop(void *context, void *token)
{
    mg_endpoint_drop(&((mg_ofi *)context)->endpoint, token);
}

static int open_pool(mg_ofi *ofi, enum mg_memory memory)
{
    ofi->hmem = memory == MG_MEMORY_DEVICE;
    mg_pool_init(&ofi->pool, ofi->device, memory, MG_POOL_CLEARS);
    ofi->pool.watcher = (mg_pool_watcher){adopt, drop, ofi};
    return mg_pool_take(&ofi->pool, 1, &ofi->anchor);
}

int mg_send_queues_open_memory(mg_ofi *ofi, const mg_settings *settings)
{
    mg_device *device = ofi->device;
    const uint64_t bytes =
        sizeof(mg_signal_page) + 2 * sizeof(mg_channel_signals) * ofi->net.channels;
    MG_TRY(device->ops->create(device, MG_MEMORY_HOST, mg_round_up(bytes, PAGE_BYTES),
                               &ofi->page_region));
    ofi->page = (mg_signal_page *)ofi->page_region.host;
    ofi->page->one = 1;
    ofi->net.news = mg_page_address(ofi, &ofi->page->news);
    MG_TRY(mg_endpoint_register(&ofi->endpoint, &device->identity, &ofi->page_region,
                                &ofi->page_registration));
    if (!mg_ranges_give(&ofi->pair_signals, 0, MG_MAX_NET_PAIRS))
        return MG_NO_MEMORY();

    const int status = ofi->endpoint.nic->info->caps & FI_HMEM
                           ? open_pool(ofi, MG_MEMORY_DEVICE)
                           : MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                                     "the provider has no FI_HMEM, or it is turned off");
    if (status == MPI_SUCCESS)
        return MPI_SUCCESS;
    if (settings->hmem == MG_HMEM_ON)
        return MG_FAIL(status, "MPIX_GPU_HMEM is on, but %s", mg_message());
    snprintf(ofi->staging_cause, sizeof ofi->staging_cause, "%s", mg_message());
    mg_log(MG_LOG_INFO, "the network's data goes through host memory: %s", mg_message());
    return open_pool(ofi, MG_MEMORY_HOST);
}

void mg_send_queues_close_memory(mg_ofi *ofi)
{
    if (ofi->pool.device)
        mg_pool_destroy(&ofi->pool);
    if (ofi->page_registration)
        mg_endpoint_drop(&ofi->endpoint, ofi->page_registration);
    ofi->device->ops->release(ofi->device, &ofi->page_region);
    mg_ranges_destroy(&ofi->pair_signals);
}

mg_net_address mg_send_queues_address(const mg_ofi *ofi, const mg_piece *piece, const void *signal)
{
    const mg_registration *data = mg_piece_token(piece), *page = ofi->page_registration;
    return (mg_net_address){data->remote + piece->offset, data->key, page->remote, page->key,
                            (uint64_t)((const uint64_t *)signal - (const uint64_t *)ofi->page)};
}

void mg_send_queue_set_source(mg_send_queue *sq, const mg_piece *piece, uint64_t offset)
{
    const mg_registration *registration = mg_piece_token(piece);
    sq->from = registration->start + piece->offset + offset;
    sq->descriptor = registration->descriptor;
}

void mg_send_queue_open(mg_ofi *ofi, mg_send_queue *sq, uint64_t **doorbell)
{
    const uint64_t mask = mg_nic_signal_mask(ofi->endpoint.nic);
    sq->most_amount = mask % (UINT64_C(1) << MG_PIGGYBACK_SHIFT) >> MG_SIGNAL_BITS;
    /* A write to GPU memory carries no signal. */
    sq->may_piggyback &= mask >> MG_PIGGYBACK_SHIFT && !ofi->hmem;
    sq->settled_at = sq->origin = mg_send_queue_released(sq);
    sq->issued = sq->expected = mg_send_queue_reached(sq);
    if (doorbell) {
        *doorbell = NULL;
        if (ofi->defers && ofi->endpoint.nic->slots &&
            mg_chain_open(ofi, sq, doorbell) != MPI_SUCCESS)
            mg_ofi_need_proxy(ofi);
    }
    pthread_mutex_lock(&ofi->send_queues_lock);
    LIST_INSERT_HEAD(&ofi->send_queues, sq, link);
    pthread_mutex_unlock(&ofi->send_queues_lock);
}

void mg_send_queue_close(mg_ofi *ofi, mg_send_queue *sq)
{
    if (!sq->link.le_prev)
        return;
    pthread_mutex_lock(&ofi->send_queues_lock);
    if (ofi->next_send_queue == sq)
        ofi->next_send_queue = LIST_NEXT(sq, link);
    LIST_REMOVE(sq, link);
    mg_piggyback_release(sq);
    if (sq->chain)
        mg_deferred_forget(ofi, sq);
    pthread_mutex_unlock(&ofi->send_queues_lock);
    mg_chain_close(ofi, sq);
}

bool mg_send_queue_finish(mg_ofi *ofi, mg_send_queue *sq)
{
    sq->ending = true;
    const bool drained = !sq->chain || mg_chain_drain(ofi, sq);
    /* In this order: an entry is running before its tickets are issued. */
    return drained && (!sq->joined || (sq->issued >= mg_send_queue_reached(sq) && !sq->running));
}
