/* A slab allocator that cuts regions into pieces for one queue's requests. It is not
 * thread-safe. */
#pragma once

#include <sys/queue.h>

#include "backend/device.h"

enum { MG_PIECE_ALIGN = 256 };

typedef struct mg_piece {
    struct mg_slab *slab; /* null for no piece */
    uint64_t offset, bytes;
    char *address, *host;
} mg_piece;

/* What happens to a piece that is given back. */
enum mg_pool_policy {
    MG_POOL_KEEPS,    /* its slab stays, since the stream may still use it; later work reuses it */
    MG_POOL_RELEASES, /* its slab is released with the last piece */
    MG_POOL_CLEARS,   /* as MG_POOL_RELEASES, and every piece is zeroed before reuse */
};

/* Callbacks for each slab that the pool adds or drops, such as to register it with a NIC. */
typedef struct mg_pool_watcher {
    int (*adopt)(void *context, const mg_region *region, void **token);
    void (*drop)(void *context, void *token);
    void *context;
} mg_pool_watcher;

typedef struct mg_pool {
    mg_device *device;
    enum mg_memory memory;
    enum mg_pool_policy policy;
    mg_pool_watcher watcher; /* none at first */
    TAILQ_HEAD(, mg_slab) slabs;
    SLIST_HEAD(, mg_dirty) clearing;
} mg_pool;

void mg_pool_init(mg_pool *pool, mg_device *device, enum mg_memory memory,
                  enum mg_pool_policy policy);
/* Adds part of the caller's region to the pool. The region must outlive the pool. */
int mg_pool_lend(mg_pool *pool, const mg_region *region, uint64_t offset, uint64_t bytes);
int mg_pool_take(mg_pool *pool, uint64_t bytes, mg_piece *piece);
/* Frees the piece and zeroes the struct. A zeroed piece is ignored. */
void mg_pool_give(mg_pool *pool, mg_piece *piece);
mg_remote mg_piece_remote(const mg_piece *piece);
void *mg_piece_token(const mg_piece *piece);
void mg_pool_destroy(mg_pool *pool);
