/* Runs the user kernel on either back end. */
#include "harness.h"
#include "user-kernel-body.h"

static void run_on_host(const void *argument)
{
    const user_kernel *job = argument;
    *job->mismatches += user_kernel_run(job, SCOPE_THREAD, 0, 1);
}

void user_kernel_launch(harness *self, user_kernel kernel)
{
    kernel.mismatches = self->mismatches + (self->ops != NULL);
    if (!self->ops && kernel.rounds)
        harness_call(self, run_on_host, &kernel, sizeof kernel);
#ifdef MG_WITH_GPU
    if (self->ops && user_kernel_launch_on_gpu(self->stream, kernel))
        harness_die("cannot launch the resident kernel");
#endif
}
