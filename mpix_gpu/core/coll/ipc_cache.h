/* Buffers that a rank lends to its team, for large collectives to read (kernel/coll/direct_read.h).
 * No call waits for that: the peers map a buffer in the background, once it has been used twice,
 * and calls are staged until all have answered. A loan ends when its allocation is found freed. */
#ifndef MG_CORE_COLL_IPC_CACHE_H
#define MG_CORE_COLL_IPC_CACHE_H

#include "core/persistent/service_msg.h"

struct mg_queue;
struct mg_operand;

enum { MG_IPC_CACHE_ENTRIES = 8 };

typedef struct mg_ipc_cache_entry {
    const char *start;    /* of the allocation; null for no loan */
    uint64_t fingerprint; /* which a later allocation there does not have */
    uint64_t id;          /* 0 until it has been offered */
    uint64_t bytes;
    _Atomic uint32_t answers;               /* behind their addresses */
    char *addresses[MG_MAX_DIRECT_READERS]; /* of the start, for each member */
} mg_ipc_cache_entry;

/* The service thread writes them under the matcher's lock, and reads only those with an id. */
typedef struct mg_ipc_cache {
    mg_ipc_cache_entry lent[MG_IPC_CACHE_ENTRIES];
    uint32_t turn; /* of those not offered, the next to give way */
    uint64_t imported_bytes[MG_MAX_DIRECT_READERS][MG_IPC_CACHE_ENTRIES];
    mg_mapping *imported[MG_MAX_DIRECT_READERS][MG_IPC_CACHE_ENTRIES];
} mg_ipc_cache;

/* For the thread that uses the queue. The first sets each member's address of the buffer, or leaves
 * them. */
void mg_ipc_cache_use(struct mg_queue *queue, const struct mg_operand *buffer,
                      const char *addresses[]);
void mg_ipc_cache_review(struct mg_queue *queue);

/* For the matcher, under its lock. */
int mg_ipc_cache_receive(mg_ipc_cache *cache, mg_peers *peers, int rank, const mg_service_msg *msg);
void mg_ipc_cache_destroy(mg_ipc_cache *cache, mg_ipc *node);

#endif
