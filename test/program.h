/* A random legal program of messages. Every rank draws the whole of it, and keeps its own part. */
#ifndef TEST_PROGRAM_H
#define TEST_PROGRAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_TRANSFERS = 96, MOST_ACTS = 4 * MOST_TRANSFERS };

/* One side of a message, with a part of the rank's memory to itself. */
typedef struct transfer {
    bool sends, persistent;
    int peer, tag; /* a receive's may be wildcards */
    size_t offset, bytes;
} transfer;

enum verb { BLOCK, BEGIN, WAIT, EXCHANGE, DELAY };

/* A verb on transfers order[first] to order[first + count - 1]; a delay lasts `count` microseconds.
 */
typedef struct act {
    enum verb verb;
    int first, count;
} act;

typedef struct program {
    transfer transfers[MOST_TRANSFERS]; /* the persistent ones are matched in this order */
    int order[2 * MOST_TRANSFERS];
    act acts[MOST_ACTS];
    int transfer_count, order_count, act_count;
    size_t bytes;
} program;

/* Its outcome does not depend on timing, and it can be played several times in a row. */
void program_draw(uint64_t seed, program *self);

#endif
