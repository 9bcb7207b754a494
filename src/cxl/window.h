/* An MPI window in the pool: one object, with a row of lock tickets and a segment for each rank.
 * Other ranks read and write a segment with no help from its owner. The owner's own loads and
 * stores are synchronised with theirs at mg_window_sync. */
#ifndef MG_CXL_WINDOW_H
#define MG_CXL_WINDOW_H

#include <sys/uio.h>

#include "cxl/arena.h"

/* Each rank has two locks: that of MPI_Win_lock, and one that makes accumulates atomic. */
enum mg_lock { MG_LOCK_EPOCH, MG_LOCK_UPDATE };

typedef struct mg_window {
    mg_arena *arena;
    mg_object object;
    int rank, size;
    uint64_t row_bytes;
    uint64_t *starts, *bytes; /* of the segments, within the object */
    uint64_t *posts_used;     /* how many posts of each target this rank has consumed */
    uint64_t *row;            /* a local copy of this rank's row */
    pthread_mutex_t row_lock, update_lock;
    void (*pause)(void *context, uint32_t polls);
    void *context;
} mg_window;

/* Pieces of a rank's segment, in the order of their packed bytes. Each `iov_base` is an offset. */
typedef struct mg_blocks {
    int rank;
    const struct iovec *at;
    size_t count;
} mg_blocks;

/* One rank passes an `id` of 0 and creates the object; the others pass its id. The rank's segment
 * is zeroed. Call mg_window_close even after an error. The caller sets `pause` and `context`. */
int mg_window_open(mg_window *self, mg_arena *arena, int rank, int size, const uint64_t bytes[],
                   uint64_t id);
void mg_window_close(mg_window *self);
char *mg_window_base(const mg_window *self);

/* The blocks must lie within the segment. Both calls are complete when they return. `updates` means
 * that the caller holds the target's MG_LOCK_UPDATE. */
void mg_window_read(mg_window *self, mg_blocks blocks, char *packed);
void mg_window_write(mg_window *self, mg_blocks blocks, const char *packed, bool updates);
/* Writes this rank's stores back to the pool, and makes its later loads see the pool's contents. */
void mg_window_sync(mg_window *self, const char *site);

/* The lock is fair: first come, first served. */
void mg_window_lock(mg_window *self, enum mg_lock lock, int rank, bool exclusive);
void mg_window_unlock(mg_window *self, enum mg_lock lock, int rank);

/* Each post lets that origin pass one mg_window_await_post for this rank. */
void mg_window_post(mg_window *self, int origin);
void mg_window_await_post(mg_window *self, int target);

#endif
