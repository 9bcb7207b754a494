/* Buffers for the tests of collectives: mirrored ones to compare with plain MPI, and those of a
 * sum. */
#ifndef TEST_COLLECTIVE_BUFFERS_H
#define TEST_COLLECTIVE_BUFFERS_H

#include "support.h"

enum { MOST_RANKS = 32 };

/* A buffer for the queue's call, and a copy in host memory for plain MPI's. They begin with the
 * same bytes. */
typedef struct mirrored {
    enum harness_memory memory;
    size_t bytes;
    char *ours, *theirs;
} mirrored;

/* Takes over `bytes` of host memory. */
mirrored mirrored_create(enum harness_memory memory, char *contents, size_t bytes);
void mirrored_free(mirrored *self);

/* Draws a size, often near one at which the algorithm changes. It is the same on every rank. */
size_t draw_bytes(uint64_t *seed);
/* Draws a kind of memory, mostly the native one. It differs from rank to rank. */
enum harness_memory draw_memory(uint64_t *own_seed);

/* The buffers of an allreduce of ints, to which rank r gives r + 1 in every element. */
typedef struct sums {
    size_t count;
    char *in, *out;
} sums;

/* They take the algorithms for small and for large messages, and several slices of the first. */
extern const size_t sum_counts[3];

sums sums_create(size_t count);
/* Enqueues the allreduce, and returns its error. */
int sum_up(const sums *self);
/* Both wait for the queue. The first asserts that every element of the result is `value`. */
void expect_all(const sums *self, int value);
void expect_sums(const sums *self);

#endif
