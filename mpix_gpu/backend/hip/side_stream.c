/* The streams for set-up and background kernels, which must not queue behind a waiting kernel.
 *
 * HIP has four hardware queues for each priority, and further streams share those. So a GPU's
 * queues have one side stream in common, at a priority that their own streams do not have. */
#include <stdlib.h>

#include "backend/hip/context.h"

typedef struct side_stream {
    LIST_ENTRY(side_stream) link;
    hipStream_t stream;
    int ordinal, priority;
    uint64_t users;
} side_stream;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, side_stream) all;

/* Programs seldom use the lowest. HIP may take the number of a default stream for an address. */
static hipError_t choose_priority(hipStream_t stream, int *priority)
{
    int lowest = 0, highest = 0, own = 0;
    hipError_t result = hipDeviceGetStreamPriorityRange(&lowest, &highest);
    if (result == hipSuccess && (uintptr_t)stream > (uintptr_t)hipStreamPerThread)
        result = hipStreamGetPriority(stream, &own);
    *priority = own == lowest ? highest : lowest;
    return result;
}

static hipError_t create(int ordinal, int priority, side_stream **side)
{
    side_stream *self = malloc(sizeof *self);
    if (!self)
        return hipErrorOutOfMemory;
    *self = (side_stream){.ordinal = ordinal, .priority = priority};
    const hipError_t result =
        hipStreamCreateWithPriority(&self->stream, hipStreamNonBlocking, priority);
    if (result != hipSuccess) {
        free(self);
        return result;
    }
    LIST_INSERT_HEAD(&all, self, link);
    *side = self;
    return hipSuccess;
}

hipError_t mg_hip_side_stream_acquire(mg_hip *self)
{
    const int ordinal = self->base.place.ordinal;
    side_stream *side;
    int priority;
    hipError_t result = choose_priority(self->base.stream, &priority);
    if (result != hipSuccess)
        return result;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (side, &all, link)
        if (side->ordinal == ordinal && side->priority == priority)
            break;
    if (!side)
        result = create(ordinal, priority, &side);
    if (side) {
        side->users++;
        self->side = side->stream;
    }
    pthread_mutex_unlock(&lock);
    return result;
}

hipError_t mg_hip_side_stream_release(mg_hip *self)
{
    side_stream *side;
    hipError_t result = hipSuccess;
    pthread_mutex_lock(&lock);
    LIST_FOREACH (side, &all, link)
        if (side->stream == self->side)
            break;
    if (side && --side->users == 0) {
        LIST_REMOVE(side, link);
        result = hipStreamDestroy(side->stream);
        free(side);
    }
    pthread_mutex_unlock(&lock);
    return result;
}
