/* The self-test's checks of the links between the GPUs of a node. */
#ifndef BENCH_SELFTEST_LINKS_H
#define BENCH_SELFTEST_LINKS_H

#include "trial.h"

/* Collective. Prints each finding, and returns the worst. */
enum result selftest_links(trial *self);

#endif
