/* The IPC cache: this rank's buffers that the node's other ranks have mapped, so that large
 * collectives can read them in place (kernel/coll/direct_read.h). Only a capture waits for a
 * mapping. The peers map a buffer in the background once it has been used twice, and calls are
 * staged until all have answered. An entry is evicted when its allocation is found freed. */
#pragma once

#include "core/context/health.h"
#include "core/persistent/service_msg.h"

enum { MG_IPC_CACHE_ENTRIES = 8 };

typedef struct mg_ipc_cache_entry {
    const char *start;    /* of the allocation; null for no entry */
    uint64_t fingerprint; /* which a later allocation there does not have */
    uint64_t id;          /* 0 until it has been offered */
    uint64_t bytes;
    _Atomic uint32_t answers;               /* each counts after its address is set */
    char *addresses[MG_MAX_DIRECT_READERS]; /* of the start, for each member */
} mg_ipc_cache_entry;

/* The service thread writes it under the lock, and reads only the entries with an id. */
typedef struct mg_ipc_cache {
    mg_context *context;
    pthread_mutex_t *lock; /* the matcher's */
    uint64_t last_id;
    mg_ipc_cache_entry lent[MG_IPC_CACHE_ENTRIES];
    uint32_t turn; /* of the entries that are not offered, the next to be replaced */
    uint64_t imported_bytes[MG_MAX_DIRECT_READERS][MG_IPC_CACHE_ENTRIES];
    struct mg_mapping *imported[MG_MAX_DIRECT_READERS][MG_IPC_CACHE_ENTRIES];
} mg_ipc_cache;

/* For the thread that uses the queue. The first sets each member's address of the buffer, if all
 * have mapped it. The second evicts the entries of freed allocations. */
void mg_ipc_cache_use(mg_ipc_cache *cache, const mg_operand *buffer, const char *addresses[]);
void mg_ipc_cache_review(mg_ipc_cache *cache);

/* For the matcher, under its lock. */
int mg_ipc_cache_receive(mg_ipc_cache *cache, int rank, const mg_service_msg *msg);
void mg_ipc_cache_destroy(mg_ipc_cache *cache);
