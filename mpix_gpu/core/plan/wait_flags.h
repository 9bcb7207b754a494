/* The stream's own waits, ahead of the kernel that waits for some persistent steps. */
#ifndef MG_CORE_PLAN_WAIT_FLAGS_H
#define MG_CORE_PLAN_WAIT_FLAGS_H

#include "core/queue/queue.h"

/* Begin with a count of 0, add the steps, and end with mg_wait_flags_await. */
typedef struct mg_wait_flags {
    uint32_t count;
    uint64_t *words[MG_MAX_STEPS];
} mg_wait_flags;

int mg_wait_flags_add(mg_queue *queue, mg_wait_flags *wait_flags, const mg_step *step);
int mg_wait_flags_await(mg_queue *queue, mg_wait_flags *wait_flags);

#endif
