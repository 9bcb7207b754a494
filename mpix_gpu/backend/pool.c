#include "backend/pool.h"

#include <stdlib.h>

#include "util/ranges.h"

enum { SLAB_BYTES = 8 << 20, SLAB_ALIGN = 2 << 20 };

struct mg_slab {
    TAILQ_ENTRY(mg_slab) link;
    mg_region region;
    mg_ranges ranges;
    uint64_t pieces; /* taken, or being cleared */
    void *token;
    bool lent;
};

struct mg_dirty {
    SLIST_ENTRY(mg_dirty) link;
    mg_piece piece;
};

void mg_pool_init(mg_pool *pool, mg_device *device, enum mg_memory memory,
                  enum mg_pool_policy policy)
{
    *pool = (mg_pool){.device = device, .memory = memory, .policy = policy};
    TAILQ_INIT(&pool->slabs);
}

static int add_slab(mg_pool *pool, const mg_region *region, uint64_t offset, uint64_t bytes,
                    bool lent)
{
    struct mg_slab *slab = calloc(1, sizeof *slab);
    if (!slab || !mg_ranges_give(&slab->ranges, offset, bytes)) {
        free(slab);
        return MG_NO_MEMORY();
    }
    const int status = pool->watcher.adopt
                           ? pool->watcher.adopt(pool->watcher.context, region, &slab->token)
                           : MPI_SUCCESS;
    if (status != MPI_SUCCESS) {
        mg_ranges_destroy(&slab->ranges);
        free(slab);
        return status;
    }
    slab->region = *region;
    slab->lent = lent;
    TAILQ_INSERT_TAIL(&pool->slabs, slab, link);
    return MPI_SUCCESS;
}

static void free_slab(mg_pool *pool, struct mg_slab *slab)
{
    if (slab->token)
        pool->watcher.drop(pool->watcher.context, slab->token);
    if (!slab->lent)
        pool->device->ops->release(pool->device, &slab->region);
    mg_ranges_destroy(&slab->ranges);
    free(slab);
}

int mg_pool_lend(mg_pool *pool, const mg_region *region, uint64_t offset, uint64_t bytes)
{
    return add_slab(pool, region, offset, bytes, true);
}

static int grow(mg_pool *pool, uint64_t bytes)
{
    /* Slabs that are kept have power-of-two sizes, so that growing requests cannot pile up many. */
    uint64_t size = SLAB_BYTES;
    while (size < bytes)
        size = pool->policy != MG_POOL_KEEPS ? mg_round_up(bytes, SLAB_ALIGN) : 2 * size;
    mg_region region;
    MG_TRY(pool->device->ops->create(pool->device, pool->memory, size, &region));
    const int status = add_slab(pool, &region, 0, size, false);
    if (status != MPI_SUCCESS)
        pool->device->ops->release(pool->device, &region);
    return status;
}

static void put_back(mg_pool *pool, const mg_piece *piece)
{
    struct mg_slab *slab = piece->slab;
    mg_ranges_give(&slab->ranges, piece->offset, piece->bytes);
    if (--slab->pieces == 0 && pool->policy != MG_POOL_KEEPS && !slab->lent) {
        TAILQ_REMOVE(&pool->slabs, slab, link);
        free_slab(pool, slab);
    }
}

static int reclaim(mg_pool *pool, bool wait)
{
    bool settled = false;
    if (!SLIST_EMPTY(&pool->clearing))
        MG_TRY(pool->device->ops->settle(pool->device, wait, &settled));
    while (settled && !SLIST_EMPTY(&pool->clearing)) {
        struct mg_dirty *dirty = SLIST_FIRST(&pool->clearing);
        SLIST_REMOVE_HEAD(&pool->clearing, link);
        put_back(pool, &dirty->piece);
        free(dirty);
    }
    return MPI_SUCCESS;
}

static bool carve(mg_pool *pool, uint64_t bytes, mg_piece *piece)
{
    struct mg_slab *slab;
    uint64_t offset;
    TAILQ_FOREACH (slab, &pool->slabs, link) {
        if (!mg_ranges_take(&slab->ranges, bytes, &offset))
            continue;
        slab->pieces++;
        *piece = (mg_piece){slab, offset, bytes, slab->region.address + offset,
                            slab->region.host ? slab->region.host + offset : NULL};
        return true;
    }
    return false;
}

int mg_pool_take(mg_pool *pool, uint64_t bytes, mg_piece *piece)
{
    bytes = mg_round_up(mg_max(bytes, 1), MG_PIECE_ALIGN);
    MG_TRY(reclaim(pool, false));
    while (!carve(pool, bytes, piece))
        MG_TRY(SLIST_EMPTY(&pool->clearing) ? grow(pool, bytes) : reclaim(pool, true));
    return MPI_SUCCESS;
}

void mg_pool_give(mg_pool *pool, mg_piece *piece)
{
    if (!piece->slab)
        return;
    if (pool->policy != MG_POOL_CLEARS || (piece->slab->pieces == 1 && !piece->slab->lent)) {
        put_back(pool, piece);
    } else {
        /* A piece that cannot be cleared stays taken until the pool ends. */
        struct mg_dirty *dirty = malloc(sizeof *dirty);
        if (dirty &&
            pool->device->ops->clear(pool->device, piece->address, piece->bytes) == MPI_SUCCESS) {
            dirty->piece = *piece;
            SLIST_INSERT_HEAD(&pool->clearing, dirty, link);
            reclaim(pool, false);
        } else {
            free(dirty);
        }
    }
    *piece = (mg_piece){0};
}

mg_remote mg_piece_remote(const mg_piece *piece)
{
    return (mg_remote){piece->slab->region.name, piece->offset};
}

void *mg_piece_token(const mg_piece *piece)
{
    return piece->slab->token;
}

void mg_pool_destroy(mg_pool *pool)
{
    reclaim(pool, true);
    for (struct mg_dirty *dirty = SLIST_FIRST(&pool->clearing), *next; dirty; dirty = next) {
        next = SLIST_NEXT(dirty, link);
        free(dirty);
    }
    for (struct mg_slab *slab = TAILQ_FIRST(&pool->slabs), *next; slab; slab = next) {
        next = TAILQ_NEXT(slab, link);
        free_slab(pool, slab);
    }
    *pool = (mg_pool){0};
}
