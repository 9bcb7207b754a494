/* The memory of an MPI window: one object, with a row of tickets and a segment for each rank. Other
 * ranks read and write a segment with no help from its owner. The owner's own loads and stores meet
 * theirs at mg_window_settle. */
#ifndef MG_CXL_WINDOW_H
#define MG_CXL_WINDOW_H

#include <sys/uio.h>

#include "cxl/arena.h"

/* Each rank has two locks: MPI's, and one that makes updates atomic. */
enum mg_lock { MG_LOCK_EPOCH, MG_LOCK_UPDATE };

typedef struct mg_window {
    mg_arena *arena;
    mg_object object;
    int rank, size;
    uint64_t row_bytes;
    uint64_t *starts, *bytes; /* of the segments, within the object */
    uint64_t *posts_used;     /* of each rank's to this one */
    uint64_t *row;            /* this rank's, as it was published */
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

/* With an `id` of 0 it makes the object; the other ranks pass that object's. The segment is zeros.
 * mg_window_close must follow, whatever the result. `pause` and `context` are left to the caller.
 */
int mg_window_open(mg_window *self, mg_arena *arena, int rank, int size, const uint64_t bytes[],
                   uint64_t id);
void mg_window_close(mg_window *self);
char *mg_window_base(const mg_window *self);

/* The blocks must lie within the segment. Both are complete when they return. `updates` says that
 * the caller has that rank's MG_LOCK_UPDATE. */
void mg_window_read(mg_window *self, mg_blocks blocks, char *packed);
void mg_window_write(mg_window *self, mg_blocks blocks, const char *packed, bool updates);
/* This rank's stores reach the pool, and its loads see what is there. */
void mg_window_settle(mg_window *self, const char *site);

/* First come, first served. */
void mg_window_lock(mg_window *self, enum mg_lock lock, int rank, bool exclusive);
void mg_window_unlock(mg_window *self, enum mg_lock lock, int rank);

/* Each post lets that origin pass one wait for this rank. */
void mg_window_post(mg_window *self, int origin);
void mg_window_await_post(mg_window *self, int target);

#endif
