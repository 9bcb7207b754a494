/* Cache coherence in software. Hosts share the pool's memory but not their caches, so:
 *
 *   to write:  mg_lines_stream, any number of times, and then mg_lines_publish
 *   to read:   mg_lines_invalidate, any number of times, then mg_lines_refresh, and then loads
 *
 * This is the only processor-specific code in src/cxl/. `site` names the caller, so that the
 * simulation can omit that one fence and the tests can show that it is needed. */
#ifndef MG_CXL_LINES_H
#define MG_CXL_LINES_H

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "cxl/simulation.h"

enum { MG_CACHE_LINE = 64 };

typedef struct mg_lines {
    char *base;
    mg_simulation *simulation; /* null except in tests */
    bool coherent;             /* the hardware keeps the caches coherent */
    bool exact;                /* a partial write leaves the rest of its cache line alone */
} mg_lines;

#if defined(__x86_64__)
#include <cpuid.h>
#include <emmintrin.h>

enum { MG_STREAMS_ARE_EXACT = true };

static inline bool mg_cpu_suits(void)
{
    unsigned a, b = 0, c, d;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && b & bit_CLFLUSHOPT;
}

/* Writes with non-temporal stores, which never fetch the line. */
static inline void mg_cpu_stream(char *to, const char *from, uint64_t bytes)
{
    for (uint64_t step; bytes; to += step, from += step, bytes -= step) {
        const uint64_t skew = (uintptr_t)to % 16;
        if (!skew && bytes >= 16) {
            for (step = 0; step + 16 <= bytes; step += 16)
                _mm_stream_si128((__m128i *)(to + step),
                                 _mm_loadu_si128((const __m128i *)(from + step)));
        } else if (skew % 8 == 0 && bytes >= (step = 8)) {
            long long word;
            memcpy(&word, from, step);
            _mm_stream_si64((long long *)to, word);
        } else {
            __m128i data = _mm_setzero_si128(), mask = data;
            step = bytes < 16 - skew ? bytes : 16 - skew;
            memcpy((char *)&data + skew, from, step);
            memset((char *)&mask + skew, 0x80, step);
            _mm_maskmoveu_si128(data, mask, to - skew);
        }
    }
}

static inline void mg_cpu_flush(const char *line)
{
    __asm__ volatile("clflushopt %0" : : "m"(*line) : "memory");
}

/* On x86, earlier loads retire before a store or a flush does, so a compiler barrier is enough. */
static inline void mg_cpu_after_loads(void)
{
    __asm__ volatile("" : : : "memory");
}

/* A full fence for a coherent pool. GCC refuses C's own fence under ThreadSanitizer. */
static inline void mg_cpu_after_stores(void)
{
    __asm__ volatile("lock orq $0, (%%rsp)" : : : "memory", "cc");
}

static inline void mg_cpu_fence(bool loads_follow)
{
    loads_follow ? _mm_mfence() : _mm_sfence();
}

#elif defined(__aarch64__)

enum { MG_STREAMS_ARE_EXACT = false };

/* CTR_EL0 has the smallest line and the write-back granule, each as the log2 of its words. */
static inline bool mg_cpu_suits(void)
{
    uint64_t type;
    __asm__("mrs %0, ctr_el0" : "=r"(type));
    return (type >> 16 & 15) == 4 && (type >> 24 & 15) <= 4;
}

static inline void mg_cpu_flush(const char *line)
{
    __asm__ volatile("dc civac, %0" : : "r"(line) : "memory");
}

/* No store is guaranteed to bypass the cache, so whole lines are written back. */
static inline void mg_cpu_stream(char *to, const char *from, uint64_t bytes)
{
    memcpy(to, from, bytes);
    for (const char *line = to - (uintptr_t)to % MG_CACHE_LINE; line < to + bytes;
         line += MG_CACHE_LINE)
        mg_cpu_flush(line);
}

static inline void mg_cpu_after_loads(void)
{
    __asm__ volatile("dmb sy" : : : "memory");
}

static inline void mg_cpu_after_stores(void)
{
    __asm__ volatile("dmb sy" : : : "memory");
}

static inline void mg_cpu_fence(bool loads_follow)
{
    (void)loads_follow;
    __asm__ volatile("dsb sy" : : : "memory");
}

#else
#error "the CXL pool needs x86-64 or AArch64"
#endif

/* Unless `exact` is set, this also writes this host's cached copy of the rest of a partial line. */
static inline void mg_lines_stream(const mg_lines *lines, uint64_t at, const void *data,
                                   uint64_t bytes)
{
    mg_cpu_after_loads();
    if (lines->simulation)
        mg_simulation_stream(lines->simulation, at, data, bytes);
    else if (lines->coherent)
        memcpy(lines->base + at, data, bytes);
    else
        mg_cpu_stream(lines->base + at, data, bytes);
}

/* Makes this thread's writes reach the pool before any of its later writes. */
static inline void mg_lines_publish(const mg_lines *lines, const char *site)
{
    if (lines->simulation)
        mg_simulation_publish(lines->simulation, site);
    else if (!lines->coherent)
        mg_cpu_fence(false);
}

/* A dirty line is written back first. */
static inline void mg_lines_invalidate(const mg_lines *lines, uint64_t at, uint64_t bytes)
{
    mg_cpu_after_loads();
    if (lines->simulation)
        mg_simulation_invalidate(lines->simulation, at, bytes);
    else if (bytes && !lines->coherent)
        for (uint64_t line = at - at % MG_CACHE_LINE; line < at + bytes; line += MG_CACHE_LINE)
            mg_cpu_flush(lines->base + line);
}

/* Makes later loads of the invalidated lines come from the pool, and orders them after all that
 * this thread has published. */
static inline void mg_lines_refresh(const mg_lines *lines, const char *site)
{
    if (lines->simulation)
        mg_simulation_refresh(lines->simulation, site);
    else if (lines->coherent)
        mg_cpu_after_stores();
    else
        mg_cpu_fence(true);
}

#endif
