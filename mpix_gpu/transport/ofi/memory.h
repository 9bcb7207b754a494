/* Owns the registered memory: the signal page, the pool of buffers for data, and the program's
 * buffers that have zero-copy messages. */
#pragma once

#include "backend/pool.h"
#include "transport/ofi/ctrl.h"
#include "util/ranges.h"

/* Host memory that the stream, the NIC and the threads all reach. A signal is an addition to a word
 * of a peer's page. It names that word by an index of MG_SIGNAL_BITS. */
typedef struct mg_signal_page {
    uint64_t one;         /* the operand of atomics that add 1 */
    uint64_t scratch[15]; /* for writes that only carry a signal, and reads that only flush */
    mg_ctrl_msg ctrl_recv[MG_CTRL_BUFFERS], ctrl_send[MG_CTRL_BUFFERS];
    mg_pair_signals pair_signals[MG_MAX_NET_PAIRS];
    mg_net_status stream_status;
    _Alignas(MG_CACHE_LINE) mg_channel_signals channel_signals[][2]; /* by channel: in, out */
} mg_signal_page;

enum { MG_SIGNAL_BITS = 20 };

typedef struct mg_ofi_memory {
    mg_device *device;
    mg_endpoint *endpoint;
    mg_region page_region;
    mg_signal_page *page;
    mg_registration *page_registration;
    bool hmem;                         /* the pool is in device memory */
    char hmem_cause[MG_MESSAGE_BYTES]; /* why it is not */
    /* A pair's signal is a flag word. All ranks agree on this. */
    bool flagged;
    bool ordered;   /* writes land in order, so a flag need not wait for its data's delivery */
    bool zero_copy; /* the program's buffers may be registered */

    pthread_mutex_t buffers_lock;         /* its holder never waits for the stream */
    LIST_HEAD(, mg_registration) buffers; /* the program's */

    /* This lock guards the rest, and is held while a channel or a pair is built or closed. Its
     * holder may wait for the GPU's driver, so the progress thread never takes it. */
    pthread_mutex_t setup_lock;
    mg_pool pool;
    mg_piece reserved; /* keeps the first slab allocated, and so registered */
    mg_ranges free_pair_signals;
} mg_ofi_memory;

/* The pool is on the GPU if the NIC can reach that. mg_ofi_memory_close must follow either way. */
int mg_ofi_memory_open(mg_ofi_memory *self, const mg_settings *settings, uint32_t channels,
                       bool warns);
/* The caller deregisters and releases the signal page, after it has closed the endpoint. */
void mg_ofi_memory_close(mg_ofi_memory *self);
/* Returns what a peer needs to write to a piece, and to the page's words from `signal` on. */
mg_net_address mg_ofi_memory_export(const mg_ofi_memory *self, const mg_piece *piece,
                                    const void *signal);

/* For a buffer of the program, in the same kind of memory as the pool. Callers of these two hold
 * the set-up lock. */
int mg_ofi_memory_add_buffer(mg_ofi_memory *self, const char *start, uint64_t bytes,
                             enum mg_buffer_use use, mg_registration **registration);
void mg_ofi_memory_remove_buffer(mg_ofi_memory *self, mg_registration *registration);
/* For the progress thread. It revokes all that peers may write to. */
void mg_ofi_memory_revoke_buffers(mg_ofi_memory *self);
/* Any thread. Gives a copy of the direct calls' registration that holds these bytes, cut down to
 * them. */
int mg_ofi_memory_find_buffer(mg_ofi_memory *self, const char *start, uint64_t bytes,
                              mg_registration *found);

/* Translates the host's address of something in the signal page to the stream's. */
static inline void *mg_page_address(const mg_ofi_memory *self, const void *host)
{
    return self->page_region.address + ((const char *)host - (const char *)self->page);
}

/* The index by which a signal names a word of the page. */
static inline uint64_t mg_page_index(const mg_ofi_memory *self, const void *word)
{
    return (uint64_t)((const uint64_t *)word - (const uint64_t *)self->page);
}
