/* The rig's GPU kernels. Each call launches one, and returns the runtime's error. */
#ifndef RIG_KERNELS_H
#define RIG_KERNELS_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Launches nothing: a kernel that is loaded at its first launch can block behind a waiting one. */
int rig_kernels_load(void);
int rig_kernel_fill(void *stream, char *buffer, size_t bytes, uint64_t seed);
int rig_kernel_check(void *stream, const char *buffer, size_t bytes, uint64_t seed, size_t skip,
                     uint64_t *count);
int rig_kernel_step(void *stream, char *out, const char *in);
int rig_kernel_delay(void *stream, unsigned microseconds);
/* Holds the stream until the byte is not 0. */
int rig_kernel_gate(void *stream, const char *gate);

#ifdef __cplusplus
}
#endif

#endif
