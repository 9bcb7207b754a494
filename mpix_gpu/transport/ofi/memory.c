/* Allocates the transport's memory, and registers each slab as a memory region. */
#include "transport/ofi/memory.h"

#include <stdio.h>

#include "mpix_gpu.h"
#include "util/log.h"

enum { PAGE_BYTES = 4096 };

_Static_assert(sizeof(mg_signal_page) + 2 * sizeof(mg_channel_signals) * MG_MOST_NET_CHANNELS +
                       PAGE_BYTES <=
                   sizeof(uint64_t) << MG_SIGNAL_BITS,
               "a signal can name every word of the signal page");

typedef struct register_args {
    mg_ofi_memory *memory;
    const mg_region *region;
    mg_registration *registration;
} register_args;

static int register_region(void *argument)
{
    register_args *args = argument;
    return mg_endpoint_register(args->memory->endpoint, &args->memory->device->identity,
                                args->region, NULL, &args->registration);
}

/* A provider may call the GPU's driver to register memory, so the device must be current. */
static int register_slab(void *context, const mg_region *region, void **token)
{
    register_args args = {context, region, NULL};
    MG_TRY(args.memory->device->ops->within(args.memory->device, register_region, &args));
    *token = args.registration;
    return MPI_SUCCESS;
}

static void deregister_slab(void *context, void *token)
{
    mg_endpoint_deregister(((mg_ofi_memory *)context)->endpoint, token);
}

static int open_pool(mg_ofi_memory *self, enum mg_memory kind)
{
    self->hmem = kind == MG_MEMORY_DEVICE;
    mg_pool_init(&self->pool, self->device, kind, MG_POOL_CLEARS);
    self->pool.watcher = (mg_pool_watcher){register_slab, deregister_slab, self};
    return mg_pool_take(&self->pool, 1, &self->reserved);
}

int mg_ofi_memory_open(mg_ofi_memory *self, const mg_settings *settings, uint32_t channels,
                       bool warns)
{
    const uint64_t bytes = sizeof(mg_signal_page) + 2 * sizeof(mg_channel_signals) * channels;
    MG_TRY(self->device->ops->create(self->device, MG_MEMORY_HOST, mg_round_up(bytes, PAGE_BYTES),
                                     &self->page_region));
    self->page = (mg_signal_page *)self->page_region.host;
    self->page->one = 1;
    self->page->stream_status.pairs = mg_page_address(self, self->page->pair_signals);
    MG_TRY(mg_endpoint_register(self->endpoint, &self->device->identity, &self->page_region, NULL,
                                &self->page_registration));
    if (!mg_ranges_give(&self->free_pair_signals, 0, MG_MAX_NET_PAIRS))
        return MG_NO_MEMORY();

    const int status = self->endpoint->hmem
                           ? open_pool(self, MG_MEMORY_DEVICE)
                           : MG_FAIL(MPI_ERR_UNSUPPORTED_OPERATION,
                                     "the provider has no FI_HMEM, or it is turned off");
    if (status == MPI_SUCCESS)
        return MPI_SUCCESS;
    if (settings->hmem == MG_ON)
        return MG_FAIL(status, "MPIX_GPU_HMEM is on, but %s", mg_message());
    snprintf(self->hmem_cause, sizeof self->hmem_cause, "%s", mg_message());
    if (settings->hmem == MG_AUTO && self->endpoint->nic->traits->gpu_direct && warns &&
        self->device->identity.kind != MPIX_GPU_STREAM_HOST)
        MG_WARN_ONCE("data between nodes goes through host memory, which is slower: %s. It needs a "
                     "libfabric with CUDA or ROCr support, and GPUDirect RDMA; MPIX_GPU_HMEM=off "
                     "accepts this",
                     mg_message());
    else
        mg_log(MG_LOG_INFO, "the network's data goes through host memory: %s", mg_message());
    return open_pool(self, MG_MEMORY_HOST);
}

void mg_ofi_memory_close(mg_ofi_memory *self)
{
    if (self->pool.device)
        mg_pool_destroy(&self->pool);
    mg_ranges_destroy(&self->free_pair_signals);
}

mg_net_address mg_ofi_memory_export(const mg_ofi_memory *self, const mg_piece *piece,
                                    const void *signal)
{
    const mg_registration *data = mg_piece_token(piece), *page = self->page_registration;
    return (mg_net_address){data->remote + piece->offset, data->key, page->remote, page->key,
                            .signal = mg_page_index(self, signal)};
}

int mg_ofi_memory_add_buffer(mg_ofi_memory *self, const char *start, uint64_t bytes,
                             enum mg_buffer_use use, mg_registration **registration)
{
    const bool on_host = self->device->identity.kind == MPIX_GPU_STREAM_HOST;
    const mg_region region = {(char *)start, on_host ? (char *)start : NULL, .name.bytes = bytes};
    void *token = NULL;
    const int status = register_slab(self, &region, &token);
    *registration = token;
    if (status != MPI_SUCCESS)
        MG_WARN_ONCE("large messages between nodes are copied, since a buffer could not be "
                     "registered: %s. Raise ulimit -l, or accept this with MPIX_GPU_ZERO_COPY=off",
                     mg_message());
    MG_TRY(status);
    (*registration)->use = use;
    pthread_mutex_lock(&self->buffers_lock);
    LIST_INSERT_HEAD(&self->buffers, *registration, buffer_link);
    pthread_mutex_unlock(&self->buffers_lock);
    return MPI_SUCCESS;
}

void mg_ofi_memory_remove_buffer(mg_ofi_memory *self, mg_registration *registration)
{
    pthread_mutex_lock(&self->buffers_lock);
    LIST_REMOVE(registration, buffer_link);
    pthread_mutex_unlock(&self->buffers_lock);
    mg_endpoint_deregister(self->endpoint, registration);
}

void mg_ofi_memory_revoke_buffers(mg_ofi_memory *self)
{
    mg_registration *each;
    pthread_mutex_lock(&self->buffers_lock);
    LIST_FOREACH (each, &self->buffers, buffer_link)
        if (each->use != MG_FOR_SENDS)
            mg_registration_revoke(each);
    pthread_mutex_unlock(&self->buffers_lock);
}

int mg_ofi_memory_find_buffer(mg_ofi_memory *self, const char *start, uint64_t bytes,
                              mg_registration *found)
{
    const mg_registration *each;
    pthread_mutex_lock(&self->buffers_lock);
    LIST_FOREACH (each, &self->buffers, buffer_link) {
        const uint64_t offset = (uintptr_t)start - (uintptr_t)each->start;
        if (each->use != MG_FOR_DIRECT_CALLS || !each->fid || offset >= each->bytes ||
            bytes > each->bytes - offset)
            continue;
        *found =
            (mg_registration){NULL,      each->descriptor, (char *)start, each->remote + offset,
                              each->key, .bytes = bytes};
        break;
    }
    pthread_mutex_unlock(&self->buffers_lock);
    return each ? MPI_SUCCESS
                : MG_FAIL(MPI_ERR_BUFFER, "the buffer at %p was freed before its message had moved",
                          (const void *)start);
}
