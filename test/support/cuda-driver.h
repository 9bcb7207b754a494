/* What the tests need from CUDA's driver API: virtual memory, and a count of contexts. */
#ifndef TEST_CUDA_DRIVER_H
#define TEST_CUDA_DRIVER_H

#include <stdbool.h>
#include <stddef.h>

/* Two physical allocations that are mapped end to end. The buffer lies across their seam or, if
 * they are `shareable`, at the end of the second. */
char *cuda_map(size_t bytes, bool shareable);
void cuda_unmap(const char *buffer);
/* The devices on which this process has a context. */
int cuda_count_contexts(void);

#endif
