/* A random legal program of messages. Every rank draws the whole of it, and keeps its own part. */
#ifndef TEST_RANDOM_PROGRAM_H
#define TEST_RANDOM_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_TRANSFERS = 96, MOST_STEPS = 4 * MOST_TRANSFERS };

/* One side of a message, with a part of the rank's memory to itself. */
typedef struct transfer {
    bool sends, persistent;
    int peer, tag; /* a receive's may be wildcards */
    size_t offset, bytes;
} transfer;

enum action { BLOCK, BEGIN, WAIT, EXCHANGE, DELAY };

/* An action on the transfers order[first] to order[first + count - 1]. A delay lasts `count`
 * microseconds. */
typedef struct program_step {
    enum action action;
    int first, count;
} program_step;

typedef struct program {
    transfer transfers[MOST_TRANSFERS]; /* the persistent ones are matched in this order */
    int order[2 * MOST_TRANSFERS];
    program_step steps[MOST_STEPS];
    int transfer_count, order_count, step_count;
    size_t bytes;
} program;

/* The program's outcome does not depend on timing, and it can run several times in a row. */
void program_draw(uint64_t seed, program *self);

#endif
