#include "plots.h"
#include "rig.h"

static void perform_on_host(const void *argument)
{
    const rig_routine *job = argument;
    *job->mismatches += plot_run(job, RIG_THREAD, 0, 1);
}

void rig_perform(rig *self, rig_routine routine)
{
    routine.mismatches = self->mismatches + (self->ops != NULL);
    if (!self->ops && routine.rounds)
        rig_call(self, perform_on_host, &routine, sizeof routine);
#ifdef MG_WITH_GPU
    if (self->ops && rig_gpu_perform(self->stream, routine))
        rig_die("cannot launch the resident kernel");
#endif
}
