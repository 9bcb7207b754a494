#include "forms.h"

form draw_form(uint64_t *seed, bool repeats)
{
    form self = {.kind = draw(seed, FORMS), .repeats = repeats};
    self.captures = !draw(seed, 3) && on_gpu();
    return self;
}

void form_begin(const form *self)
{
    if (self->captures && self->kind != PERSISTENT)
        harness_capture(stream);
}

void form_run(form *self)
{
    if (self->kind == PERSISTENT) {
        if (self->repeats)
            OK(MPIX_GpuExchange(1, &self->request, MPI_STATUSES_IGNORE));
        if (self->captures)
            harness_capture(stream);
        OK(MPIX_GpuStart(&self->request));
    }
    OK(MPIX_GpuWait(&self->request, MPI_STATUS_IGNORE));
    assert_int_equal(self->request != MPIX_GPU_REQUEST_NULL, self->kind == PERSISTENT);
    if (!self->captures)
        return;
    self->graph = harness_capture_end(stream);
    for (int run = 0; run <= self->repeats; run++)
        harness_replay(stream, self->graph);
}

void form_free(form *self)
{
    OK(MPIX_GpuQueue_wait(QUEUE));
    if (self->graph)
        harness_graph_free(stream, self->graph);
    if (self->request)
        OK(MPIX_GpuRequest_free(&self->request));
}
