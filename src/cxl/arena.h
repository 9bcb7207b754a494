/* Allocates named objects in the pool, with no atomics and no lock between hosts.
 * A host publishes its hold and then reads all others. So of two hosts that want the same pages, at
 * least one sees the other and backs off. An object lasts until its last hold is gone. Only a
 * holder's own host can tell that it has died. Any thread may call these functions. */
#ifndef MG_CXL_ARENA_H
#define MG_CXL_ARENA_H

#include <pthread.h>

#include "cxl/survey.h"

typedef struct mg_arena {
    mg_medium medium;
    mg_host host;
    uint64_t self; /* this process's id; it keeps the file's byte of that number locked */
    pthread_mutex_t lock;
    mg_survey survey;
} mg_arena;

/* This process's hold on an object. */
typedef struct mg_object {
    uint64_t id, at, bytes;
    uint32_t index;
} mg_object;

/* Opening also reclaims what this host's dead processes held. A null path means MPIX_CXL_POOL. */
int mg_arena_open(const char *path, mg_arena **arena);
/* The process must have released its objects. */
void mg_arena_close(mg_arena *self);

/* The memory is not cleared. A name that ends in "-" gets the id appended, as twelve hexadecimal
 * digits. Errors: MPI_ERR_NO_MEM if the pool is full, and MPI_ERR_NAME if the name is taken. */
int mg_arena_create(mg_arena *self, const char *name, uint64_t bytes, mg_object *object);
/* Gives MPI_ERR_NAME if there is no such object. */
int mg_arena_attach(mg_arena *self, const char *name, mg_object *object);
/* Flushes a range that this host has stored to, before its release. A line that stayed dirty in the
 * cache would later be evicted into the next user's data. */
void mg_arena_clean(const mg_arena *self, uint64_t at, uint64_t bytes);
/* If `linked_id` is not 0, the hold stays for as long as the object with that id exists. */
void mg_arena_release(mg_arena *self, mg_object *object, uint64_t linked_id);

/* True if the object's creator has released it, or has been found dead. */
bool mg_arena_is_gone(mg_arena *self, uint64_t id);
/* Calls `found` for each name with this prefix, on each host that has made an object since the last
 * call. `seen` remembers that: it has one counter for each seat, which starts at 0. */
int mg_arena_collect(mg_arena *self, const char *prefix, uint64_t seen[],
                     int (*found)(void *context, const char *name), void *context);

#endif
