/* The stream's own waits, ahead of the kernel that waits for some persistent steps. */
#ifndef MG_CORE_BELLS_H
#define MG_CORE_BELLS_H

#include "core/queue.h"

/* Begin with a count of 0, add the steps, and end with mg_bells_await. */
typedef struct mg_bells {
    uint32_t count;
    uint64_t *words[MG_MAX_STEPS];
} mg_bells;

int mg_bells_add(mg_queue *queue, mg_bells *bells, const mg_step *step);
int mg_bells_await(mg_queue *queue, mg_bells *bells);

#endif
