/* mpix-gpu-info --selftest: tries each assumption about the GPUs, their links and the NIC. */
#ifndef BENCH_SELFTEST_H
#define BENCH_SELFTEST_H

#include <stdbool.h>

/* Collective over all ranks. It puts them under load for so long. Returns whether none failed. */
bool selftest(int kind, double seconds);

#endif
