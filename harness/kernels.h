/* The harness's GPU kernels. Each call launches one, and returns the runtime's error. */
#ifndef HARNESS_KERNELS_H
#define HARNESS_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Loads the kernels, since one that is loaded at its first launch can block behind a waiting
 * one. */
int harness_kernels_load(void);
int harness_kernel_fill(void *stream, char *buffer, size_t bytes, uint64_t seed);
int harness_kernel_check(void *stream, const char *buffer, size_t bytes, uint64_t seed, size_t skip,
                         uint64_t *count);
int harness_kernel_step(void *stream, char *out, const char *in);
int harness_kernel_delay(void *stream, unsigned microseconds);

#ifdef __cplusplus
}
#endif

#endif
