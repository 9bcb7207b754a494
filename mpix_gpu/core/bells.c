#include "core/bells.h"

int mg_bells_add(mg_queue *queue, mg_bells *bells, const mg_step *step)
{
    /* Not while direct calls are open: only a kernel can advance those. */
    if (!step->pair.my_bell || step->role == MG_READY_SEND || queue->direct.count)
        return MPI_SUCCESS;
    bells->words[bells->count++] = step->pair.my_bell;
    return bells->count == MG_MAX_STEPS ? mg_bells_await(queue, bells) : MPI_SUCCESS;
}

int mg_bells_await(mg_queue *queue, mg_bells *bells)
{
    const uint32_t count = bells->count;
    bells->count = 0;
    return count ? queue->device->ops->await_bells(queue->device, count, bells->words)
                 : MPI_SUCCESS;
}
