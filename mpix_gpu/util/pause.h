/* Time, and how a host thread waits: it spins, then yields, then sleeps, so that more ranks than
 * cores still make progress. */
#pragma once

#include <sched.h>
#include <stdint.h>
#include <time.h>

enum {
    MG_PAUSE_SPINS = 32,
    MG_PAUSE_YIELDS = 2048,
    MG_PAUSE_LONGEST_NS = 500000,
};

#define MG_NS_PER_SECOND UINT64_C(1000000000)

static inline uint64_t mg_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * MG_NS_PER_SECOND + (uint64_t)now.tv_nsec;
}

/* A job may be suspended for hours, which is no fault of any peer. So between two looks at the
 * clock, a wait counts at most this much. */
#define MG_LONGEST_GAP_NS (MG_NS_PER_SECOND / 4)

/* All zero is one that has not started. */
typedef struct mg_stopwatch {
    uint64_t read_at, elapsed_ns;
} mg_stopwatch;

/* The time since its first reading, without the gaps. */
static inline uint64_t mg_stopwatch_read(mg_stopwatch *stopwatch)
{
    const uint64_t now = mg_clock_ns();
    const uint64_t gap_ns = stopwatch->read_at ? now - stopwatch->read_at : 0;
    stopwatch->elapsed_ns += gap_ns < MG_LONGEST_GAP_NS ? gap_ns : MG_LONGEST_GAP_NS;
    stopwatch->read_at = now;
    return stopwatch->elapsed_ns;
}

/* Sleeps grow with the wait, so that they stay a small part of it. */
static inline void mg_pause(uint32_t polls)
{
    if (polls < MG_PAUSE_SPINS)
        return;
    if (polls < MG_PAUSE_YIELDS) {
        sched_yield();
        return;
    }
    const long grown = (long)(polls - MG_PAUSE_YIELDS + 1) * 1000;
    const struct timespec nap = {0, grown < MG_PAUSE_LONGEST_NS ? grown : MG_PAUSE_LONGEST_NS};
    nanosleep(&nap, NULL);
}
