/* A kernel such as a user would write with the calls of mpix_gpu_device.h. On a host queue it is a
 * function of the queue, and has one thread. */
#ifndef HARNESS_USER_KERNEL_H
#define HARNESS_USER_KERNEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum user_scope { SCOPE_THREAD, SCOPE_WARP, SCOPE_BLOCK };

enum user_loop {
    LOOP_WAIT, /* fills `out`, starts both, waits for both, and checks `in`; the seeds go up by 1
                */
    LOOP_TEST, /* the same, with tests in the place of waits */
    LOOP_PING, /* a ping-pong that adds 1 to the first byte at each hop */
    LOOP_PONG, /* the other side of that ping-pong */
    LOOP_START_TWICE, /* a start too many */
};

typedef struct user_kernel {
    enum user_scope scope;
    enum user_loop loop;
    int rounds;
    struct MPIX_GpuDeviceRequest_opaque *receive, *send; /* the latter may be null in rounds */
    char *out;
    const char *in;
    size_t bytes;
    uint64_t out_seed, in_seed;
    uint64_t *mismatches;
    int *answer; /* in pinned memory: the first result other than done, or else done */
} user_kernel;

struct harness;
void user_kernel_launch(struct harness *self, user_kernel kernel);
/* Returns the runtime's error. With no rounds it only loads the kernels. */
int user_kernel_launch_on_gpu(void *stream, user_kernel kernel);

#ifdef __cplusplus
}
#endif

#endif
