/* The case of a halo of many pieces. */
#ifndef BENCH_PIECES_H
#define BENCH_PIECES_H

#include "calls.h"

/* Collective. The row's size is the number of a rank's owned pieces, and of its ghost pieces. */
summary pieces_measure(call_row *row);

#endif
