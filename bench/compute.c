/* The work that only computes on the host, and the choice between that and a GPU's kernel. */
#include "compute.h"

#include "harness/harness.h"

enum { HOST_ROUNDS = 1 << 19 };

compute compute_open(int kind)
{
    compute self = {0};
    (void)kind;
#ifdef MG_WITH_GPU
    if (kind != MPIX_GPU_STREAM_HOST && compute_gpu_open(&self))
        harness_die("mpix-gpu-bench: cannot set up the kernel that fills the GPU");
#endif
    return self;
}

void compute_run(const compute *self, int repeats)
{
    volatile float value = 0;
    for (int repeat = 0; !self->stream && repeat < repeats; repeat++)
        for (int round = 0; round < HOST_ROUNDS; round++)
            value = value * 0.5F + 1;
#ifdef MG_WITH_GPU
    if (self->stream && compute_gpu_run(self, repeats))
        harness_die("mpix-gpu-bench: cannot run the kernel that fills the GPU");
#endif
}

void compute_close(const compute *self)
{
    (void)self;
#ifdef MG_WITH_GPU
    if (self->stream && compute_gpu_close(self))
        harness_die("mpix-gpu-bench: cannot free a stream");
#endif
}
