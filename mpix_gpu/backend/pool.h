/* Pieces of regions, for the requests of one queue. It grows as needed. One thread at a time. */
#ifndef MG_BACKEND_POOL_H
#define MG_BACKEND_POOL_H

#include <sys/queue.h>

#include "backend/device.h"

enum { MG_PIECE_ALIGN = 256 };

typedef struct mg_piece {
    struct mg_slab *slab; /* null for no piece */
    uint64_t offset, bytes;
    char *address, *host;
} mg_piece;

/* What becomes of a piece that is given back. */
enum mg_pool_policy {
    MG_POOL_KEEPS,    /* the stream may still use it, and it is for later work in that stream */
    MG_POOL_RELEASES, /* a slab is released with its last piece */
    MG_POOL_CLEARS,   /* the same, and every piece holds zeros when it is taken */
};

/* Hears of each slab that the pool makes, and of its end. */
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
/* Lends the pool a part of a region that outlives it. */
int mg_pool_lend(mg_pool *pool, const mg_region *region, uint64_t offset, uint64_t bytes);
int mg_pool_take(mg_pool *pool, uint64_t bytes, mg_piece *piece);
/* Does nothing to an all-zero piece, and leaves one. */
void mg_pool_give(mg_pool *pool, mg_piece *piece);
mg_remote mg_piece_remote(const mg_piece *piece);
void *mg_piece_token(const mg_piece *piece);
void mg_pool_destroy(mg_pool *pool);

#endif
