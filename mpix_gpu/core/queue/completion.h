/* Where the program learns what became of the work that it has enqueued. */
#pragma once

#include "core/queue/queue.h"

int mg_queue_wait(mg_queue *queue);
int mg_queue_test(mg_queue *queue, bool *done);

/* The program's mark in the stream. */
int mg_queue_mark(mg_queue *queue);
int mg_queue_test_mark(mg_queue *queue, bool *passed);
void mg_queue_unmark(mg_queue *queue);

/* Gives back what destroyed graphs have held. Their requests can end only outside a capture. */
int mg_queue_sweep_captures(mg_queue *queue);
/* Has peers unmap the buffers that the program has freed. */
void mg_queue_review_mappings(mg_queue *queue);
