/* What a rank holds, and whether that grows. */
#ifndef TEST_FOOTPRINT_H
#define TEST_FOOTPRINT_H

#include <stdbool.h>

/* This process's open files, its mappings of the library's shared memory, and what malloc has
 * handed out. */
int count_descriptors(void);
int count_segments(void);
long long segment_bytes(void);
long long heap_bytes(void);

/* `device` is what all processes hold of the GPU. Collective. */
typedef struct footprint {
    long long heap, device;
    int descriptors, segments;
} footprint;
footprint measure_footprint(void);

/* Takes `warm` steps and then at least `count`, numbered from 0. Says whether any rank's heap keeps
 * growing with them, and asserts that the rest of the footprint does not. Collective. */
typedef void footprint_step(int number, void *context);
bool heap_grows(footprint_step *step, void *context, int warm, int count);
#define EXPECT_FLAT(step, context, warm, count) assert_false(heap_grows(step, context, warm, count))

#endif
