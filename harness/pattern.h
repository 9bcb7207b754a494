/* The bytes that the benchmarks and tests send: different for every seed and at every offset. */
#ifndef HARNESS_PATTERN_H
#define HARNESS_PATTERN_H

#include <stdint.h>

#if defined __CUDACC__ || defined __HIP__
__host__ __device__
#endif
    static inline unsigned char
    harness_pattern(uint64_t seed, uint64_t offset)
{
    const uint64_t mixed =
        (offset / 8 + seed * UINT64_C(0x632be59bd9b4e019) + 1) * UINT64_C(0x9e3779b97f4a7c15);
    return (unsigned char)((mixed ^ mixed >> 29) >> offset % 8 * 8);
}

#endif
