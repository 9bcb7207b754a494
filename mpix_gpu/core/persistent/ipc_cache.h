/* The IPC cache: this rank's buffers that the node's other ranks have mapped, so that they can read
 * large direct messages (kernel/p2p/get.h) and collectives (kernel/coll/direct_read.h) in place. A
 * reader maps a buffer in the background once it has been used twice, and calls are staged until it
 * has answered. Only a capture waits for that. An entry is evicted when its allocation is found
 * freed.
 *
 * The same entries are the registration cache for zero-copy direct messages between nodes. */
#pragma once

#include "core/context/health.h"
#include "core/persistent/service_msg.h"

enum { MG_IPC_CACHE_ENTRIES = 64 };

typedef struct mg_ipc_cache_entry {
    const char *start;                      /* of the allocation; null for no entry */
    uint64_t fingerprint;                   /* which a later allocation there does not have */
    uint64_t id;                            /* 0 until it has been offered */
    mg_remote name;                         /* in no memory until it has been used twice */
    bool is_private;                        /* peers cannot map it */
    void *registration;                     /* with the network; it gives the entry an id too */
    uint64_t registered_bytes;              /* UINT64_MAX if the network has refused it */
    uint32_t offered;                       /* a bit for each member */
    _Atomic uint32_t answered;              /* likewise; each is set after its address */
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
    _Atomic uint32_t imports[MG_MAX_DIRECT_READERS]; /* how many of those there are */
} mg_ipc_cache;

/* These are for the thread that uses the queue. The first sets each member's address of the buffer,
 * if all have mapped it. */
void mg_ipc_cache_use(mg_ipc_cache *cache, const mg_operand *buffer, const char *addresses[]);
/* Returns one rank's address of the buffer, or null. */
char *mg_ipc_cache_use_for(mg_ipc_cache *cache, const mg_operand *buffer, int rank);
/* Whether the NIC can reach the buffer. It is registered at its second use, or in a capture. */
bool mg_ipc_cache_register(mg_ipc_cache *cache, const mg_operand *buffer);
/* Whether this rank has mapped any buffer of that one. */
bool mg_ipc_cache_has_imports(const mg_ipc_cache *cache, int rank);
/* Evicts the entries of freed allocations. */
void mg_ipc_cache_review(mg_ipc_cache *cache);

/* For the matcher, under its lock. */
int mg_ipc_cache_receive(mg_ipc_cache *cache, int rank, const mg_service_msg *msg);
void mg_ipc_cache_destroy(mg_ipc_cache *cache);
