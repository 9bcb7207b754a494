/* The cases that exchange the six faces of 3-D fields. */
#ifndef BENCH_FACES_H
#define BENCH_FACES_H

#include "calls.h"

/* Collective. The row's size is the side of a rank's tile. */
summary faces_measure(call_row *row);

#endif
