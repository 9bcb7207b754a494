/* The cases of particles, whose counts only the stream knows. */
#ifndef BENCH_PARTICLES_H
#define BENCH_PARTICLES_H

#include "calls.h"

/* Collective. The row's size is about the bytes that a rank sends. */
summary particles_measure(call_row *row);

#endif
