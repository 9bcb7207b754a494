/* A buffer as the stream sees it: itself, perhaps through a shape, or else its shadow. */
#ifndef MG_CORE_MEM_OPERAND_H
#define MG_CORE_MEM_OPERAND_H

#include "core/queue/queue.h"

typedef struct mg_operand {
    mg_span span;
    mg_view view;
    mg_host_bounce bounce;
    enum mg_reach reach;
} mg_operand;

/* Enqueues nothing. An empty span has an empty view. */
int mg_operand_open(mg_queue *queue, const mg_span *span, bool persistent, mg_operand *operand);
/* Its last use must be enqueued. Does nothing to one that is all zero. */
void mg_operand_close(mg_queue *queue, mg_operand *operand);

#endif
