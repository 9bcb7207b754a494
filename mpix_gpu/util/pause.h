/* Time, and how a host thread waits: it spins, then yields, then sleeps, so that more ranks than
 * cores still make progress. */
#ifndef MG_UTIL_PAUSE_H
#define MG_UTIL_PAUSE_H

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

#endif
