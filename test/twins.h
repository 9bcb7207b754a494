/* Random collectives, made both through the queue and by the MPI underneath. */
#ifndef TEST_TWINS_H
#define TEST_TWINS_H

#include "support.h"

enum { MOST_RANKS = 32 };

/* A buffer of the queue's, and its twin in host memory, which begin with the same bytes. */
typedef struct twins {
    enum rig_memory memory;
    size_t bytes;
    char *ours, *theirs;
} twins;

/* Takes over `bytes` of host memory. */
twins twins_create(enum rig_memory memory, char *contents, size_t bytes);
void twins_free(twins *self);

/* Around the places where the way changes. The same on every rank. */
size_t draw_bytes(uint64_t *seed);
/* Mostly the native kind. It differs from rank to rank. */
enum rig_memory draw_memory(uint64_t *own_seed);

#endif
