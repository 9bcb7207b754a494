/* The cases of sums: in half precision, beside a kernel, and inside one. */
#ifndef BENCH_SUMS_H
#define BENCH_SUMS_H

#include "calls.h"

/* Collective. The row's size is the bytes of a rank's terms. */
summary sums_measure(call_row *row);

#endif
