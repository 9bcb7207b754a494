/* Named objects in the pool, with no atomics and no lock between hosts. A host publishes its hold
 * and then looks at all others, so of two that want the same pages at least one sees the other, and
 * gives way. An object lasts until its last hold is gone. Only its own host can tell that a holder
 * has died. Any thread may call these. */
#ifndef MG_CXL_ARENA_H
#define MG_CXL_ARENA_H

#include <pthread.h>

#include "cxl/survey.h"

typedef struct mg_arena {
    mg_medium medium;
    mg_host host;
    uint64_t self; /* this process's id, whose byte it keeps locked */
    pthread_mutex_t lock;
    mg_survey survey;
} mg_arena;

/* A hold of this process's. */
typedef struct mg_object {
    uint64_t id, at, bytes;
    uint32_t index;
} mg_object;

/* Also reclaims what this host's dead processes held. A null path is MPIX_CXL_POOL. */
int mg_arena_open(const char *path, mg_arena **arena);
/* Its objects must have been released. */
void mg_arena_close(mg_arena *self);

/* The bytes are as their last user left them. A name that ends in "-" gets the id appended, as
 * twelve hexadecimal digits. MPI_ERR_NO_MEM if the pool is full, and MPI_ERR_NAME if the name is
 * taken. */
int mg_arena_create(mg_arena *self, const char *name, uint64_t bytes, mg_object *object);
/* MPI_ERR_NAME if there is none. */
int mg_arena_attach(mg_arena *self, const char *name, mg_object *object);
/* Before the release, for what this host has stored to. A line that was still dirty in its cache
 * would be evicted into the next user's data. */
void mg_arena_clean(const mg_arena *self, uint64_t at, uint64_t bytes);
/* With the id of an object as its heir, the hold stays for as long as that exists. */
void mg_arena_release(mg_arena *self, mg_object *object, uint64_t heir);

/* Whether an object's creator has let go of it, or has been found dead. */
bool mg_arena_is_gone(mg_arena *self, uint64_t id);
/* Gives `found` the names that begin so, on each host that has made an object since the last call
 * with these `news`: one for each seat, at first 0. */
int mg_arena_collect(mg_arena *self, const char *prefix, uint64_t news[],
                     int (*found)(void *context, const char *name), void *context);

#endif
