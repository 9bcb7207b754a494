/* What one resident kernel does with the calls of mpix_gpu_device.h, for tests and benchmarks. On
 * the host it is a function of the queue, by thread. */
#ifndef RIG_ROUTINE_H
#define RIG_ROUTINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum rig_scope { RIG_THREAD, RIG_WARP, RIG_BLOCK, RIG_SCOPES };

enum rig_plot {
    RIG_ROUNDS, /* fills `out`, starts both, waits for both, and checks `in`; the seeds go up by 1
                 */
    RIG_POLLS,  /* the same, with tests in the place of waits */
    RIG_SERVE,  /* a ping-pong that adds 1 to the first byte at each hop */
    RIG_RETURN, /* its other side */
    RIG_TWICE,  /* a start too many */
};

typedef struct rig_routine {
    enum rig_scope scope;
    enum rig_plot plot;
    int rounds;
    struct MPIX_GpuDeviceRequest_opaque *receive, *send; /* the latter may be null in rounds */
    char *out;
    const char *in;
    size_t bytes;
    uint64_t out_seed, in_seed;
    uint64_t *mismatches;
    int *answer; /* takes the first one that is not done, or else that; in pinned memory */
} rig_routine;

struct rig;
void rig_perform(struct rig *self, rig_routine routine);
/* Returns the runtime's error. With no rounds it only loads the kernels. */
int rig_gpu_perform(void *stream, rig_routine routine);

#ifdef __cplusplus
}
#endif

#endif
