/* Allreduces of small integers, whose sums are exact in any order even in bfloat16. */
#include "sums.h"

#include <stdlib.h>
#include <string.h>

#include "harness/user-kernel.h"
#include "nccl-calls.h"
#include "timing.h"

enum { LARGEST_EXACT_SUM = 256, KERNEL_US = 300, STALE_SEED = 1 << 30 };
/* So many that the kernel's launch does not count. */
enum { USUAL_RESIDENT_STEPS = 5000 };

typedef struct sum {
    const call_row *row;
    MPI_Datatype type;
    size_t width, count;
    char *in, *out;
    MPIX_GpuRequest request;
    user_kernel kernel;
} sum;

static void encode(char *to, size_t width, int number)
{
    const double wide = number;
    const float single = (float)number;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    const uint16_t half = (uint16_t)(bits >> 16);
    memcpy(to,
           width == sizeof wide     ? (const void *)&wide
           : width == sizeof single ? (const void *)&single
                                    : (const void *)&half,
           width);
}

/* The sums of the terms of the ranks from `first` up to `end`, for free(). */
static char *sums_of(const sum *self, int first, int end)
{
    const size_t period = LARGEST_EXACT_SUM / (size_t)self->row->ranks + 1;
    char *values = harness_calloc(self->count, self->width);
    for (size_t i = 0; i < period && i < self->count; i++) {
        int total = 0;
        for (int rank = first; rank < end; rank++)
            total += (int)(((size_t)rank + i + 1) % period);
        encode(values + i * self->width, self->width, total);
    }
    for (size_t done = period * self->width; done < self->row->size; done *= 2)
        memcpy(values + done, values, 2 * done < self->row->size ? done : self->row->size - done);
    return values;
}

static size_t count_wrong(const sum *self)
{
    char *found = call_download(self->row, self->out, self->row->size);
    char *expected = sums_of(self, 0, self->row->ranks);
    size_t wrong = 0;
    for (size_t i = 0; i < self->row->size; i++)
        wrong += found[i] != expected[i];
    free(found);
    free(expected);
    return wrong;
}

static void call(void *context)
{
    sum *self = context;
    const enum mode mode = self->row->mode;
    const MPI_Count count = (MPI_Count)self->count;
    harness *stream = self->row->stream;
    if (mode == MODE_NCCL)
        nccl_sum(self->in, self->out, self->count, self->type);
    else if (mode == MODE_DIRECT)
        MPIX_GpuAllreduce(self->in, self->out, count, self->type, MPI_SUM, stream->queue);
    else if (mode == MODE_NONBLOCKING)
        MPIX_GpuIallreduce(self->in, self->out, count, self->type, MPI_SUM, stream->queue,
                           &self->request);
    else if (mode == MODE_PERSISTENT)
        MPIX_GpuStart(&self->request);
    if (self->row->pattern == PATTERN_IALLREDUCE)
        harness_delay(stream, KERNEL_US);
    if (self->request)
        MPIX_GpuWait(&self->request, MPI_STATUS_IGNORE);
}

static void launch(void *context, int steps)
{
    sum *self = context;
    self->kernel.rounds = steps;
    user_kernel_launch(self->row->stream, self->kernel);
}

static summary time_in_kernel(call_row *row, sum *self)
{
    self->kernel =
        (user_kernel){.scope = row->mode == MODE_THREAD ? SCOPE_THREAD
                               : row->mode == MODE_WARP ? SCOPE_WARP
                                                        : SCOPE_BLOCK,
                      .loop = LOOP_WAIT,
                      .answer = (int *)harness_alloc(row->stream, HARNESS_PINNED, sizeof(int))};
    MPIX_GpuRequest_get_device(self->request, &self->kernel.receive);
    /* Loading a kernel could block behind a peer's that is already waiting. */
    launch(self, 0);
    row->steps = row->steps ? row->steps : USUAL_RESIDENT_STEPS;
    const summary time = time_steps(&(timing){row->stream, row->comm, false, launch, self},
                                    row->samples, &row->steps);
    call_verify(row, *self->kernel.answer != 0);
    harness_free(row->stream, HARNESS_PINNED, (char *)self->kernel.answer);
    return time;
}

summary sums_measure(call_row *row)
{
    int width;
    sum self = {.row = row,
                .type = row->pattern == PATTERN_BFLOAT16   ? MPIX_GPU_BFLOAT16
                        : row->pattern == PATTERN_RESIDENT ? MPI_DOUBLE
                                                           : MPI_FLOAT};
    MPI_Type_size(self.type, &width);
    self.width = (size_t)width;
    self.count = (row->size + self.width - 1) / self.width;
    row->size = self.count * self.width;
    char *terms = sums_of(&self, row->rank, row->rank + 1);
    self.in = call_upload(row, terms, row->size);
    free(terms);
    self.out = harness_alloc(row->stream, HARNESS_NATIVE, row->size);
    harness_fill(row->stream, self.out, row->size, STALE_SEED);
    if (row->mode == MODE_PERSISTENT || mode_is_in_kernel(row->mode))
        MPIX_GpuAllreduce_init(self.in, self.out, (MPI_Count)self.count, self.type, MPI_SUM,
                               row->stream->queue, MPI_INFO_NULL, &self.request);
    const summary time =
        mode_is_in_kernel(row->mode) ? time_in_kernel(row, &self) : call_time(row, call, &self);
    if (row->mode != MODE_NONE)
        call_verify(row, count_wrong(&self));
    if (self.request)
        MPIX_GpuRequest_free(&self.request);
    harness_free(row->stream, HARNESS_NATIVE, self.in);
    harness_free(row->stream, HARNESS_NATIVE, self.out);
    return time;
}
