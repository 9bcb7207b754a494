/* The benchmark of nonblocking messages, as a program has them after a plain port. */
#ifndef BENCH_MESSAGES_H
#define BENCH_MESSAGES_H

#include "harness/harness.h"
#include "table.h"

/* Collective. `bytes` is the size of one message. It chooses the steps of a sample if they are 0.
 */
summary messages_measure(harness *stream, enum pattern pattern, size_t bytes, enum mode mode,
                         int samples, int *steps);

#endif
