#include "core/plan/wait_flags.h"

int mg_wait_flags_add(mg_queue *queue, mg_wait_flags *wait_flags, const mg_step *step)
{
    /* Not while direct calls are open: only a kernel can advance those. */
    if (!step->pair.my_wait_flag || step->role == MG_READY_SEND || queue->direct.count)
        return MPI_SUCCESS;
    wait_flags->words[wait_flags->count++] = step->pair.my_wait_flag;
    return wait_flags->count == MG_MAX_STEPS ? mg_wait_flags_await(queue, wait_flags) : MPI_SUCCESS;
}

int mg_wait_flags_await(mg_queue *queue, mg_wait_flags *wait_flags)
{
    const uint32_t count = wait_flags->count;
    wait_flags->count = 0;
    return count ? queue->device->ops->await_wait_flags(queue->device, count, wait_flags->words)
                 : MPI_SUCCESS;
}
